"""The rows of a text list, CSV or TSV. A line is split only where the file shows it is a table."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from io import BufferedReader, TextIOWrapper
from itertools import chain

from crawler.inputs.cells import Record, tidy
from crawler.inputs.layout import SAMPLE_ROWS, Unclear, names_urls

DELIMITERS = "\t;,|"
MAX_LINES_IN_A_ROW = 100
UNDECODABLE = "not UTF-8 text"

Line = tuple[int, str]

_BAD_BYTE = re.compile("[\udc80-\udcff]")


def read(file: BufferedReader, named_as_table: bool) -> tuple[list[Record], Iterator[Record]]:
    """A sample of the first rows, and then all the rows."""
    waiting = file.peek()
    lines = enumerate(TextIOWrapper(file, encoding="utf-8-sig", errors="surrogateescape"), 1)
    head = _look_ahead(lines, max(waiting.count(b"\n"), waiting.count(b"\r")) + file.seekable())
    for number, line in head:
        if _BAD_BYTE.search(line):
            raise Unclear(
                f'line {number} is {UNDECODABLE}. Save it as UTF-8 (in Excel, "CSV UTF-8") '
                "or as .xlsx."
            )
    delimiter = _choose_delimiter(head, named_as_table)
    return list(_records(head, delimiter)), _records(chain(head, lines), delimiter)


def _look_ahead(lines: Iterator[Line], ready: int) -> list[Line]:
    """The first lines that have text. After one URL, it waits for none beyond the `ready` ones."""
    head: list[Line] = []
    seen_url = False
    filled = 0
    for line in lines:
        head.append(line)
        filled += bool(line[1].strip())
        seen_url = seen_url or any(
            record.url_columns()
            for delimiter in (None, *DELIMITERS)
            for record in _records([line], delimiter)
        )
        if filled == SAMPLE_ROWS or (seen_url and len(head) >= ready):
            break
    return head


def _choose_delimiter(head: list[Line], named_as_table: bool) -> str | None:
    """None for a plain list, where a comma or a semicolon is part of its URL."""
    whole_urls = {record.line for record in _records(head, None) if record.has_url(0)}
    best, best_score = None, (False, 0)
    for delimiter in DELIMITERS:
        records = list(_records(head, delimiter))
        rows = [record for record in records if record.url_columns()]
        split = [row for row in rows if len(row.cells) > 1]
        if not split:
            continue
        above = [record for record in records if record.line < rows[0].line]
        if above and len(above[-1].cells) == 1 and names_urls(above[-1].cells[0]) == 2:
            continue  # The header has one column.
        widths = {len(row.cells) for row in split}
        most_split = 2 * len(split) > len(rows)
        has_header = most_split and any(
            len(record.cells) in widths and not record.text.startswith("# ") for record in above
        )
        # Read whole, these lines would be no URL, or one with a space in it.
        broken = sum(row.line not in whole_urls or len(row.text.split()) > 1 for row in split)
        is_even = len(split) == len(rows) and len(widths) == 1
        if has_header or 2 * broken > len(rows) or (named_as_table and is_even):
            score = (has_header, len(split))
            if score > best_score:
                best, best_score = delimiter, score
    return best


def _records(lines: Iterable[Line], delimiter: str | None) -> Iterator[Record]:
    source = iter(lines)
    ahead: deque[Line] = deque()
    while line := (ahead.popleft() if ahead else next(source, None)):
        number, text = line
        flaw = ""
        if delimiter is None:
            cells = [text]
        elif '"' not in text:
            cells = text.split(delimiter)
        else:
            try:
                cells = _quoted_cells(text, delimiter, source, ahead)
            except csv.Error:
                cells, flaw = [text], "a quote is not closed"
        if _BAD_BYTE.search("".join(cells)):
            text, flaw = _BAD_BYTE.sub("\ufffd", text), UNDECODABLE
        cells = list(map(tidy, cells))
        if any(cells):
            yield Record(number, text.strip(), cells, flaw=flaw)


def _quoted_cells(
    text: str, delimiter: str, source: Iterator[Line], ahead: deque[Line]
) -> list[str]:
    """A quoted cell may run over several lines. If it never ends, they are left in `ahead`."""
    line = text.removesuffix("\n") + "\n"
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    if not cells[-1].endswith("\n"):
        return cells

    def following() -> Iterator[str]:
        yield from (later for _, later in ahead)
        while len(ahead) < MAX_LINES_IN_A_ROW and (more := next(source, None)):
            ahead.append(more)
            yield more[1]

    lines = chain([line], following())
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    cells = next(reader)
    for _ in range(reader.line_num - 1):
        ahead.popleft()
    return cells
