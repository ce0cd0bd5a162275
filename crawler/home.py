"""The folder in a project where crawler keeps jobs, caches and what it has learnt of sites."""

from pathlib import Path
from urllib.parse import quote

NAME = ".crawler"


def create(root: Path) -> None:
    """Make the folder, for its owner alone and hidden from git."""
    (root / NAME).mkdir(0o700, exist_ok=True)
    if not (ignore := root / NAME / ".gitignore").exists():
        ignore.write_text("*\n")


def file_name(text: str) -> str:
    name = quote(text, safe="", errors="surrogatepass")
    return (f"%2E{name[1:]}" if name.startswith(".") else name)[:200]
