"""Gathers the next write batch, so that many pages go to the store in one transaction."""

import asyncio
from collections.abc import Callable, Collection

from crawler.frontier.entry import QueueEntry
from crawler.store.batch import CommitResult, ItemRow, NewRequest, Pages, RequestUpdate, WriteBatch
from crawler.store.shared_state import Shared
from crawler.store.states import RequestState

MOST_ROWS = 10_000
MOST_BYTES = 8_000_000


class WriteBuffer:
    """`is_wanted` says whether the scheduler is short of a request of some domain and priority."""

    def __init__(self, is_wanted: Callable[[str, int], bool]) -> None:
        self.batch = WriteBatch()
        self.urgent = asyncio.Event()  # set when a commit should not wait for its time
        self._is_wanted = is_wanted
        self._waiters: list[asyncio.Future[CommitResult]] = []
        self._bytes = 0  # of the batch, but for its pages

    def fullness(self, other_rows: int = 0, other_bytes: int = 0) -> float:
        """The batch's size as a share of its bound, with what else is on its way there."""
        batch = self.batch
        rows = (
            len(batch.added) + len(batch.links) + len(batch.spills) + batch.pages.rows + other_rows
        )
        size = self._bytes + batch.pages.size + other_bytes
        return max(rows / MOST_ROWS, size / MOST_BYTES)

    def add_requests(self, rows: Collection[NewRequest]) -> None:
        self.batch.added += rows
        for row in rows:
            self._bytes += len(row.url) + len(row.serialized or row.detail or "")
            if row.domain is not None and not row.cause:
                self._add_work(row.domain, row.priority)

    def add_links(self, source: int, keys: Collection[str]) -> None:
        self.batch.links += [(source, key) for key in keys]

    def add_pages(self, pages: Pages) -> None:
        self.batch.pages.extend(pages)
        if pages.closing:
            self.urgent.set()

    def add_spills(self, items: list[ItemRow]) -> None:
        self.batch.spills += items
        self._bytes += sum(len(item.data) for item in items)

    def void_spills(self, request: int) -> None:
        """Take back the items and the rejects that a running callback has spilled."""
        self.batch.spills = [spill for spill in self.batch.spills if spill.request != request]
        pages = self.batch.pages
        pages.rejects = [reject for reject in pages.rejects if reject.request != request]
        self.batch.void_spills.append(request)

    def update(self, entry: QueueEntry, state: RequestState, domain: str) -> None:
        """Store an open request's state, its domain and its retry state."""
        self.batch.updated[entry.id] = RequestUpdate(entry.id, state, domain, entry.retry_state())
        if state is RequestState.QUEUED:
            self._add_work(domain, entry.priority)

    def commit(self) -> asyncio.Future[CommitResult]:
        """Ask for a commit now. The future is done once the batch so far is durable."""
        self._waiters.append(asyncio.get_running_loop().create_future())
        self.urgent.set()
        return self._waiters[-1]

    def take(self) -> tuple[WriteBatch, list[asyncio.Future[CommitResult]]]:
        """Start a new batch. Returns the old one, and the futures that wait for it."""
        taken = self.batch, self._waiters
        self.batch, self._waiters, self._bytes = WriteBatch(), [], 0
        self.urgent.clear()
        return taken

    def postpone_pages(self, taken: WriteBatch) -> None:
        """Move a taken batch's pages to the next one, with the state that reflects them."""
        taken.pages.extend(self.batch.pages)
        self.batch.pages, taken.pages = taken.pages, Pages()
        key = Shared.SPIDER_STATE, ""
        if key in taken.shared:
            self.batch.shared.setdefault(key, taken.shared.pop(key))

    def _add_work(self, domain: str, priority: int) -> None:
        work = self.batch.work
        if domain not in work or priority > work[domain]:
            work[domain] = priority
            if self._is_wanted(domain, priority):
                self.urgent.set()
