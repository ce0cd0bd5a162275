"""Downloads saved to disk. A file appears only when whole, inside the folder, under a name that no
other URL has. `.sources/` in the folder records whose each name is, from one job to the next."""

import asyncio
import contextlib
import errno
import hashlib
import os
import re
import time
import uuid
from collections.abc import AsyncIterator, Iterator
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

import aiofiles
from aiofiles.threadpool.binary import AsyncBufferedIOBase

from crawler import durable
from crawler.downloader.sniffing import SAMPLE, is_page_in_place_of
from crawler.errors import CannotContinue, Failure
from crawler.http import urls
from crawler.http.response import SavedFile

PAGE_FOR_A_FILE = "a web page in place of the file"

_WRITE_SIZE = 2**18
_LONGEST_NAME = 200  # bytes; file systems take 255
_NAME_AT_FAULT = (errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG, errno.EILSEQ)


class FileStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._sources = folder / ".sources"
        self._swept = False

    def name(self, save_to: str, url: str) -> PurePosixPath:
        """The path within the folder. One that ends in a slash takes its name from the URL."""
        text = save_to.replace("\\", "/").removeprefix(f"{self._folder}/")
        if text.endswith("/") or not text:
            last = unquote(urlsplit(url).path.rpartition("/")[2])
            text += re.sub(r"[/\\]", "_", last).lstrip(".") or "index"
        path = PurePosixPath(text)
        if path.is_absolute() or ".." in path.parts or not path.parts:
            raise Failure("save_to leaves the `files` folder", save_to)
        return PurePosixPath(*map(_tidy, path.parts))

    async def save(self, name: PurePosixPath, url: str, body: AsyncIterator[bytes]) -> SavedFile:
        part = self._sources / f"{uuid.uuid4().hex}.part"
        digest, size, buffer = hashlib.sha256(), 0, bytearray()
        async with contextlib.AsyncExitStack() as closing:
            with self._disk():
                await asyncio.to_thread(self._prepare)
                closing.callback(part.unlink, missing_ok=True)
                file = await aiofiles.open(part, "wb")
                closing.push_async_callback(_abandon, file)
            start = b""
            async for piece in body:  # not under `_disk`: the network raises OSError too
                if len(start) < SAMPLE:
                    start += piece[:SAMPLE]
                    if is_page_in_place_of(name, start):
                        raise Failure(PAGE_FOR_A_FILE, str(name))
                digest.update(piece)
                size += len(piece)
                buffer += piece
                if len(buffer) >= _WRITE_SIZE:
                    with self._disk():
                        await file.write(buffer)
                    buffer = bytearray()
            with self._disk():
                await file.write(buffer)
                await file.close()
                path = await asyncio.to_thread(self._put_in_place, part, name, url)
        return SavedFile(path, size, digest.hexdigest())

    async def save_page(self, save_to: str, url: str, body: bytes) -> SavedFile:
        async def whole() -> AsyncIterator[bytes]:
            yield body

        return await self.save(self.name(save_to, url), url, whole())

    def find(self, name: PurePosixPath, url: str) -> SavedFile | None:
        """This URL's file, if an earlier request has saved it. Blocks."""
        for candidate in _candidates(name, url):
            with contextlib.suppress(OSError):
                if self._record(candidate).read_text() == _source(url):
                    with (path := self._folder / candidate).open("rb") as file:
                        if is_page_in_place_of(name, file.read(SAMPLE)):
                            return None
                        file.seek(0)
                        digest = hashlib.file_digest(file, "sha256")
                        return SavedFile(path, file.tell(), digest.hexdigest())
        return None

    def relative(self, file: SavedFile) -> str:
        return str(file.path.relative_to(self._folder))

    @contextlib.contextmanager
    def _disk(self) -> Iterator[None]:
        """A bad name costs one request. A bad disk would cost them all, so it stops the crawl."""
        try:
            yield
        except OSError as error:
            if error.errno in _NAME_AT_FAULT and self._sources.is_dir():
                raise Failure("no file can have that name", str(error)[:300]) from None
            raise CannotContinue(f"Cannot write in {self._folder}: {error.strerror}.") from error

    def _prepare(self) -> None:
        self._sources.mkdir(parents=True, exist_ok=True)
        if not self._swept:
            self._swept = True
            for part in self._sources.glob("*.part"):  # left by a crash
                with contextlib.suppress(FileNotFoundError):  # or in use, and just finished
                    if part.stat().st_mtime < time.time() - 3600:
                        part.unlink()

    def _put_in_place(self, part: Path, name: PurePosixPath, url: str) -> Path:
        free = next((each for each in _candidates(name, url) if self._claim(each, url)), None)
        if free is None:
            raise FileExistsError(errno.EEXIST, "taken", str(name))
        path = self._folder / free
        durable.make_folder(path.parent)
        durable.sync(part)
        part.replace(path)
        durable.sync(path.parent)
        return path

    def _claim(self, name: PurePosixPath, url: str) -> bool:
        record = self._record(name)
        if not record.exists() and os.path.lexists(self._folder / name):
            return False  # the user's own file
        try:
            with record.open("x") as file:
                file.write(_source(url))
        except FileExistsError:
            return record.read_text() == _source(url)
        return True

    def _record(self, name: PurePosixPath) -> Path:
        return self._sources / _digest(str(name).casefold())  # some file systems ignore case


async def _abandon(file: AsyncBufferedIOBase) -> None:
    with contextlib.suppress(OSError):  # on a full disk, closing fails as writing did
        await file.close()


def _candidates(name: PurePosixPath, url: str) -> tuple[PurePosixPath, PurePosixPath]:
    return name, name.with_stem(f"{name.stem}-{_source(url)[:12]}")


def _tidy(part: str) -> str:
    part = re.sub(r"^\.", "_", "".join(c if c.isprintable() else "_" for c in part))
    if len(part.encode()) <= _LONGEST_NAME:
        return part
    suffix = PurePosixPath(part).suffix[:10]
    return part.encode()[: _LONGEST_NAME - 40].decode(errors="ignore") + suffix


def _source(url: str) -> str:
    return _digest(urls.canonical(url))


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()
