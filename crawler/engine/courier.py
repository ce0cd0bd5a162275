"""Carries the ledger to the store and brings back requests, one transaction at a time."""

import asyncio
import contextlib
import json
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

from crawler.reporting.progress import DomainRow
from crawler.scheduler import Domain, Scheduler, Ticket
from crawler.spiders.base import Spider
from crawler.store.batch import START, CommitResult, RequestUpdate, Totals, WriteBatch
from crawler.store.ledger import Ledger
from crawler.store.shared_state import Shared
from crawler.store.states import RequestState
from crawler.store.worker import Worker
from crawler.threads import Pool

INTERVAL = 0.1  # the most finished work that a crash can cost
_QUICK_INTERVAL = 0.01  # for a worker that has just run out: more work, or the end, is near
_SLOW_INTERVAL = 0.5  # for what may be a little out of date: learnt limits, stats, the live view
_BUSIEST = 12
_LONGEST_NAME = 2000  # of a cookie with its path; PostgreSQL cannot index much more


@dataclass
class Courier:
    worker: Worker
    thread: Pool
    ledger: Ledger
    scheduler: Scheduler
    spider: Spider
    shared: bool
    on_start: Callable[[Ticket], object] | None  # None where another process runs start()
    wake: Callable[[], None]

    totals: Totals = field(default_factory=Totals)
    is_over: bool = False
    others: list[DomainRow] = field(default_factory=list)  # as the other workers see them
    _start_is_queued: bool = False
    _finishing: bool = False
    _under_way: bool = False
    _slow_at: float = -math.inf
    _sharing: set[str] = field(default_factory=set)

    async def run(self) -> None:
        for name, priority in (await self.thread.run(self.worker.join)).items():
            self._notice(name, priority)
        if self.shared:  # others may have logged in since this process read the cookies
            for name, cookie in await self.thread.run(
                partial(self.worker.store.all_shared, Shared.COOKIE)
            ):
                self.spider.cookies.restore(name, cookie)
        with self._pulse() if self.shared else contextlib.nullcontext():
            await self._carry()
        await self.thread.run(self.worker.leave)

    def finish(self) -> None:
        self._finishing = True
        self.ledger.urgent.set()

    def nudge(self, idle: bool) -> None:
        if self._under_way:
            return  # the answer may bring what is short, and wakes the engine to ask again
        if self.scheduler.short or (idle and self.ledger.changes.pages.finished):
            self.ledger.urgent.set()

    def domain_rows(self) -> list[DomainRow]:
        now = time.monotonic()
        return [
            DomainRow(
                d.name, d.limiter.open, d.limiter.limit, d.limiter.latency, d.errors, d.held_by(now)
            )
            for d in self.scheduler.busiest(_BUSIEST)
        ]

    async def _carry(self) -> None:
        idle_interval = _QUICK_INTERVAL
        while not self._finishing:
            began = time.monotonic()
            await self._exchange()
            if self.scheduler.open:  # with requests under way, let the next batch grow a little
                await asyncio.sleep(min(2 * (time.monotonic() - began), INTERVAL / 4))
            busy = self.scheduler.tickets
            due = began + (INTERVAL if busy else idle_interval)
            idle_interval = _QUICK_INTERVAL if busy else min(1.5 * idle_interval, INTERVAL)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(max(0, due - time.monotonic())):
                    await self.ledger.urgent.wait()
        self._slow_at = -math.inf
        await self._exchange()

    @contextlib.contextmanager
    def _pulse(self) -> Iterator[None]:
        """Keep the lease from a thread. Otherwise a callback that blocks the event loop for longer
        would lose its page to the next worker, and that one likewise, for ever."""
        done = threading.Event()

        def beat() -> None:
            while not done.wait(self.worker.lease / 4):
                self.thread.run(self.worker.keep_lease)

        threading.Thread(target=beat, name="crawler-pulse", daemon=True).start()
        try:
            yield
        finally:
            done.set()

    async def _exchange(self) -> None:
        changes, waiting = self.ledger.take()
        self._complete(changes, time.monotonic())
        self._under_way = True
        answer = self.thread.run(partial(self.worker.commit, changes))
        if self.shared and not (await asyncio.wait([answer], timeout=self.worker.lease / 2))[0]:
            for domain in self.scheduler.domains.values():  # our shares may soon be another's
                domain.set_share(0)
        news = await answer
        self._under_way = False
        self._apply(news, changes, time.monotonic())
        for future in waiting:
            if not future.done():
                future.set_result(news)
        self.wake()

    def _complete(self, changes: WriteBatch, now: float) -> None:
        """Add what the scheduler needs from the store, and what the store should keep of it."""
        scheduler = self.scheduler
        for name, priority in changes.work.items():
            self._notice(name, priority)
        if not self._finishing:
            changes.wants = scheduler.wants(now)
            if self._start_is_queued and self.on_start:
                changes.wants[START], self._start_is_queued = 1, False
        for name, cookie in self.spider.cookies.take_changes().items():
            if len(name) <= _LONGEST_NAME:
                changes.shared[Shared.COOKIE, name] = cookie
        slow_turn = now >= self._slow_at
        if slow_turn:
            self._slow_at = now + _SLOW_INTERVAL
            self._add_stats(changes)
            changes.shared[Shared.JOB, "touched"] = str(time.time())
            changes.status = json.dumps(self.domain_rows()) if self.shared else None
        self._add_domain_notes(changes, now, slow_turn)
        if self.shared:
            self._add_asks(changes)

    def _add_stats(self, changes: WriteBatch) -> None:
        stats = Counter({k: v for k, v in dict(self.spider.stats).items() if isinstance(v, int)})
        for name, value in stats.items():
            changes.counts["stat", str(name)[:200]] += value - self.worker.stats[name]
        self.worker.stats = stats

    def _add_domain_notes(self, changes: WriteBatch, now: float, slow_turn: bool) -> None:
        changed, wall_offset = self.scheduler.changed, time.time() - now
        # A pause cannot wait for the slow turn: other workers, or the next run, must keep it.
        due = [
            d
            for d in changed
            if slow_turn or d.limiter.paused_until > now or d.interval or d.is_idle
        ]
        for domain in due:
            if domain.restored and domain.last_start > -math.inf:
                changes.shared[Shared.DOMAIN, domain.name] = domain.note(wall_offset)
        changed.difference_update(due)
        self.scheduler.forget_idle()

    def _add_asks(self, changes: WriteBatch) -> None:
        active = self.scheduler.domains
        for name in self._sharing - active.keys():
            changes.share_requests[name] = None
            if domain := self.scheduler.find(name):
                domain.set_share(0)
        changes.share_requests |= {name: domain.ask() for name, domain in active.items()}
        self._sharing = set(active)

    def _apply(self, news: CommitResult, changes: WriteBatch, now: float) -> None:
        scheduler, wall_offset = self.scheduler, time.time() - now
        self.totals = news.totals
        self.is_over = news.closing or not news.totals.open
        self.others = [DomainRow(*row) for status in news.statuses for row in json.loads(status)]
        for name, (note, rows, more) in news.leased.items():
            tickets = [Ticket.from_row(row) for row in rows]
            if name == START:
                if tickets and self.on_start and not self.is_over:
                    self.on_start(tickets[0])
                continue
            domain = scheduler.domain(name)
            if note and not domain.restored:
                domain.restore(note, wall_offset)
            for ticket in tickets:
                if scheduler.settings.domain_of(ticket.host) == name:
                    scheduler.add(ticket, now, ticket.not_before - now - wall_offset)
                else:  # the rules have changed since it was queued
                    self._give_back(ticket)
            scheduler.fill(domain, tickets, more, now)
            self._trim(domain, now)
        for kind, name, value in news.shared:
            if kind == "work":
                self._notice(name, int(value))
            elif kind == Shared.COOKIE:
                self.spider.cookies.restore(name, value)
            elif (known := scheduler.find(name)) and known.restored:
                known.restore(value, wall_offset)
        for name, slots in news.shares.items():
            if (known := scheduler.domains.get(name)) and known.limiter.ceiling != slots:
                known.set_share(slots)
                self._trim(known, now)
                scheduler.review(known, now)

    def _trim(self, domain: Domain, now: float) -> None:
        for ticket in self.scheduler.surplus(domain):
            domain.stored = max(domain.stored, ticket.priority)
            self.scheduler.remove(ticket, now)
            self._give_back(ticket)

    def _give_back(self, ticket: Ticket) -> None:
        domain = self.scheduler.settings.domain_of(ticket.host)
        self.ledger.move(
            RequestUpdate(ticket.id, RequestState.QUEUED, domain, ticket.trail()), ticket.priority
        )

    def _notice(self, name: str, priority: int) -> None:
        if name == START:
            self._start_is_queued = True
        else:
            self.scheduler.notice(name, priority, time.monotonic())
