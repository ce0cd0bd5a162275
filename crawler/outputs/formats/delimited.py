"""CSV and TSV that a spreadsheet opens as data: UTF-8 with a BOM, and no text that it would run.

An earlier file keeps its delimiter, line ending, column order and quoting.
"""

import csv
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from io import TextIOWrapper
from itertools import chain, islice
from types import SimpleNamespace
from typing import Any, BinaryIO

from crawler.outputs.formats import Format
from crawler.outputs.items import Items, as_text

BOM = "\ufeff"
DELIMITERS = ",;\t|"
_OPENING = 20  # lines from which the delimiter is guessed

_SEP_LINE = re.compile(r'"?sep=."?[,;\t]*\s*$', re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[0-9],[0-9]")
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
            _check_rows(*self._read(earlier))
        except UnicodeDecodeError as error:
            raise ValueError("it is not UTF-8 text") from error
        except csv.Error as error:
            raise ValueError(f"its quotes do not pair up ({error})") from error

    def _read(self, earlier: BinaryIO) -> tuple[Dialect, Iterator[tuple[str, list[str]]]]:
        """The dialect, and the text and the cells of each row below the header."""
        csv.field_size_limit(sys.maxsize)
        lines = _lines(earlier)
        first = next(lines, "")
        bom = BOM if first.startswith(BOM) else ""
        first = first.removeprefix(BOM)
        if _SEP_LINE.match(first):
            raise ValueError("it begins with a sep= line, and not with the header")
        opening = [first, *islice(lines, _OPENING)]
        delimiter = _guess_delimiter(opening, self.delimiter, bom)
        records = _records(chain(opening, lines), delimiter)
        text, header = next(((text, cells) for text, cells in records if cells), ("", []))
        newline = text[len(text.rstrip("\r\n")) :] or "\r\n"
        return Dialect(delimiter, bom, newline, header), records


class Tsv(Csv):
    delimiter = "\t"


def _guess_delimiter(opening: list[str], usual: str, bom: str) -> str:
    """The delimiter that splits the first row into most cells.

    If none splits it, it may be a title: then one that splits all the next rows alike, unless the
    file begins with a BOM, as our own files of one column do.
    """
    first, *others = [line for line in opening if line.strip()] or [""]

    def width(line: str, delimiter: str) -> int:
        return len(next(csv.reader([line], delimiter=delimiter)))

    best = max(usual + DELIMITERS, key=lambda guess: width(first, guess))
    if width(first, best) > 1 or bom or len(others) < 2:
        return best
    widths = {guess: {width(line, guess) for line in others} for guess in ";\t"}
    return next((guess for guess, seen in widths.items() if len(seen) == 1 and seen != {1}), best)


def _check_rows(dialect: Dialect, records: Iterable[tuple[str, list[str]]]) -> None:
    """Raise ValueError unless the first row is a header that all the others fit under."""
    is_indexed = len(dialect.header) == 2 and not dialect.header[0]  # one column, as from pandas
    may_be_title = _filled(dialect.header) <= 1 and not is_indexed
    for number, (text, cells) in enumerate(records, 2):
        is_too_wide = len(cells) > len(dialect.header)
        if is_too_wide and dialect.delimiter == "," and _DECIMAL_COMMA.search(text):
            raise ValueError(f"row {number} has more cells than the header: a decimal comma?")
        if may_be_title and _filled(cells) > 1:
            raise ValueError(f"row {number} looks like the header, under a title row")
        if is_too_wide:
            raise ValueError(f"row {number} has more cells than the header")


def _filled(cells: list[str]) -> int:
    return len([cell for cell in cells if cell.strip()])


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
    file: BinaryIO, dialect: Dialect, earlier: Iterable[tuple[str, list[str]]], items: Items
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
    for text, cells in earlier:
        width = len(cells)
        put(text.rstrip("\r\n") + dialect.delimiter * (len(header) - width) if width else "")
    rows = (map(as_cell, row) for row in items.rows(columns))
    csv.writer(sink, delimiter=dialect.delimiter).writerows(rows)


def _place(fields: list[str], earlier_header: list[str]) -> tuple[list[str], list[Any]]:
    """The header with new fields at its end, and the field, or None, under each heading."""
    header = list(earlier_header)
    columns: list[str | None] = [None] * len(header)
    unplaced = dict.fromkeys(fields)
    for spelling in (as_cell, _loosely):  # so that a loose match never takes an exact one's place
        free = {
            spelling(heading): index
            for index, heading in reversed(list(enumerate(header)))
            if columns[index] is None
        }
        for name in list(unplaced):
            if (index := free.pop(spelling(name), None)) is not None:
                columns[index] = name
                del unplaced[name]
    header += map(as_cell, unplaced)
    columns += unplaced
    return header, columns


def _loosely(name: str) -> str:
    """A name without regard to case, spaces and underscores, as people type headings."""
    return "".join(name.replace("_", " ").split()).casefold()


def as_cell(value: Any) -> Any:
    kind = type(value)
    if kind is str:
        return "'" + value if _is_formula(value) else value
    return value if kind in (int, float) or value is None else as_text(value)
