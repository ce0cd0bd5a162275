"""The rows of an .xlsx workbook, streamed, each cell as the text that a CSV would hold."""

import datetime
import posixpath
import warnings
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO
from xml.etree.ElementTree import ParseError, fromstring, iterparse
from zipfile import BadZipFile, ZipFile

lazy from openpyxl.utils import rows_from_range
lazy from openpyxl.utils.cell import coordinate_to_tuple

from crawler.errors import needs_extra
from crawler.inputs.cells import Record, tidy
from crawler.inputs.layout import Unclear

_RELATION_ID = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"


def sheets(file: BinaryIO) -> dict[str, Iterator[Record]]:
    """The rows of each visible sheet, by its name."""
    try:
        import openpyxl
    except ImportError:
        raise Unclear(f"it {needs_extra('xlsx')}") from None
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about styles, which we skip.
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
    except (BadZipFile, KeyError, OSError, ParseError, ValueError) as error:
        raise Unclear("it is not an .xlsx workbook. Save it as one, or as CSV.") from error
    visible = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    return {sheet.title: _records(sheet, ZipFile(file)) for sheet in visible}


def _records(sheet: Any, archive: ZipFile) -> Iterator[Record]:
    links = _hyperlinks(archive, sheet._worksheet_path)
    sheet.reset_dimensions()  # Some programs state a size that leaves rows out.
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = list(map(_text, values))
        if any(cells):
            yield Record(line, ", ".join(filter(None, cells)), cells, links.pop(line, {}))


def _text(value: Any) -> str:
    if isinstance(value, datetime.datetime):
        return value.isoformat().removesuffix("T00:00:00")
    return "" if value is None else tidy(str(value))


def _hyperlinks(archive: ZipFile, sheet_path: str) -> dict[int, dict[int, str]]:
    """Links by line and column. A read-only sheet omits them, as they are stored after its rows."""
    links: dict[int, dict[int, str]] = defaultdict(dict)
    folder, name = posixpath.split(sheet_path)
    try:
        relations = fromstring(archive.read(f"{folder}/_rels/{name}.rels"))
    except KeyError:
        return links
    targets = {
        relation.attrib["Id"]: relation.attrib["Target"]
        for relation in relations
        if relation.attrib["Type"].endswith("/hyperlink")
    }
    if not targets:
        return links
    with archive.open(sheet_path) as xml:
        for _, element in iterparse(xml):
            if element.tag.endswith("}hyperlink") and element.get(_RELATION_ID) in targets:
                fragment = element.get("location")
                url = targets[element.attrib[_RELATION_ID]] + (f"#{fragment}" if fragment else "")
                for cell in chain.from_iterable(rows_from_range(element.attrib["ref"])):
                    line, column = coordinate_to_tuple(cell)
                    links[line][column - 1] = url
            element.clear()
    return links
