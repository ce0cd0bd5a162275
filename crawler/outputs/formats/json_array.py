"""One JSON array, an item to a line. What an earlier file holds is copied byte for byte."""

import os
from codecs import BOM_UTF8
from typing import BinaryIO

from crawler.outputs import disk
from crawler.outputs.formats import Format
from crawler.outputs.items import Items

_GLANCE = 65536


class JsonArray(Format):
    def write(self, file: BinaryIO, items: Items) -> None:
        file.write(b"[")
        _finish(file, items, separator=b"\n")

    def add(self, earlier: BinaryIO, file: BinaryIO, items: Items) -> None:
        length, is_empty = _open_array(earlier)
        earlier.seek(0)
        file.writelines(disk.chunks(earlier, length))
        _finish(file, items, separator=b"\n" if is_empty else b",\n")

    def check(self, earlier: BinaryIO) -> None:
        _open_array(earlier)


def _finish(file: BinaryIO, items: Items, separator: bytes) -> None:
    for batch in items.json_batches():
        file.write(separator + ",\n".join(batch).encode())
        separator = b",\n"
    file.write(b"\n]\n")


def _open_array(earlier: BinaryIO) -> tuple[int, bool]:
    """The length of the array without its closing bracket, and whether it is empty."""
    opening = earlier.read(_GLANCE).removeprefix(BOM_UTF8).lstrip()
    start = earlier.seek(max(0, earlier.seek(0, os.SEEK_END) - _GLANCE))
    ending = earlier.read().rstrip()
    if not (opening.startswith(b"[") and ending.endswith(b"]")):
        raise ValueError("it is not one JSON array in UTF-8")
    ending = ending[:-1].rstrip()
    return start + len(ending), ending.endswith(b"[")
