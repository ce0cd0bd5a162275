"""The live view on a terminal. rich is given only Text, so nothing is read as markup."""

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from crawler.reporting import text
from crawler.reporting.progress import Progress

_MOST_DOMAINS = 8


class LiveView:
    def __init__(self, title: str) -> None:
        self._title = title
        self._console = Console(stderr=True, highlight=False)
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._live.start()

    def show(self, progress: Progress) -> None:
        self._live.update(draw(self._title, progress), refresh=True)

    def say(self, line: str) -> None:
        self._console.print(Text(line), soft_wrap=True)

    def close(self) -> None:
        self._live.stop()


def draw(title: str, progress: Progress) -> RenderableType:
    known = progress.ended + progress.totals.open
    bar = Table.grid(padding=(0, 2))
    bar.add_row(
        Text(text.harmless(title), "bold"),
        ProgressBar(known or 1, progress.ended, width=40, complete_style="green"),
        Text(f"{text.share(progress.ended, known)}  {text.duration(progress.seconds)}"),
    )
    domains = Table(box=None, header_style="dim", pad_edge=False)
    domains.add_column("domain", no_wrap=True, max_width=32)
    for name in ("open", "limit", "latency", "errors"):
        domains.add_column(name, justify="right")
    domains.add_column("held back by", no_wrap=True)
    for row in progress.domains[:_MOST_DOMAINS]:
        domains.add_row(
            Text(text.harmless(row.name), "cyan"),
            Text(str(row.open)),
            Text(f"{row.limit:.{int(row.limit < 10)}f}"),
            Text(f"{row.latency * 1000:,.0f} ms"),
            Text(f"{row.errors:,}", "red" if row.errors else ""),
            Text(row.held_by, "yellow"),
        )
    counts = Text(text.progress_line(progress))
    counts.highlight_regex(r"[1-9][\d,]* lost", "bold red")
    return Group(bar, counts, Text(), domains)
