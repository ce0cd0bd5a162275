"""A budget for the memory that pages hold. Beyond it only the oldest holder may grow."""

import asyncio
import math
from collections.abc import Callable, Hashable

MOST_BYTES = 32_000_000


class MemoryBudget:
    """`holders_wait` says whether any holder may be waiting for a request of its own."""

    def __init__(
        self,
        most_holders: float = math.inf,
        on_release: Callable[[], None] = lambda: None,
        holders_wait: Callable[[], bool] = lambda: False,
    ) -> None:
        self._most_holders = most_holders
        self._on_release, self._holders_wait = on_release, holders_wait
        self._held: dict[Hashable, int] = {}  # the oldest first
        self._bytes = 0
        self._waiting: dict[Hashable, asyncio.Event] = {}
        self._exempt: Hashable = None

    @property
    def is_full(self) -> bool:
        return len(self._held) >= self._most_holders or self._bytes >= MOST_BYTES

    def reserve(self, holder: Hashable, size: int) -> bool:
        """Count more bytes for a holder. If this returns False, `wait` before adding more."""
        self._held[holder] = self._held.get(holder, 0) + size
        self._bytes += size
        return self._may_grow(holder)

    async def wait(self, holder: Hashable) -> None:
        """Wait until this holder may grow.

        The oldest holder may be awaiting a request that needs this one's slot. So after a second
        with no release, the first of those that wait is let through.
        """
        released = self._waiting[holder] = asyncio.Event()
        try:
            while not self._may_grow(holder):
                released.clear()
                try:
                    await asyncio.wait_for(released.wait(), 1)
                except TimeoutError:
                    if self._holders_wait() and holder is next(iter(self._waiting)):
                        self._exempt = holder
        finally:
            del self._waiting[holder]

    def release(self, holder: Hashable) -> None:
        if holder in self._held:
            self._bytes -= self._held.pop(holder)
            for released in self._waiting.values():
                released.set()
            self._on_release()

    def _may_grow(self, holder: Hashable) -> bool:
        return self._bytes < MOST_BYTES or holder in (next(iter(self._held)), self._exempt)
