"""A file that grows with the crawl: what its checkpoint describes, then the log's next items.

A checkpoint is saved after the bytes that it describes are on disk, and before any that follow them
are written. After a crash, what follows is cut off and written again, once it has proved to be
ours.
"""

import os
import zlib
from asyncio import to_thread
from contextlib import suppress
from typing import NamedTuple

import aiofiles

from crawler import durable
from crawler.outputs import disk, jsonlines
from crawler.outputs.base import FileOutput, Stream, Unwritten

BYTES_BETWEEN_CHECKPOINTS = 8 << 20


class Checkpoint(NamedTuple):
    position: int  # The last item in the file.
    start: int  # The job's own bytes are those from `start` to `end`.
    end: int
    crc: int = 0
    headroom: int = 0  # Bytes that may follow before the next checkpoint. Zero after a clean stop.

    def after(self, items: int, data: bytes) -> Checkpoint:
        crc, size = zlib.crc32(data, self.crc), len(data)
        return Checkpoint(
            self.position + items, self.start, self.end + size, crc, self.headroom - size
        )


class StreamingOutput(FileOutput, Stream):
    _checkpoint: Checkpoint | None = None  # Where the file stands; None until the job writes to it.
    _modified = 0

    async def open(self) -> None:
        saved = await self.load_checkpoint()
        if saved:
            await self._recover(Checkpoint(*saved))
        elif not self.target.replace:
            await to_thread(self._missing_newline)

    async def advance(self) -> bool:
        items = await self.log.items_after(self.position)
        if not items:
            return False
        if await self._keep_hold():
            await self._append(items)
        return True

    async def close(self, finished: bool) -> list[Unwritten]:
        await self._keep_hold()
        while await self.advance():
            pass
        if self._checkpoint:
            await self._save(self._checkpoint._replace(headroom=0))
        elif finished and not self.path.exists():
            await to_thread(self._create_empty)
        return []

    async def _append(self, items: list[str]) -> None:
        data = await to_thread(jsonlines.encode, items, self.gzipped)
        checkpoint = self._checkpoint or await to_thread(self._begin)
        if len(data) > checkpoint.headroom:
            checkpoint = checkpoint._replace(headroom=max(len(data), BYTES_BETWEEN_CHECKPOINTS))
            await self._save(checkpoint)
        try:
            async with aiofiles.open(self.path, "ab", opener=_only_if_there) as file:
                await file.write(data)
        except FileNotFoundError:
            return  # It was moved this instant, which the next step notices.
        except OSError:
            with suppress(OSError):  # Leave no half line on a full disk.
                await to_thread(os.truncate, self.path, checkpoint.end)
            raise
        self._stand_at(checkpoint.after(len(items), data))
        _, self._modified = await to_thread(disk.stamp, self.path)

    async def _save(self, checkpoint: Checkpoint) -> None:
        await to_thread(durable.sync, self.path, self.path.parent)
        await self.save_checkpoint(list(checkpoint))
        self._stand_at(checkpoint)

    def _stand_at(self, checkpoint: Checkpoint | None) -> None:
        self._checkpoint = checkpoint
        self.position = checkpoint.position if checkpoint else 0

    async def _keep_hold(self) -> bool:
        """Whether the file is as we left it. If not, it is taken up again as after a crash."""
        if not self._checkpoint:
            return True
        if await to_thread(disk.stamp, self.path) == (self._checkpoint.end, self._modified):
            return True
        await self.open()
        return False

    async def _recover(self, checkpoint: Checkpoint) -> None:
        size = await to_thread(disk.size_of, self.path)
        if not size:
            self.note_missing()
            self._stand_at(None)
            return
        crc = await to_thread(disk.checksum, self.path, checkpoint.start, checkpoint.end)
        if size < checkpoint.end or crc != checkpoint.crc:
            raise self.edited()
        if size > checkpoint.end and not checkpoint.headroom:
            # The job had stopped cleanly, so these lines are another's. Ours go after them.
            checkpoint = await to_thread(self._start_at_end, checkpoint.position)
        elif size > checkpoint.end:
            is_too_long = size > checkpoint.end + checkpoint.headroom
            if is_too_long or not await self._tail_is_ours(checkpoint):
                raise self.edited()
            await to_thread(os.truncate, self.path, checkpoint.end)
            await to_thread(durable.sync, self.path)
        _, self._modified = await to_thread(disk.stamp, self.path)
        self._stand_at(checkpoint)

    async def _tail_is_ours(self, checkpoint: Checkpoint) -> bool:
        async with aiofiles.open(self.path, "rb") as file:
            await file.seek(checkpoint.end)
            tail = await file.read()
        try:
            text = await to_thread(jsonlines.decode_torn, tail, self.gzipped)
        except ValueError:
            return False
        position, checked = checkpoint.position, 0
        while checked < len(text) and (items := await self.log.items_after(position)):
            ours = jsonlines.encode(items)
            found = text[checked : checked + len(ours)]
            if not ours.startswith(found) and not _differs_only_by_holes(found, ours):
                return False
            position += len(items)
            checked += len(ours)
        return checked >= len(text)

    def _begin(self) -> Checkpoint:
        durable.make_folder(self.path.parent)
        if self.target.replace:
            self.path.write_bytes(b"")
        return self._start_at_end(0)

    def _start_at_end(self, position: int) -> Checkpoint:
        newline = self._missing_newline()
        with self.path.open("ab") as file:
            file.write(newline)
            return Checkpoint(position, start=file.tell(), end=file.tell())

    def _missing_newline(self) -> bytes:
        try:
            return jsonlines.missing_newline(self.path, self.gzipped)
        except ValueError as error:
            raise self.cannot_add(error) from error

    def _create_empty(self) -> None:
        durable.make_folder(self.path.parent)
        self.path.write_bytes(jsonlines.encode([], self.gzipped))
        durable.sync(self.path, self.path.parent)


def _only_if_there(path: str, flags: int) -> int:
    return os.open(path, flags & ~os.O_CREAT)


def _differs_only_by_holes(found: bytes, ours: bytes) -> bool:
    """Blocks reach the disk in any order, and after a power cut the missing ones are zeros."""
    return all(byte in (0, expected) for byte, expected in zip(found, ours, strict=False))
