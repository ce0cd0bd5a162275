"""An Excel workbook in which text stays text, and nothing is cut short or rounded unreported."""

from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import xlsxwriter

from crawler.outputs.base import logger
from crawler.outputs.formats import Format
from crawler.outputs.items import Items, as_text

MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CHARACTERS = 32_767
MAX_EXACT_INTEGER = 10**15 - 1


class Xlsx(Format):
    def write(self, file: BinaryIO, items: Items) -> None:
        columns = items.columns(MAX_COLUMNS)
        with TemporaryDirectory() as scratch:
            options = {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
            workbook = xlsxwriter.Workbook(file, options)
            sheet, row = _add_sheet(workbook, columns), 1
            for values in items.rows(columns):
                cells = list(map(_cell, values))
                if any(map(_too_long, cells)):
                    name = columns[list(map(_too_long, cells)).index(True)]
                    items.reject(f"{name!r} is longer than a cell's {MAX_CHARACTERS:,} characters")
                    continue
                if row == MAX_ROWS:
                    sheet, row = _add_sheet(workbook, columns), 1
                    logger.warning("An .xlsx sheet is full; the items go on in %r.", sheet.name)
                for column, cell in enumerate(cells):
                    _put(sheet, row, column, cell)
                row += 1
            workbook.close()


def _add_sheet(workbook: Any, columns: list[str]) -> Any:
    number = len(workbook.worksheets()) + 1
    sheet = workbook.add_worksheet("items" if number == 1 else f"items {number}")
    sheet.freeze_panes(1, 0)
    for column, name in enumerate(columns):
        _put(sheet, 0, column, name)
    return sheet


def _cell(value: Any) -> Any:
    kind = type(value)
    if kind is list or kind is dict or (kind is int and abs(value) > MAX_EXACT_INTEGER):
        return as_text(value)
    return value


def _too_long(cell: Any) -> bool:
    # Excel counts in UTF-16, where an emoji is two characters.
    return (
        type(cell) is str
        and len(cell) > MAX_CHARACTERS // 2
        and len(cell.encode("utf-16-le")) > 2 * MAX_CHARACTERS
    )


def _put(sheet: Any, row: int, column: int, cell: Any) -> None:
    if type(cell) is str:
        if cell.startswith("<r>") and cell.endswith("</r>"):
            # XlsxWriter would take this for its own rich-text XML, and write it unescaped.
            sheet.write_rich_string(row, column, cell[0], cell[1], cell[2:])
        else:
            sheet.write_string(row, column, cell)
    elif type(cell) is bool:
        sheet.write_boolean(row, column, cell)
    elif cell is not None:
        sheet.write_number(row, column, cell)
