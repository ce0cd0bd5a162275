"""A list of URLs, streamed. A wrong file is refused at once; a wrong line costs no other."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from io import BufferedReader, FileIO
from itertools import chain, islice
from pathlib import Path

from crawler.errors import UsageError
from crawler.inputs import text
from crawler.inputs.cells import Record
from crawler.inputs.layout import SAMPLE_ROWS, Layout, NoUrls, Unclear, find_layout
lazy from crawler.inputs import workbook

logger = logging.getLogger("crawler")

REMARKS = ("#", "```")  # A list that is pasted from a chat brings its code fence along.


@dataclass(frozen=True, slots=True)
class UrlRow:
    line: int
    url: str
    fields: dict[str, str]


@dataclass(frozen=True, slots=True)
class BadLine:
    line: int
    text: str
    reason: str


class UrlList:
    """A text list, CSV, TSV or .xlsx, or "-" for standard input. It blocks, and is read once."""

    def __init__(self, path: str, column: str | None = None) -> None:
        suffix = Path(path).suffix.lower()
        self._is_workbook = suffix in (".xlsx", ".xlsm")
        try:
            with ExitStack() as opened:
                file = opened.enter_context(_open(path))
                if self._is_workbook:
                    self._layout, self._records = _first_sheet_with_urls(file, column)
                else:
                    sample, self._records = text.read(file, suffix in (".csv", ".tsv"))
                    self._layout = find_layout(sample, column)
                self._opened = opened.pop_all()
        except (OSError, Unclear) as error:
            name = "standard input" if path == "-" else path
            why = f"{error.strerror}." if isinstance(error, OSError) else error
            raise UsageError(f"Cannot read URLs from {name}: {why}") from error
        header = self._layout.header
        self._names = _field_names(header.cells if header else [])

    def __iter__(self) -> Iterator[UrlRow | BadLine]:
        with self._opened:
            for record in self._records:
                if self._layout.is_heading(record):
                    continue
                try:
                    yield self._row(record)
                except ValueError as error:
                    if not record.text.startswith(REMARKS):
                        yield BadLine(record.line, record.text, str(error))

    def _row(self, record: Record) -> UrlRow:
        column, names = self._layout.column, self._names
        if record.flaw:
            raise ValueError(record.flaw)
        url = record.url(column)
        if names and not self._is_workbook and any(record.cells[len(names) :]):
            # An unquoted delimiter may have cut the URL short.
            raise ValueError("more cells than the header has")
        fields = {}
        for index in range(max(len(names), len(record.cells))):
            name = names[index] if index < len(names) else ""
            if index != column and (name or record.cell(index)):
                fields[name or str(index + 1)] = record.cell(index)
        return UrlRow(record.line, url, fields)


def _open(path: str) -> BufferedReader:
    raw = FileIO(sys.stdin.fileno(), closefd=False) if path == "-" else FileIO(path)
    return BufferedReader(raw, 1 << 16)


def _first_sheet_with_urls(
    file: BufferedReader, column: str | None
) -> tuple[Layout, Iterator[Record]]:
    sheets = workbook.sheets(file)
    problems = []
    for name, records in sheets.items():
        sample = list(islice(records, SAMPLE_ROWS))
        try:
            layout = find_layout(sample, column)
        except NoUrls as problem:
            problems.append(problem)
            continue
        if len(sheets) > 1:
            logger.warning("The workbook has %d sheets; reading only %r.", len(sheets), name)
        return layout, chain(sample, records)
    raise problems[0] if problems else NoUrls("it has no visible sheet.")


def _field_names(header: list[str]) -> list[str]:
    """A repeated heading gets its column's number, so that no cell is lost."""
    return [
        f"{name} ({index + 1})" if name and name in header[:index] else name
        for index, name in enumerate(header)
    ]
