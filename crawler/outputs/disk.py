"""The blocking file operations that outputs share. Callers run them in a thread."""

import fcntl
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from crawler.durable import make_folder
from crawler.outputs.base import Refused


def size_of(path: Path) -> int:
    """Zero for a missing file, which like an empty one has nothing to keep."""
    return max(0, stamp(path)[0])


def stamp(path: Path) -> tuple[int, int]:
    """Size and time of the last write: a cheap way to see that someone has touched a file."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return -1, 0
    return status.st_size, status.st_mtime_ns


def beside(path: Path, purpose: str) -> Path:
    return path.with_name(f".{path.name}.{purpose}")


def chunks(file: BinaryIO, length: int) -> Iterator[bytes]:
    """The next `length` bytes, or as many as there are."""
    while length > 0 and (chunk := file.read(min(length, 1 << 20))):
        length -= len(chunk)
        yield chunk


def checksum(path: Path, start: int, end: int) -> int:
    crc = 0
    with path.open("rb") as file:
        file.seek(start)
        for chunk in chunks(file, end - start):
            crc = zlib.crc32(chunk, crc)
    return crc


@contextmanager
def reading(path: Path, gzipped: bool) -> Iterator[BinaryIO]:
    """The file's content. Raises ValueError if its compression is broken."""
    with path.open("rb") as file:
        if not gzipped:
            yield file
            return
        import gzip

        try:
            with gzip.open(file) as content:
                yield cast(BinaryIO, content)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError("it is not a whole gzip file") from error


@contextmanager
def writing(path: Path, gzipped: bool) -> Iterator[BinaryIO]:
    with path.open("wb") as file:
        if not gzipped:
            yield file
            return
        from io import BufferedWriter

        from isal.igzip import IGzipFile

        # With no name in the header, gunzip -N cannot restore that of the draft.
        packer = IGzipFile("", "wb", fileobj=file)  # type: ignore[no-untyped-call]
        with BufferedWriter(packer, 1 << 18) as content:
            yield content


class Lock:
    """One crawl at a time writes a file. The lock is beside it, as the file may not exist yet."""

    def __init__(self, path: Path) -> None:
        make_folder(path.parent)
        self._path = beside(path, "lock")
        while True:
            self._file = self._path.open("ab")
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self._file.close()
                raise Refused(
                    f"Another crawl is writing {path}. Wait for it, or name another output."
                ) from None
            if os.fstat(self._file.fileno()).st_nlink:
                return
            self._file.close()  # Its last holder removed it just as we opened it.

    def release(self) -> None:
        with self._file:
            self._path.unlink(missing_ok=True)
