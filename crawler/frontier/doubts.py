"""What the engine asks of the store, and tells it, about pages that may be the wrong ones."""

import asyncio
from collections.abc import Collection
from functools import partial

from crawler.frontier.buffer import WriteBuffer
from crawler.frontier.entry import QueueEntry, Reschedule
from crawler.store import queries
from crawler.store.batch import MissingSample, RedirectTarget
from crawler.store.store import Store
from crawler.targets.verdict import Verdict
from crawler.threads import ThreadPool

_WAITS = (0.02, 0.1, 0.2, 0.5, 1, 2)  # seconds between asking the store and asking again


class Doubts:
    def __init__(self, buffer: WriteBuffer, store: Store, store_thread: ThreadPool) -> None:
        self._buffer, self._store, self._thread = buffer, store, store_thread
        self._has_many_starts = False

    async def judge(self, target: RedirectTarget) -> Verdict:
        """The store's verdict on the page where a request's redirects have ended."""
        for wait in _WAITS:
            self._buffer.batch.redirect_targets.append(target)
            if verdict := (await self._buffer.commit()).verdicts[target]:
                return verdict
            await asyncio.sleep(wait)
        raise Reschedule(_WAITS[-1])  # the other request may need the memory that this one holds

    async def is_lone_start(self, entry: QueueEntry) -> bool:
        """Whether start() gives no other request. One that is slow to end counts as giving more."""
        is_lone = partial(queries.is_lone_start, self._store, entry.id)
        for wait in () if self._has_many_starts else _WAITS:
            if (answer := await self._thread.run(is_lone)) is not None:
                self._has_many_starts = not answer
                return answer
            await asyncio.sleep(wait)
        return False

    async def restarts_of(self, requests: Collection[int]) -> dict[int, int]:
        """How often each of these requests began anew. Those still open are left out."""
        return await self._thread.run(partial(queries.restarts_of, self._store, requests))

    # Each of these queues requests that have ended again, with the next commit.

    def declare_gate(self, name: str) -> None:
        self._buffer.batch.gates.append(name)

    def retry_missing(self, doubt: str) -> None:
        self._buffer.batch.not_missing.add(doubt)

    def sample_missing(self, sample: MissingSample) -> None:
        self._buffer.batch.samples.append(sample)
