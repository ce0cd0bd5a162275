"""CSV and TSV that a spreadsheet opens as data: UTF-8 with a BOM, and no text that it would run.

An earlier file keeps its delimiter, line ending, column order and quoting.
"""

import csv
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from io import TextIOWrapper
from itertools import chain
from types import SimpleNamespace
from typing import Any, BinaryIO

from crawler.outputs.formats import Format
from crawler.outputs.items import Items, as_text

BOM = "\ufeff"
DELIMITERS = ",;\t|"

# A negative number is no formula, and Decimals arrive here as text.
_is_formula = re.compile(r"(?!-[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?\Z)\s*[-=+@－＝＋＠]").match


@dataclass
class Dialect:
    delimiter: str
    bom: str = BOM
    newline: str = "\r\n"
    header: list[str] = field(default_factory=list)


class Csv(Format):
    delimiter = ","

    def write(self, file: BinaryIO, items: Items) -> None:
        _write(file, Dialect(self.delimiter), (), items)

    def add(self, earlier: BinaryIO, file: BinaryIO, items: Items) -> None:
        _write(file, *self._read(earlier), items)

    def check(self, earlier: BinaryIO) -> None:
        try:
            dialect, records = self._read(earlier)
            for number, (_, width) in enumerate(records, 2):
                if width > len(dialect.header):
                    raise ValueError(f"row {number} has more cells than the header")
        except UnicodeDecodeError as error:
            raise ValueError("it is not UTF-8 text") from error
        except csv.Error as error:
            raise ValueError(f"its quotes do not pair up ({error})") from error

    def _read(self, earlier: BinaryIO) -> tuple[Dialect, Iterator[tuple[str, int]]]:
        """The dialect, and the text and number of cells of each row below the header."""
        csv.field_size_limit(sys.maxsize)
        lines = _lines(earlier)
        first = next(lines, "")
        bom = BOM if first.startswith(BOM) else ""
        first = first.removeprefix(BOM)
        delimiter = max(
            self.delimiter + DELIMITERS,
            key=lambda guess: len(next(csv.reader([first], delimiter=guess))),
        )
        records = _records(chain([first], lines), delimiter)
        text, header = next(((text, cells) for text, cells in records if cells), ("", []))
        newline = text[len(text.rstrip("\r\n")) :] or "\r\n"
        dialect = Dialect(delimiter, bom, newline, header)
        return dialect, ((text, len(cells)) for text, cells in records)


class Tsv(Csv):
    delimiter = "\t"


def _lines(file: BinaryIO) -> Iterator[str]:
    with TextIOWrapper(file, encoding="utf-8", newline="") as text:
        yield from text


def _records(lines: Iterable[str], delimiter: str) -> Iterator[tuple[str, list[str]]]:
    """Each row as it was written, and its cells."""
    taken: list[str] = []

    def take(line: str) -> str:
        taken.append(line)
        return line

    for cells in csv.reader(map(take, lines), delimiter=delimiter, strict=True):
        yield "".join(taken), cells
        taken.clear()


def _write(
    file: BinaryIO, dialect: Dialect, earlier: Iterable[tuple[str, int]], items: Items
) -> None:
    header, columns = _place(items.columns(), dialect.header)

    def put(line: str) -> None:
        # Writers keep their own "\r\n", or they would leave a lone "\r" in a cell unquoted.
        file.write((line.rstrip("\r\n") + dialect.newline).encode())

    sink = SimpleNamespace(write=put)
    if header:
        file.write(dialect.bom.encode())
        # Quoted, another delimiter in a name cannot be taken for the file's own.
        unclear = set("".join(header)) & set(DELIMITERS)
        quoting: Any = csv.QUOTE_ALL if unclear else csv.QUOTE_MINIMAL
        csv.writer(sink, delimiter=dialect.delimiter, quoting=quoting).writerow(header)
    for text, width in earlier:
        put(text.rstrip("\r\n") + dialect.delimiter * (len(header) - width) if width else "")
    rows = (map(as_cell, row) for row in items.rows(columns))
    csv.writer(sink, delimiter=dialect.delimiter).writerows(rows)


def _place(fields: list[str], earlier_header: list[str]) -> tuple[list[str], list[Any]]:
    """The header with new fields at its end, and the field, or None, under each heading."""
    header = list(earlier_header)
    columns: list[str | None] = [None] * len(header)
    free = {heading: index for index, heading in reversed(list(enumerate(header)))}
    for name in fields:
        heading = name if name in free else as_cell(name)
        if heading in free:
            columns[free.pop(heading)] = name
        else:
            header.append(heading)
            columns.append(name)
    return header, columns


def as_cell(value: Any) -> Any:
    kind = type(value)
    if kind is str:
        return "'" + value if _is_formula(value) else value
    return value if kind in (int, float) or value is None else as_text(value)
