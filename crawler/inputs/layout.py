"""Which column holds the URLs and which row names the columns. In doubt, the user is asked."""

import re
from collections import Counter
from typing import NamedTuple

from crawler.errors import suggestion
from crawler.inputs.cells import Record, has_scheme

SAMPLE_ROWS = 100

_URL_WORD = re.compile(
    r"(url|uri|link|href|website|site|domain|homepage)s?|网址|链接", re.IGNORECASE
)
_MISTYPED_URL = re.compile(r"\S*(:/|//|www\.)|https?\b", re.IGNORECASE)


class Unclear(Exception):
    """The list cannot be read. The message goes on from the file's name."""


class NoUrls(Unclear):
    pass


class Layout(NamedTuple):
    column: int
    header: Record | None
    first_line: int  # Above it are the titles and the header.

    def is_heading(self, record: Record) -> bool:
        if record.line < self.first_line:
            return not _is_mistyped(record, self.column)
        return self.header is not None and record.cells == self.header.cells


def find_layout(sample: list[Record], wanted: str | None) -> Layout:
    if not sample:
        raise NoUrls("it is empty.")
    if wanted is None:
        return _layout_for(sample, _url_column(sample))
    for record in sample:
        names = [cell.casefold() for cell in record.cells]
        if wanted.strip().casefold() in names and not any(map(has_scheme, names)):
            return Layout(names.index(wanted.strip().casefold()), record, record.line + 1)
    if wanted.isdecimal() and int(wanted) > 0:
        return _layout_for(sample, int(wanted) - 1)
    above = [record for record in sample if not record.url_columns()]
    names = max((list(filter(None, record.cells)) for record in above), key=len, default=[])
    choices = f"Its columns are {', '.join(map(repr, names))}." if names else "Give its number."
    raise NoUrls(f"it has no column {wanted!r}.{suggestion(wanted, names)} {choices}")


def names_urls(heading: str) -> int:
    """2 for "URL", 1 for "Product URL", and 0 for "Price"."""
    return 2 if _URL_WORD.fullmatch(heading) else int(bool(_URL_WORD.search(heading)))


def _url_column(sample: list[Record]) -> int:
    counts = Counter(column for record in sample for column in record.url_columns())
    if not counts:
        raise NoUrls(f"it has no URL in its first {SAMPLE_ROWS} rows.")
    layouts = [_layout_for(sample, column) for column in sorted(counts)]

    def evidence(layout: Layout) -> tuple[bool, bool]:
        cells = [row.cell(layout.column) for row in sample if row.line >= layout.first_line]
        mostly_urls = 2 * counts[layout.column] >= sum(map(bool, cells))
        # Without a scheme or a telling header, "report.pdf" would pass for a site.
        return mostly_urls, any(map(has_scheme, cells)) or bool(names_urls(_name(layout)))

    best = max(map(evidence, layouts))
    layouts = [layout for layout in layouts if evidence(layout) == best]
    if len(layouts) > 1:
        names = [_name(layout) or str(layout.column + 1) for layout in layouts]
        raise Unclear(
            f"columns {' and '.join(map(repr, names))} hold URLs. "
            f"Choose one, as in --url-column {names[0]!r}."
        )
    return layouts[0].column


def _layout_for(sample: list[Record], column: int) -> Layout:
    first = next((record for record in sample if record.has_url(column)), None)
    if first is None:
        raise NoUrls(f"column {column + 1} has no URL in its first {SAMPLE_ROWS} rows.")
    above = [
        record
        for record in sample
        if record.line < first.line and not _is_mistyped(record, column)
        if not record.url_columns()
    ]

    def likeness(record: Record) -> tuple[bool, int]:
        is_full = 2 * sum(map(bool, record.cells)) > sum(map(bool, first.cells))
        return is_full, names_urls(record.cell(column))

    header = max(above, key=lambda row: (likeness(row), sum(map(bool, row.cells))), default=None)
    if header is None or not likeness(header)[0]:
        return Layout(column, None, first.line)
    # In one column, an unknown word above the first URL may be a header or more of the title.
    is_certain = len(header.cells) > 1 or likeness(header)[1] == 2
    return Layout(column, header, header.line + 1 if is_certain else first.line)


def _name(layout: Layout) -> str:
    return layout.header.cell(layout.column) if layout.header else ""


def _is_mistyped(record: Record, column: int) -> bool:
    return _MISTYPED_URL.match(record.cell(column)) is not None
