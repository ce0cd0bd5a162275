"""`--report`: the report as a file, JSON or HTML."""

import json
import os
from dataclasses import asdict
from pathlib import Path

from crawler.errors import UsageError
from crawler.reporting.report import Report
lazy from crawler.reporting import html


def check(path: Path) -> None:
    """Before the crawl, so that its report is not lost at the end."""
    if path.suffix.lower() not in (".json", ".html"):
        raise UsageError(f"--report writes a .json or an .html file, and {path.name} is neither.")
    nearest = next(each for each in (path, *path.absolute().parents) if os.path.exists(each))
    if nearest.is_dir() == (nearest == path) or not os.access(nearest, os.W_OK):
        raise UsageError(f"--report: cannot write {path}. Name another file.")


def write(report: Report, path: Path, again: str) -> None:
    if path.suffix.lower() == ".html":
        content = html.page(report, again)
    else:
        timeline = [sample._asdict() for sample in report.timeline]
        fields = asdict(report) | {"exit_code": report.exit_code, "timeline": timeline}
        content = json.dumps(fields, indent=2, ensure_ascii=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content + "\n", encoding="utf-8", errors="replace")
