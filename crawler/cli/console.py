"""Standard error: the log, the progress and the summary."""

import logging
import shutil
import sys
import textwrap
import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import typer

from crawler.errors import UsageError
from crawler.reporting import text
from crawler.reporting.progress import Progress
from crawler.reporting.report import Report

_LINE_INTERVAL = 5.0
_MARGIN = 15
_COLOURS = {"Lost": "red", "Lost item": "red", "Skipped": "yellow", "Dropped item": "yellow"}


class View(Protocol):
    def show(self, progress: Progress) -> None: ...
    def say(self, line: str) -> None: ...
    def close(self) -> None: ...


class PlainView:
    """Off a terminal: one line every few seconds."""

    def __init__(self) -> None:
        self._shown = 0.0

    def show(self, progress: Progress) -> None:
        if progress.seconds - self._shown >= _LINE_INTERVAL:
            self._shown = progress.seconds
            busiest = next((row for row in progress.domains if row.held_by), None)
            held = f"; {busiest.name} is held back by {busiest.held_by}" if busiest else ""
            logging.getLogger("crawler").info("%s%s", text.progress_line(progress), held)

    def say(self, line: str) -> None:
        print(line, file=sys.stderr, flush=True)

    def close(self) -> None:
        pass


class Log(logging.Handler):
    """Every logger's lines, without secrets and without terminal escapes."""

    def __init__(self, level: str, logfile: Path | None, redact: Callable[[str], str]) -> None:
        super().__init__()
        self.say: Callable[[str], None] = PlainView().say
        self._redact = redact
        try:
            if logfile:
                logfile.parent.mkdir(parents=True, exist_ok=True)
            self._file = logfile.open("a", 1, "utf-8", "backslashreplace") if logfile else None
        except OSError as error:
            raise UsageError(f"--logfile: cannot write {logfile}: {error.strerror}.") from None
        logging.root.addHandler(self)
        logging.root.setLevel(level.upper())
        for chatty in ("asyncio", "httpcore", "hpack", "protego", "psycopg"):  # some log headers
            logging.getLogger(chatty).setLevel(max(logging.WARNING, logging.root.level))

    def close(self) -> None:
        super().close()
        if self._file:
            self._file.close()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            line = text.harmless(self._redact(self.format(record)))
            if not hasattr(record, "relayed"):  # a worker process has added these already
                level = "" if record.levelno == logging.INFO else f"{record.levelname} "
                line = f"{time.strftime('%H:%M:%S')} {level}{line}"
            if self._file:
                self._file.write(f"{time.strftime('%Y-%m-%d')} {line}\n")
            else:
                self.say(line)
        except Exception:
            self.handleError(record)


def print_summary(report: Report, again: str, err: bool = True) -> None:
    colour = "green" if report.ok else "red" if report.finished else "yellow"
    typer.secho(text.harmless(text.headline(report)), fg=colour, bold=True, err=err)
    for label, value in text.summary(report, again):
        print_row(label, value, err)


def print_row(label: str, value: str, err: bool) -> None:
    """On a terminal a long value wraps beside its label, but a URL stays whole for copying."""
    lines = [value]
    if (sys.stderr if err else sys.stdout).isatty():
        width = max(20, shutil.get_terminal_size().columns - _MARGIN)
        lines = textwrap.wrap(value, width, break_long_words=False, break_on_hyphens=False)
    heading = typer.style(f"  {label}".ljust(_MARGIN), _COLOURS.get(label))
    typer.echo(heading + ("\n" + " " * _MARGIN).join(lines), err=err)
