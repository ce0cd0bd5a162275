"""Fills the scheduler's queues from the store, and hands back what it should not keep."""

import asyncio
import time

from crawler.frontier.buffer import WriteBuffer
from crawler.frontier.domain import Domain
from crawler.frontier.entry import QueueEntry
from crawler.frontier.scheduler import Scheduler
from crawler.store.batch import START, CommitResult, Lease, WriteBatch
from crawler.store.shared_state import Shared
from crawler.store.states import RequestState


class QueueSync:
    def __init__(self, scheduler: Scheduler, buffer: WriteBuffer) -> None:
        self._scheduler, self._buffer = scheduler, buffer
        self._start_is_queued = False
        self._start_waiter: asyncio.Future[QueueEntry] | None = None

    def notice(self, domain: str, priority: int, now: float) -> None:
        """Record that the store has work for this domain."""
        if domain == START:
            self._start_is_queued = True
        else:
            self._scheduler.notice(domain, priority, now)

    def next_start(self) -> asyncio.Future[QueueEntry]:
        """Lease the row that stands for start(), whenever it is queued."""
        self._start_waiter = asyncio.get_running_loop().create_future()
        return self._start_waiter

    def prepare(self, batch: WriteBatch, now: float, full: bool) -> None:
        for domain, priority in batch.work.items():
            self.notice(domain, priority, now)
        batch.wants = self._scheduler.wants(now)
        if self._start_is_queued and self._start_waiter and not self._start_waiter.done():
            batch.wants[START], self._start_is_queued = 1, False

    def apply(self, result: CommitResult, now: float) -> None:
        for name, lease in result.leased.items():
            if name != START:
                self._fill(self._scheduler.domain(name), lease, now)
            elif lease.rows and self._start_waiter and not self._start_waiter.done():
                self._start_waiter.set_result(QueueEntry.from_row(lease.rows[0]))
        for kind, name, value in result.shared:
            if kind == Shared.WORK:
                self.notice(name, int(value), now)

    def return_surplus(self, domain: Domain, now: float) -> None:
        for entry in self._scheduler.take_surplus(domain, now):
            self._buffer.update(entry, RequestState.QUEUED, domain.name)

    def _fill(self, domain: Domain, lease: Lease, now: float) -> None:
        wall_offset = time.time() - now
        entries = [QueueEntry.from_row(row) for row in lease.rows]
        for entry in entries:
            if (name := self._scheduler.domain_of(entry.host)) == domain.name:
                self._scheduler.add_leased(domain, entry, now, entry.not_before - wall_offset - now)
            else:  # the settings have changed since it was queued
                self._buffer.update(entry, RequestState.QUEUED, name)
        self._scheduler.fill(domain, entries, lease.more, now)
        self.return_surplus(domain, now)
