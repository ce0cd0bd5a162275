"""JSON Lines on standard output. It cannot be read back, so a crash may repeat items."""

import asyncio
import sys
import time

import aiofiles

from crawler.outputs import jsonlines
from crawler.outputs.base import Stream, Unwritten

CHECKPOINT = "standard output"
SECONDS_BETWEEN_CHECKPOINTS = 1.0


class Stdout(Stream):
    async def open(self) -> None:
        self.position = await self.log.load_checkpoint(CHECKPOINT) or 0
        self._saved_at = time.monotonic()

    async def advance(self) -> bool:
        items = await self.log.items_after(self.position)
        if not items:
            return False
        await _write(jsonlines.encode(items))
        self.position += len(items)
        if time.monotonic() - self._saved_at > SECONDS_BETWEEN_CHECKPOINTS:
            await self._save()
        return True

    async def close(self, finished: bool) -> list[Unwritten]:
        try:
            while await self.advance():
                pass
        finally:
            await self._save()
        return []

    async def _save(self) -> None:
        await self.log.save_checkpoint(CHECKPOINT, self.position)
        self._saved_at = time.monotonic()


async def _write(data: bytes) -> None:
    # Unbuffered, or Python would try a closed pipe again as it exits, and complain.
    async with aiofiles.open(sys.stdout.fileno(), "wb", buffering=0, closefd=False) as stdout:
        rest = memoryview(data)
        while rest:
            if written := await stdout.write(rest):
                rest = rest[written:]
            else:  # A full pipe, which some other program has made non-blocking.
                await asyncio.sleep(0.01)
