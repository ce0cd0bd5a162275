"""The report as one page that needs nothing else: no script, no font, no request."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from itertools import islice, pairwise

from crawler.reporting import text
from crawler.reporting.progress import Sample
from crawler.reporting.report import Report

Points = Sequence[tuple[float, float]]

_MOST_BARS = 50
_STYLE = """
:root { color-scheme: light dark; --ink: #2f7ed8; --good: #1f9d55; --bad: #e0443e;
  --warn: #c98a00; --dim: #808892; --rule: #8883; --card: #8881 }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem;
  overflow-wrap: anywhere; font-variant-numeric: tabular-nums }
h1 { font-size: 1.5rem; margin: 0 } h2, figcaption { font-size: 1rem; font-weight: 600; margin: 0 }
header p, dt, small { color: var(--dim); margin: 0 }
.good { color: var(--good) } .lost { color: var(--bad) } .other { color: var(--warn) }
dl, main { display: grid; gap: 1rem; margin: 1rem 0 }
dl { grid-template-columns: repeat(auto-fit, minmax(8rem, 1fr)); margin-top: 1.5rem }
main { grid-template-columns: repeat(auto-fit, minmax(min(24rem, 100%), 1fr)) }
dl div, section, figure { background: var(--card); border-radius: 8px; padding: .8rem 1rem }
dd, figure { margin: 0 } dd { font-size: 1.7rem; font-weight: 600 } .wide { grid-column: 1 / -1 }
table { width: 100%; border-collapse: collapse; margin-top: .4rem }
td { padding: .3rem 1rem .3rem 0; border-top: 1px solid var(--rule); vertical-align: top }
td:last-child { padding-right: 0 } .n { text-align: right; white-space: nowrap; width: 1% }
.bar { width: 45% } .bar i { display: block; height: 8px; margin-top: 7px; border-radius: 4px;
  background: linear-gradient(90deg, var(--ink) var(--part), var(--rule) 0) }
svg text { font-size: 11px; fill: var(--dim) } path { stroke: var(--rule) }
polyline { fill: none; stroke: var(--ink); stroke-width: 1.8; stroke-linejoin: round }
polygon { fill: var(--ink); opacity: .15 }
"""


def page(report: Report, again: str) -> str:
    verdict = "good" if report.ok else "lost" if report.finished else "other"
    notes = [f"Job {report.job}", *map(text.place, report.outputs)]
    fields = dict(sorted(report.fields.items(), key=lambda pair: pair[1]))
    parts = [
        _problems(report, again),
        *(_plot(*each) for each in _courses(report.timeline).items() if len(each[1]) > 1),
        _bars("How often each field is filled", fields, report.items),
        _bars("Items from each domain", report.domains, report.items),
        _counts("On the way", report.tallies),
        _counts("The spider's stats", report.stats),
    ]
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f"<title>{_safe(report.spider)}: {_safe(report.job)}</title><style>{_STYLE}</style>"
        f'<header><h1 class="{verdict}">{_safe(text.headline(report))}</h1>'
        f"<p>{_safe(' · '.join(notes))}</header>{_totals(report)}<main>{''.join(parts)}</main>"
    )


def _totals(report: Report) -> str:
    totals = {"items": report.items, "pages": report.done, "skipped": report.skipped}
    totals |= {"lost": report.lost} | ({"to go": report.open} if report.open else {})
    cards = (
        f'<div><dt>{name}<dd class="{"lost" if n and name == "lost" else ""}">{n:,}</div>'
        for name, n in totals.items()
    )
    return f"<dl>{''.join(cards)}</dl>"


def _problems(report: Report, again: str) -> str:
    rows = [
        f'<td class="n {"lost" if "lost" in each.state else "other"}">{each.count:,} {each.state}'
        f"<td>{_safe(each.cause)}<br><small>{_safe(each.example)}</small>"
        for each in text.distinct(report.problems)
    ]
    rows += [
        f'<td class="n other">{n:,} outdated<td>{_safe(text.outdated(output, n, again))}'
        for output, n in report.outdated.items()
    ]
    if advice := text.advice(report, again):
        advice = re.sub("`(.*?)`", r"<code>\1</code>", _safe(advice))
        rows.append(f'<td colspan="2"><small>{advice}</small>')
    return _section("What did not arrive", rows, "wide")


def _bars(title: str, counts: Mapping[str, int], whole: int) -> str:
    rows = [
        f'<td>{_safe(name)}<td class="bar"><i style="--part: {n / (whole or 1):.1%}"></i>'
        f'<td class="n">{n:,}<td class="n {"" if n else "lost"}">{text.share(n, whole)}'
        for name, n in islice(counts.items(), _MOST_BARS)
    ]
    if len(counts) > _MOST_BARS:
        rows.append(f'<td colspan="4"><small>and {len(counts) - _MOST_BARS:,} more</small>')
    return _section(title, rows)


def _counts(title: str, counts: Mapping[str, int]) -> str:
    return _section(title, (f'<td>{_safe(k)}<td class="n">{n:,}' for k, n in counts.items()))


def _section(title: str, rows: Iterable[str], style: str = "") -> str:
    table = "".join(f"<tr>{row}" for row in rows)
    return table and f'<section class="{style}"><h2>{title}</h2><table>{table}</table></section>'


def _courses(samples: Sequence[Sample]) -> dict[str, Points]:
    steps = [(a, b, b.seconds - a.seconds) for a, b in pairwise(samples)]
    return {
        "Pages a second": [(b.seconds, (b.ended - a.ended) / span) for a, b, span in steps],
        "Items a second": [(b.seconds, (b.items - a.items) / span) for a, b, span in steps],
        "Open requests": [(sample.seconds, sample.open) for sample in samples],
        "Requests to go": [(sample.seconds, sample.queued) for sample in samples],
    }


def _plot(title: str, points: Points) -> str:
    end, top = points[-1][0], _round_up(max(value for _, value in points))
    spots = [(60 + 380 * x / end, 130 - 120 * y / top) for x, y in points]
    line = " ".join(f"{x:.1f},{y:.1f}" for x, y in spots)
    levels = "".join(
        f'<path d="M60 {y}H440"/><text x="54" y="{y + 4}">{top * part:,.10g}</text>'
        for y, part in ((10, 1), (70, 0.5), (130, 0))
    )
    return (
        f'<figure><figcaption>{title}</figcaption><svg viewBox="0 0 450 150" role="img" '
        f'aria-label="{title}" text-anchor="end">{levels}'
        f'<polygon points="{spots[0][0]:.1f},130 {line} 440,130"/><polyline points="{line}"/>'
        f'<text x="250" y="146" text-anchor="middle">{text.duration(end / 2)}</text>'
        f'<text x="440" y="146">{text.duration(end)}</text></svg></figure>'
    )


def _round_up(value: float) -> float:
    """To a number that reads well on an axis, and whose half does."""
    unit = 10.0 ** math.floor(math.log10(value)) if value > 0 else 1
    return next(unit * step for step in (1, 2, 4, 6, 8, 10) if unit * step >= value)


def _safe(words: str) -> str:
    return escape(text.harmless(words))
