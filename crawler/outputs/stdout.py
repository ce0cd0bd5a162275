"""JSON Lines on standard output. It cannot be read back, so a crash may repeat items."""

import asyncio
import math
import os
import select
import sys
import time
from contextlib import closing
from functools import partial

from crawler.errors import CannotContinue
from crawler.outputs import jsonlines
from crawler.outputs.base import Stream, Unwritten
from crawler.threads import ThreadPool

CHECKPOINT = "standard output"
SECONDS_BETWEEN_CHECKPOINTS = 1.0


class Stdout(Stream):
    patience = math.inf  # seconds that are left of waiting for the reader

    async def open(self) -> None:
        self.position = await self.log.load_checkpoint(CHECKPOINT) or 0
        self._saved_at = time.monotonic()

    async def advance(self) -> bool:
        items = await self.log.items_after(self.position)
        if not items:
            return False
        await self._write(jsonlines.encode(items))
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

    async def _write(self, data: bytes) -> None:
        """Write from a thread that can be left behind, which aiofiles' cannot."""
        if self.patience > 0:
            with closing(ThreadPool(1, "stdout")) as thread:
                writing = thread.run(partial(_write_all, data))
                while self.patience > 0:
                    began = time.monotonic()
                    await asyncio.wait([writing], timeout=0.1)
                    self.patience -= time.monotonic() - began
                    if writing.done():
                        return writing.result()
                writing.cancel()
        raise CannotContinue(
            "The program that reads standard output is not keeping up. "
            "The items are kept in the job."
        )

    async def _save(self) -> None:
        await self.log.save_checkpoint(CHECKPOINT, self.position)
        self._saved_at = time.monotonic()


def _write_all(data: bytes) -> None:
    # Unbuffered, or Python would try a closed pipe again as it exits, and complain.
    rest, descriptor = memoryview(data), sys.stdout.fileno()
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:  # a full pipe, which some other program has made non-blocking
            select.select([], [descriptor], [])
