"""The bytes of a JSON Lines file. With gzip each batch is a member, so the file is always whole."""

import json
import os
import zlib
from pathlib import Path

lazy from isal import isal_zlib

from crawler.outputs import disk

_GZIP_MEMBER = 16 + zlib.MAX_WBITS


def encode(items: list[str], gzipped: bool = False) -> bytes:
    text = "\n".join([*items, ""]).encode()
    if not gzipped:
        return text
    return isal_zlib.compress(text, wbits=_GZIP_MEMBER)


def decode_torn(tail: bytes, gzipped: bool) -> bytes:
    """The text in writes that a crash may have cut short. Raises ValueError for other bytes."""
    tail = tail.rstrip(b"\0")  # After a power cut, what never reached the disk can read as zeros.
    if not gzipped:
        return tail
    text = bytearray()
    member = zlib.decompressobj(_GZIP_MEMBER)
    for start in range(0, len(tail), 4096):
        piece = tail[start : start + 4096]
        while piece:
            try:
                text += member.decompress(piece)
            except zlib.error as error:
                raise ValueError(error) from error
            piece = member.unused_data
            if member.eof:
                member = zlib.decompressobj(_GZIP_MEMBER)
    return bytes(text)


def missing_newline(path: Path, gzipped: bool) -> bytes:
    """What must come before a new line. Raises ValueError unless the file ends with an item."""
    if not disk.size_of(path):
        return b""
    with disk.reading(path, gzipped) as file:
        start = size = file.seek(0, os.SEEK_END)
        ending = b""
        while start and b"\n" not in ending.rstrip():
            start = file.seek(max(0, size - 4 * len(ending) - 65536))
            ending = file.read()
    try:
        last_line = ending.rstrip().rpartition(b"\n")[2].decode("utf-8-sig")
        is_item = not last_line or isinstance(json.loads(last_line), dict)
    except ValueError:
        is_item = False
    if not is_item:
        raise ValueError("its last line is not a JSON object")
    return encode([""], gzipped) if last_line and not ending.endswith(b"\n") else b""
