"""A site that was not written for these tests, a real server, and wget as a second opinion."""

import subprocess
from pathlib import Path

import pytest

from tests.programs import needs, nginx

MANUAL = Path("/usr/share/doc/postgresql-doc-15/html")


def test_it_finds_the_pages_that_wget_finds(project):
    if not MANUAL.is_dir():
        pytest.skip("Debian's postgresql-doc-15 is not installed")
    wget, copy = needs("wget"), project.root / "wget"
    with nginx(MANUAL, "gzip on;") as url:
        start = f"{url}/index.html"
        options = ["--no-config", "--quiet", "--recursive", "--level=inf", "--no-host-directories"]
        # Its exit code is no help: the manual has a broken link.
        subprocess.run([wget, *options, "-P", copy, start], timeout=60, check=False)
        finished = project.run("crawl", start, "-o", "items.jsonl")

    expected = sorted(f"{url}/{page.relative_to(copy)}" for page in copy.rglob("*.html"))
    assert len(expected) > 1000
    assert (finished.code, project.values("url")) == (0, expected)
    titles = {item["url"]: item["title"] for item in project.items()}
    assert titles[f"{url}/tutorial-join.html"] == "2.6. Joins Between Tables"
