"""Plain text for people. What comes from a site is made harmless to a terminal on the way."""

import re
from itertools import islice
from pathlib import Path

from crawler.reporting.progress import Progress
from crawler.reporting.report import Problem, Report
from crawler.store.batch import NOT_A_URL

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_MOST = 8


def harmless(text: str) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    if minutes:
        return f"{minutes} min {rest} s"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"


def speed(per_second: float) -> str:
    """A rate, by the minute if it is slow, so that it does not read as standing still."""
    if 0 < per_second < 1:
        return f"{per_second * 60:.0f}/min"
    return f"{per_second:,.0f}/s"


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def place(output: str) -> str:
    if output == "-":
        return "standard output"
    path, here = Path(output), Path.cwd()
    return str(path.relative_to(here)) if path.is_relative_to(here) else output


def progress_line(progress: Progress) -> str:
    totals, left = progress.totals, progress.seconds_left
    parts = [
        f"{totals.done:,} done ({speed(progress.pages_per_second)})",
        f"{totals.items:,} items ({speed(progress.items_per_second)})",
        f"{totals.lost:,} lost",
        f"{totals.to_go:,} to go" + (f", about {duration(left)}" if left else ""),
    ]
    if totals.held:
        parts.insert(1, f"{totals.held:,} held")
    return ", ".join(parts)


def headline(report: Report) -> str:
    took = f" after {duration(report.seconds)}" if report.seconds else ""
    reason = f" ({report.reason})" if report.reason else ""
    if not report.finished:
        return f"{report.spider}: unfinished{took}{reason}"
    if report.faults:
        return f"{report.spider}: FAILED{took}{reason}: {'; '.join(report.faults)}"
    return f"{report.spider}: finished{took}{reason}"


def advice(report: Report, again: str) -> str:
    """What to do next, if anything. `again` is what names this job in a command."""
    if [each.cause for each in report.problems if each.state == "lost"] == [NOT_A_URL]:
        return f"`crawler failures {again}` lists the URLs to correct"
    if report.lost:
        return f"`crawler failures {again}` explains, `crawler retry {again}` tries again"
    if report.faults and not (report.done or report.skipped or report.items):
        return "nothing was requested: give the spider `start_urls` or `start()`, or use --urls"
    return ""


def summary(report: Report, again: str) -> list[tuple[str, str]]:
    """Rows of a label and a text."""
    outputs = ", ".join(map(place, report.outputs))
    requests = f"{report.done:,} done, {report.skipped:,} skipped, {report.lost:,} lost"
    rows = [
        ("Requests", f"{requests}, {report.open:,} to go" if report.open else requests),
        ("Items", f"{report.items:,} in {outputs}" if outputs else f"{report.items:,}"),
    ]
    if len(report.domains) > 1:
        rows.append(("Domains", _listed({name: f"{n:,}" for name, n in report.domains.items()})))
    if report.fields:
        emptiest_first = sorted(report.fields.items(), key=lambda pair: pair[1])
        rows.append(("Filled", _listed({k: share(n, report.items) for k, n in emptiest_first}, 20)))
    for label, counts in (("On the way", report.tallies), ("Stats", report.stats)):
        if counts:
            rows.append((label, _listed({name: f"{n:,}" for name, n in counts.items()}, 50)))
    for problem in distinct(report.problems):
        example = f", such as {problem.example}" if problem.example else ""
        rows.append((problem.state.capitalize(), f"{problem.count:,} × {problem.cause}{example}"))
    rows += [("Outdated", outdated(output, n, again)) for output, n in report.outdated.items()]
    if report.remembered:
        rows.append(("Slowed", remembered(report.remembered)))
    if next_step := advice(report, again):
        rows.append(("Next", next_step))
    return [(label, harmless(text).replace("\n", " ")) for label, text in rows]


def remembered(files: dict[str, str]) -> str:
    (domain, file), others = next(iter(files.items())), len(files) - 1
    who = f"{domain} and {counted(others, 'other domain')}" if others else domain
    what = f"the files in {place(str(Path(file).parent))}" if others else place(file)
    return f"{who}, by a limit that an earlier job met; to forget that, delete {what}"


def outdated(output: str, items: int, again: str) -> str:
    return (
        f"{counted(items, 'item')} in {place(output)} with an error for a file that has come "
        f"since; `crawler export {again} -O FILE` has the mended ones"
    )


def distinct(problems: list[Problem]) -> list[Problem]:
    """The problems, without the row of lost pages where it only repeats that of their items."""
    of_items = {(each.cause, each.count) for each in problems if each.state == "lost item"}
    return [p for p in problems if p.state != "lost" or (p.cause, p.count) not in of_items]


def share(part: int, whole: int) -> str:
    """A percentage that is never rounded to all or to none."""
    percent = round(100 * part / whole) if whole else 0
    least, most = 1 if part else 0, 99 if part < whole else 100
    return f"{min(max(percent, least), most)}%"


def _listed(values: dict[str, str], most: int = _MOST) -> str:
    shown = ", ".join(f"{name} {value}" for name, value in islice(values.items(), most))
    return f"{shown}, and {len(values) - most:,} more" if len(values) > most else shown
