"""What has happened since the last commit. Many pages go to the store in one transaction."""

import asyncio
from collections.abc import Callable, Collection

from crawler.http import urls
from crawler.store.batch import (
    CommitResult,
    ItemRow,
    NewRequest,
    Pages,
    RedirectTarget,
    RequestUpdate,
    WriteBatch,
)
from crawler.store.shared_state import Shared
from crawler.store.states import RequestState

MOST_ROWS = 10_000
MOST_BYTES = 8_000_000
_RECENT_KEYS = 50_000


class Seen:
    """Keys that are known to be in the store, so that a repeated link costs one look-up.

    Two generations make it bounded. Only the event loop adds; any thread may look.
    """

    def __init__(self) -> None:
        self.recent: set[str] = set()
        self.older: set[str] = set()

    def add(self, keys: Collection[str]) -> None:
        if len(self.recent) > _RECENT_KEYS:
            self.older, self.recent = self.recent, set()
        self.recent.update(keys)


class Ledger:
    def __init__(self, is_awaited_work: Callable[[str, int], bool]) -> None:
        self.changes = WriteBatch()
        self.seen = Seen()
        self.urgent = asyncio.Event()  # set when a commit should not wait for its time
        self.held: Pages | None = None  # pages that wait for the spider's state to be copied
        self._is_awaited_work = is_awaited_work
        self._committed: list[asyncio.Future[CommitResult]] = []
        self._bytes = self._held_bytes = 0

    @property
    def is_full(self) -> bool:
        rows = len(self.changes.added) + len(self.changes.pages.items) + len(self.changes.spills)
        rows += len(self.held.finished) + len(self.held.items) if self.held else 0
        return rows > MOST_ROWS or self._bytes + self._held_bytes > MOST_BYTES

    @property
    def pages(self) -> Pages:
        """Where finished pages go."""
        return self.held or self.changes.pages

    def add_found(self, found: dict[str, NewRequest]) -> None:
        self.seen.add(found)
        self.changes.added += found.values()
        for row in found.values():
            self._bytes += len(row.serialized or "")
            if row.domain is not None and not row.cause:
                self._add_work(row.domain, row.priority)

    def add_items(self, items: list[ItemRow], *, spill: bool = False) -> None:
        size = sum(len(item[2]) for item in items)
        if self.held and not spill:
            self._held_bytes += size
        else:
            self._bytes += size
        (self.changes.spills if spill else self.pages.items).extend(items)

    def move(self, moved: RequestUpdate, priority: int) -> None:
        self.changes.updated[moved.id] = moved
        if moved.state == RequestState.QUEUED:
            self._add_work(moved.domain, priority)

    def void_spills(self, request: int) -> None:
        self.changes.spills = [spill for spill in self.changes.spills if spill[0] != request]
        self.changes.void_spills.append(request)

    def note(self, kind: Shared, name: str, value: str | None) -> None:
        self.changes.shared[kind, name] = value

    def name_host(self, url: str, domain: str) -> None:
        """The user has named this host, and perhaps chosen plain http for it."""
        self.note(Shared.NAMED_HOST, urls.host(url), "1")
        if url.startswith("http:"):
            self.note(Shared.PLAIN_HTTP, domain, "1")

    def tally(self, name: str, n: int = 1) -> None:
        self.changes.counts["tally", name] += n

    def hold_pages(self) -> None:
        self.held = self.held or Pages()

    def release_pages(self, state: str) -> None:
        """Let the held pages commit, together with the state that reflects them."""
        self.changes.pages.extend(self.held or Pages())
        self.note(Shared.SPIDER_STATE, "", state)
        self.held, self._bytes, self._held_bytes = Pages(), self._bytes + self._held_bytes, 0
        self.urgent.set()

    async def is_duplicate(self, landing: RedirectTarget) -> bool | None:
        self.changes.redirect_targets.append(landing)
        return (await self.commit()).duplicates[landing.id]

    async def keep_pace(self) -> None:
        """For code that yields without end: wait while the store is behind."""
        rows = len(self.changes.added) + len(self.changes.spills) + len(self.changes.pages.items)
        await (
            self.commit()
            if rows * 2 > MOST_ROWS or self._bytes * 2 > MOST_BYTES
            else asyncio.sleep(0)
        )

    def commit(self) -> asyncio.Future[CommitResult]:
        """Done once everything so far, but for held pages, is durable."""
        self._committed.append(asyncio.get_running_loop().create_future())
        self.urgent.set()
        return self._committed[-1]

    def take(self) -> tuple[WriteBatch, list[asyncio.Future[CommitResult]]]:
        taken = self.changes, self._committed
        self.changes, self._committed, self._bytes = WriteBatch(), [], 0
        self.urgent.clear()
        return taken

    def _add_work(self, domain: str, priority: int) -> None:
        work = self.changes.work
        if domain not in work or priority > work[domain]:
            work[domain] = priority
            if self._is_awaited_work(domain, priority):
                self.urgent.set()
