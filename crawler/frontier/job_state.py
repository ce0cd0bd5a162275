"""What the parts of a crawl keep with the job besides requests: counts, hosts, the login."""

import asyncio
from collections.abc import Callable
from functools import partial

from crawler.frontier.buffer import WriteBuffer
from crawler.http import urls
from crawler.settings import Settings
from crawler.store import queries
from crawler.store.shared_state import Shared
from crawler.store.worker import Claim, Worker
from crawler.threads import ThreadPool


class JobState:
    """Each change goes to the store with the next commit."""

    def __init__(
        self, settings: Settings, worker: Worker, store_thread: ThreadPool, buffer: WriteBuffer
    ) -> None:
        self.is_shared = worker.shared  # whether the job may have other workers
        self._settings, self._worker = settings, worker
        self._thread, self._buffer = store_thread, buffer

    async def get(self, kind: Shared, name: str) -> str | None:
        """A value as it was last committed."""
        return await self._thread.run(partial(self._worker.store.shared, kind, name))

    def put(self, kind: Shared, name: str, value: str) -> None:
        self._buffer.batch.shared[kind, name] = value

    def tally(self, name: str) -> None:
        """Count one more of something, for the report."""
        self._buffer.batch.counts["tally", name] += 1

    def name_host(self, url: str) -> None:
        """Record that the user has named this URL's host, and perhaps chosen plain http for it."""
        host = urls.host(url)
        self.put(Shared.NAMED_HOST, host, "1")
        if url.startswith("http:"):
            self.put(Shared.PLAIN_HTTP, self._settings.domain_of(host), "1")

    async def claim(self, kind: Shared, name: str, serves: Callable[[Claim], bool]) -> Claim | None:
        """Wait for something that one worker makes for all. None: make it, and `put` it."""
        claim = partial(self._worker.claim, kind, name, serves)
        while self.is_shared and (found := await self._thread.run(claim)):
            if serves(found):
                return found
            await asyncio.sleep(0.1)
        return None

    async def has_started(self) -> bool:
        """Whether start() has ended. All that it has shared has then come."""
        has_started = await self._thread.run(partial(queries.has_started, self._worker.store))
        await self.commit()
        return has_started

    async def commit(self) -> None:
        """Wait until the changes so far are durable, and other workers' have come."""
        await self._buffer.commit()
