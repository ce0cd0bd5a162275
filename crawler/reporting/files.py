"""`--report`: the report as JSON, or as one HTML page that needs nothing else."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from html import escape
from itertools import pairwise
from pathlib import Path

from crawler.errors import UsageError
from crawler.reporting import text
from crawler.reporting.progress import Sample
from crawler.reporting.report import Report

_STYLE = """
:root { color-scheme: light dark; --line: #2f7ed8 }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.4rem } h1.bad { color: #d33 } h2, figcaption { font-size: 1rem; font-weight: 600 }
th { text-align: left; vertical-align: top; padding-right: 1.5rem; white-space: nowrap }
td { overflow-wrap: anywhere } progress { width: 14rem; accent-color: var(--line) }
section { display: grid; grid-template-columns: repeat(auto-fit, minmax(22rem, 1fr)); gap: 1.5rem }
figure { margin: 1rem 0 0 } svg text { font-size: 11px; fill: currentColor }
polyline { fill: none; stroke: var(--line); stroke-width: 1.5 } path { fill: none; stroke: #8888 }
"""


def check(path: Path) -> None:
    if path.suffix.lower() not in (".json", ".html"):
        raise UsageError(f"--report writes a .json or an .html file, and {path.name} is neither.")
    if not path.parent.is_dir():
        raise UsageError(f"--report: there is no folder {path.parent}.")


def write(report: Report, path: Path, again: str) -> None:
    if path.suffix.lower() == ".html":
        page = _html(report, again)
    else:
        timeline = [sample._asdict() for sample in report.timeline]
        page = json.dumps(
            asdict(report) | {"exit_code": report.exit_code, "timeline": timeline}, indent=2
        )
    path.write_text(page + "\n", encoding="utf-8", errors="replace")


def _html(report: Report, again: str) -> str:
    rows = [
        (label, escape(value)) for label, value in text.summary(report, again) if label != "Filled"
    ]
    fields = [
        (
            name,
            f'<progress max="{report.items}" value="{n}"></progress> {text.share(n, report.items)}',
        )
        for name, n in report.fields.items()
    ]
    samples = report.timeline
    plots: dict[str, Sequence[tuple[float, float]]] = {
        "Pages a second": _speed(samples, "ended"),
        "Items a second": _speed(samples, "items"),
        "Open requests": [(sample.seconds, sample.open) for sample in samples],
        "Requests to go": [(sample.seconds, sample.queued) for sample in samples],
    }
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f"<title>{escape(report.spider)}: {escape(report.job)}</title><style>{_STYLE}</style>"
        f'<h1 class="{"" if report.ok else "bad"}">{escape(text.headline(report))}</h1>'
        f"{_table(rows)}"
        f"<section>{''.join(_plot(*each) for each in plots.items() if len(each[1]) > 1)}</section>"
        + f"<h2>How often each field is filled</h2>{_table(fields)}"
        * bool(fields)
    )


def _table(rows: Sequence[tuple[str, str]]) -> str:
    return f"<table>{''.join(f'<tr><th>{escape(k)}<td>{markup}' for k, markup in rows)}</table>"


def _speed(samples: Sequence[Sample], name: str) -> list[tuple[float, float]]:
    return [
        (b.seconds, (getattr(b, name) - getattr(a, name)) / (b.seconds - a.seconds))
        for a, b in pairwise(samples)
    ]


def _plot(title: str, points: Sequence[tuple[float, float]]) -> str:
    end, top = points[-1][0], max(value for _, value in points) or 1
    line = " ".join(f"{60 + 380 * x / end:.1f},{130 - 120 * y / top:.1f}" for x, y in points)
    return (
        f'<figure><figcaption>{title}</figcaption><svg viewBox="0 0 450 150" role="img">'
        f'<path d="M60 10V130H440"/><polyline points="{line}"/><g text-anchor="end">'
        f'<text x="54" y="14">{top:,.0f}</text><text x="54" y="134">0</text>'
        f'<text x="440" y="146">{text.duration(end)}</text></g></svg></figure>'
    )
