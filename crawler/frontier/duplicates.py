"""The duplicate filter. It remembers recent keys; for any other, the store's index decides."""

import asyncio
from collections.abc import Callable, Iterable
from functools import lru_cache

from crawler.frontier.buffer import WriteBuffer
from crawler.frontier.entry import Attempt, Reschedule
from crawler.store.batch import RedirectTarget
from crawler.store.serializer import key_of

RECENT_KEYS = 30_000
_WAITS = (0.02, 0.1, 0.2, 0.5, 1, 2)  # for another request that was redirected to the same page


class DuplicateFilter:
    def __init__(self, buffer: WriteBuffer) -> None:
        self._buffer = buffer
        # Each recent key has a list, which is empty until the key is added. Every link on every
        # page is looked up, from any thread, and lru_cache does that without running any Python.
        self.sightings: Callable[[str], list[bool]] = lru_cache(RECENT_KEYS)(lambda key: [])

    def add(self, keys: Iterable[str]) -> None:
        for key in keys:
            self.sightings(key)[:] = [True]

    async def has_target(self, attempt: Attempt) -> bool:
        """Whether another request has the page where this one's redirects have ended."""
        entry, request = attempt.entry, attempt.request
        if not entry.began_as_get or request.dont_filter or request.save_to:
            return False
        target = RedirectTarget(entry.id, key_of(request), entry.url, entry.serialized)
        for wait in _WAITS:
            self._buffer.batch.redirect_targets.append(target)
            if (verdict := (await self._buffer.commit()).duplicates[entry.id]) is not None:
                return verdict
            await asyncio.sleep(wait)
        raise Reschedule(_WAITS[-1])  # the other request may need the memory that this one holds
