"""The live view on a terminal. rich is given only Text, so nothing is read as markup."""

import sys

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from crawler.events import DomainRow
from crawler.reporting import text
from crawler.reporting.progress import Progress

_MOST_DOMAINS = 8
_WIDEST = 88
_ROOMY = 72  # from this width on, every column fits


class LiveView:
    def __init__(self, title: str) -> None:
        self._title = title
        self._console = Console(stderr=True, highlight=False, markup=False, emoji=False)
        self._live = Live(
            Text.assemble((text.harmless(title), "bold"), ("  starting", "dim")),
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=sys.stdout.isatty(),  # a spider's print() may be on its way to a file
        )
        self._live.start(refresh=True)

    def show(self, progress: Progress) -> None:
        self._live.update(draw(self._title, progress, *self._console.size), refresh=True)

    def say(self, line: str) -> None:
        shown = Text(line)
        shown.highlight_regex(r"^(?P<dim>[\d:]{8}) (?:(?P<yellow>WARNING)|(?P<red>ERROR))?")
        self._console.print(shown, soft_wrap=True)

    def close(self) -> None:
        self._live.stop()


def draw(title: str, progress: Progress, width: int, height: int) -> RenderableType:
    width = min(width, _WIDEST)
    busiest = progress.domains[: max(0, min(_MOST_DOMAINS, height - 7))]
    rows = sorted(busiest)  # by name, so that they do not jump about
    domains: list[RenderableType] = [Text(), _domains(rows, width)] if rows else []
    return Group(_bar(title, progress, width), _counts(progress, width), *domains)


def _bar(title: str, progress: Progress, width: int) -> Table:
    known, left = progress.ended + progress.totals.to_go, progress.seconds_left
    name = Text(text.harmless(title), "bold")
    name.truncate(width // 4, overflow="ellipsis")
    figures = Text(f"{text.share(progress.ended, known):>4}  ")
    if width >= _ROOMY:
        elapsed = text.duration(progress.seconds)
        figures.append(f"{elapsed}, " if left else elapsed, "dim")
    if left:
        figures.append(f"about {text.duration(left)} left", "dim")
    # The bar's length does not depend on the figures, or it would twitch.
    length = max(4, width - name.cell_len - (46 if width >= _ROOMY else 32))
    line = Table.grid(padding=(0, 1))
    bar = ProgressBar(
        known or 1, progress.ended, length, complete_style="green", finished_style="green"
    )
    line.add_row(name, bar, figures)
    return line


def _counts(progress: Progress, width: int) -> Text:
    totals = progress.totals

    def count(number: int, name: str, per_second: float | None = None) -> Text:
        speed = "" if per_second is None else f" {text.speed(per_second)}"
        return Text.assemble((f"{number:,}", "bold"), f" {name}", (speed, "dim"))

    lost = count(totals.lost, "lost")
    lost.stylize("red" if totals.lost else "dim")
    gap = Text("   ")
    held = [count(totals.held, "held")] if totals.held else []
    pages = count(totals.done, "pages", progress.pages_per_second)
    gained = gap.join([pages, count(totals.items, "items", progress.items_per_second)])
    rest = gap.join([count(totals.to_go, "to go"), *held, lost])
    return (gap if width >= _ROOMY else Text("\n")).join([gained, rest])


def _domains(rows: list[DomainRow], width: int) -> Table:
    """A narrow terminal goes without latency and errors."""
    figures = ["open", "limit", "latency", "errors"] if width >= _ROOMY else ["open", "limit"]
    room = width - sum(len(name) + 2 for name in figures) - 2
    reasons = min(max(len("held back by"), *(len(row.held_by) for row in rows)), room * 2 // 3)
    table = Table(box=None, header_style="dim", pad_edge=False)
    table.add_column("domain", no_wrap=True, max_width=max(1, room - reasons))
    for name in figures:
        table.add_column(name, justify="right", no_wrap=True)
    table.add_column("held back by", no_wrap=True, max_width=max(1, reasons))
    for row in rows:
        cells = [
            Text(str(row.open)),
            Text(_limit(row)),
            Text(f"{row.latency * 1000:.0f} ms" if row.latency < 1 else f"{row.latency:.1f} s"),
            Text(f"{row.errors:,}", "red" if row.errors else "dim"),
        ]
        reason = Text(row.held_by, "" if row.held_by.startswith("your") else "yellow")
        table.add_row(Text(text.harmless(row.name), "cyan"), *cells[: len(figures)], reason)
    return table


def _limit(row: DomainRow) -> str:
    """A number of open requests; or a rate, where that allows less than one."""
    if row.rate and min(row.limit, row.rate * row.latency) < 1:
        return text.speed(row.rate)
    return f"{row.limit:.1f}".removesuffix(".0") if row.limit < 10 else f"{row.limit:.0f}"
