"""Memory for pages between their first byte and their commit. When it is full, downloads wait."""

import asyncio
import math
from collections.abc import Callable, Hashable

MOST_BYTES = 32_000_000


class Room:
    def __init__(self, pages: float = math.inf, wake: Callable[[], None] = lambda: None) -> None:
        self.awaited = 0  # requests that callbacks are waiting for
        self._pages, self._wake = pages, wake
        self._held: dict[Hashable, int] = {}  # oldest first
        self._bytes = 0
        self._waiting: dict[Hashable, asyncio.Event] = {}
        self._favoured: Hashable = None

    @property
    def is_full(self) -> bool:
        return len(self._held) >= self._pages or self._bytes >= MOST_BYTES

    def take(self, holder: Hashable, size: int) -> bool:
        """Count the bytes in. If this returns False, `wait` before adding more."""
        self._held[holder] = self._held.get(holder, 0) + size
        self._bytes += size
        return self._may_grow(holder)

    async def wait(self, holder: Hashable) -> None:
        freed = self._waiting[holder] = asyncio.Event()
        try:
            while not self._may_grow(holder):
                freed.clear()
                try:
                    await asyncio.wait_for(freed.wait(), 1)
                except TimeoutError:
                    # The oldest page may be awaiting a request that needs this one's slot.
                    if self.awaited and holder is next(iter(self._waiting)):
                        self._favoured = holder
        finally:
            del self._waiting[holder]

    def free(self, holder: Hashable) -> None:
        if holder in self._held:
            self._bytes -= self._held.pop(holder)
            for freed in self._waiting.values():
                freed.set()
            self._wake()

    def _may_grow(self, holder: Hashable) -> bool:
        return self._bytes < MOST_BYTES or holder in (next(iter(self._held)), self._favoured)
