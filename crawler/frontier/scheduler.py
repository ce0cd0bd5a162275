"""Hands out only what a domain's limiter would let through now, so nothing waits in a slot.

A domain with something to send is *ready* (in a heap by rank), *snoozed* (in a heap by time), or
in neither because all its slots are taken. Every change to a domain ends in `review`, which files
it anew; a pop never scans. Domains beyond `MOST_DOMAINS` wait by name, and idle ones are forgotten.
Nothing here does I/O or reads a clock.
"""

import math
from collections.abc import Callable, Iterable
from functools import lru_cache
from heapq import heapify, heappop, heappush
from itertools import count

from cachetools import FIFOCache

from crawler.frontier import purposes
from crawler.frontier.domain import NOTHING, Domain
from crawler.frontier.entry import Attempt, QueueEntry
from crawler.limits.breaker import BreakerState
from crawler.limits.limiter import Signal
from crawler.limits.neighbours import Neighbourhood
from crawler.settings import Settings

MOST_DOMAINS = 2048
MOST_IDLE_DOMAINS = 1024
MOST_ENTRIES, MOST_BYTES = 40_000, 16_000_000  # half for the heads, and half for waiting retries
WAIT_TOO_LONG = "the site asks for a wait longer than `patience`"


class Scheduler:
    def __init__(
        self, settings: Settings, shared: bool = False, wake: Callable[[], None] = lambda: None
    ) -> None:
        self.concurrency = settings.concurrency
        self.open = self.entries = self._bytes = 0
        self.domains: dict[str, Domain] = {}
        self.short: set[Domain] = set()  # those that need something from the store
        self.changed: set[Domain] = set()  # those whose saved state is out of date
        self._settings, self._shared, self._wake = settings, shared, wake
        self.domain_of = lru_cache(maxsize=4096)(settings.domain_of)
        self._neighbourhood = lru_cache(maxsize=256)(Neighbourhood)
        self._idle: FIFOCache[str, Domain] = FIFOCache(MOST_IDLE_DOMAINS)
        self._waiting: dict[str, float] = {}
        self._waiting_order: list[tuple[float, int, str]] = []
        self._ready: list[tuple[float, int, Domain]] = []
        self._snoozed: list[tuple[float, int, Domain]] = []
        self._delayed: list[tuple[float, int, QueueEntry]] = []
        self._order = count(1)

    # Attempts

    def pop(self, now: float, urgent_only: bool = False) -> Attempt | None:
        """The next request that may go now. It holds a slot until `release`."""
        self._wake_due(now)
        while self._ready and self.open < self.concurrency:
            rank, _, domain = item = self._ready[0]
            if domain.heap_item is item and urgent_only and rank > -math.inf:
                return None
            heappop(self._ready)
            if domain.heap_item is item:
                domain.heap_item = None
                still_ready = domain.next_rank() == rank and domain.ready_at() <= now
                attempt = self._start(domain, now) if still_ready else None
                self.review(domain, now)
                if attempt:
                    if attempt.entry.awaited_in:
                        self.stop_awaiting(attempt.entry, now)
                    return attempt
        return None

    def next_due(self) -> float:
        """When time alone may next let something go."""
        return min(
            (heap[0][0] for heap in (self._snoozed, self._delayed) if heap), default=math.inf
        )

    def release(
        self,
        attempt: Attempt,
        now: float,
        signal: Signal,
        wait: float | None = None,
        lag: float = 0,
    ) -> None:
        """Free an attempt's slot, and tell the domain's limiter how it went."""
        attempt.has_slot = False
        self.open -= 1
        attempt.domain.limiter.finish(now, attempt.sent, signal, wait=wait, lag=lag)
        self.changed.add(attempt.domain)
        self.review(attempt.domain, now)
        self._wake()

    # Entries

    def add(self, entry: QueueEntry, now: float, after: float = 0) -> None:
        """Take charge of an entry until `remove`."""
        self.add_leased(self.domain(self.domain_of(entry.host)), entry, now, after)
        self.review(entry.domain, now)
        self._wake()

    def add_leased(self, domain: Domain, entry: QueueEntry, now: float, after: float) -> None:
        """The same for each entry of a lease, which ends with one review, in `fill`."""
        entry.domain, entry.order = domain, next(self._order)
        self._count(entry, 1)
        self._push(entry, now, after)

    def requeue(self, entry: QueueEntry, now: float, after: float = 0) -> None:
        self._push(entry, now, after)
        self.review(entry.domain, now)
        self._wake()

    def remove(self, entry: QueueEntry, now: float) -> None:
        self._count(entry, -1)
        if not entry.domain.entries or entry.domain.unjudged:
            self.review(entry.domain, now)

    def start_awaiting(self, entry: QueueEntry) -> None:
        """Count a queued request against the domain of the page that waits for it, if one does."""
        if entry.awaited_in:
            entry.awaited_in.awaiting.add(entry)

    def stop_awaiting(self, entry: QueueEntry, now: float) -> None:
        if (domain := entry.awaited_in) and entry in domain.awaiting:
            domain.awaiting.remove(entry)
            self.review(domain, now)

    # Domains

    def review(self, domain: Domain, now: float) -> None:
        """File a domain as ready, snoozed, idle or none of these. Call it after any change."""
        if domain.limiter.paused_until - now > domain.rule.patience:
            domain.breaker.give_up(WAIT_TOO_LONG)
        if domain.unjudged:
            domain.judge_failures(now)
        if not domain.restored or domain.is_short(domain.stored):
            self.short.add(domain)
        rank = domain.next_rank()
        at = math.inf if rank is None else domain.ready_at()
        if rank is None or at == math.inf:
            domain.heap_item = None
            if domain.is_idle and self.domains.get(domain.name) is domain:
                self._idle[domain.name] = self.domains.pop(domain.name)
                self.changed.add(domain)
            return
        snoozed = at > now
        key = at if snoozed else rank
        if domain.heap_item is None or domain.snoozed != snoozed or key < domain.heap_item[0]:
            domain.heap_item, domain.snoozed = (key, next(self._order), domain), snoozed
            heappush(self._snoozed if snoozed else self._ready, domain.heap_item)
            self._wake()

    def domain(self, name: str) -> Domain:
        """The domain of this name, made active if it is not."""
        if domain := self.domains.get(name):
            return domain
        rule = self._settings.rule(name)
        share = 0 if self._shared else rule.concurrency
        self.domains[name] = (
            self._idle.pop(name)
            if name in self._idle
            else Domain(name, rule, share, self._neighbourhood)
        )
        return self.domains[name]

    def find(self, name: str) -> Domain | None:
        """The domain of this name, if it is in memory."""
        return self.domains.get(name) or self._idle.get(name)

    def busiest(self, most: int) -> Iterable[Domain]:
        domains = self.domains.values()
        return sorted(domains, key=lambda d: (d.limiter.open, d.entries), reverse=True)[:most]

    # The rest of each queue, in the store

    def notice(self, name: str, priority: float, now: float) -> None:
        """Record that the store has work for this domain."""
        if name in self.domains or len(self.domains) < MOST_DOMAINS:
            domain = self.domain(name)
            domain.stored = max(domain.stored, priority)
            self.review(domain, now)
        elif priority > self._waiting.get(name, NOTHING):
            self._waiting[name] = priority
            heappush(self._waiting_order, (-priority, next(self._order), name))

    def is_short_of(self, name: str, priority: int) -> bool:
        """Whether such a request would be leased as soon as it is stored."""
        domain = self.domains.get(name)
        return domain.is_short(priority) if domain else len(self.domains) < MOST_DOMAINS

    def wants(self, now: float) -> dict[str, int]:
        """How many requests to lease for each domain. Follow each with `fill`."""
        while self._waiting_order and len(self.domains) < MOST_DOMAINS:
            name = heappop(self._waiting_order)[2]
            if name in self._waiting:
                self.notice(name, self._waiting.pop(name), now)
        wants, short, self.short = {}, self.short, set()
        parts = max(1, len(self.domains))
        most_entries, most_bytes = MOST_ENTRIES // parts, MOST_BYTES // parts
        is_full = self.entries >= MOST_ENTRIES or self._bytes >= MOST_BYTES
        for domain in short:
            domain.size_head(most_entries // 2, most_bytes // 2)
            # Once waiting retries have filled the memory, no domain gets more than its part.
            has_its_part = domain.entries >= most_entries or domain.bytes >= most_bytes
            amount = 0 if is_full and has_its_part else domain.shortfall()
            if amount or not domain.restored:
                wants[domain.name] = amount
        return wants

    def fill(self, domain: Domain, entries: list[QueueEntry], more: bool, now: float) -> None:
        """Record what a lease has shown about the store. Call it after `add_leased`."""
        domain.restored = True
        if entries:
            domain.stored = entries[-1].priority
            domain.entry_bytes = max(entry.size for entry in entries)
        if not more:
            domain.stored = NOTHING
        self.short.discard(domain)
        self.review(domain, now)

    def take_surplus(self, domain: Domain, now: float) -> list[QueueEntry]:
        """Remove what should go back to the store: pushed down by better, or with no share."""
        keep = domain.head_size if domain.limiter.ceiling else 0
        if len(domain.head) <= 2 * keep:
            return []
        domain.head.sort()
        surplus = [entry for _, _, entry in domain.head[keep:] if entry.purpose.stored]
        leaving = set(surplus)
        domain.head = [item for item in domain.head if item[2] not in leaving]
        heapify(domain.head)
        for entry in surplus:
            domain.stored = max(domain.stored, entry.priority)
            self.remove(entry, now)
        return surplus

    def _push(self, entry: QueueEntry, now: float, after: float) -> None:
        if after > 0:
            entry.order = next(self._order)
            heappush(self._delayed, (now + after, entry.order, entry))
        else:
            heappush(entry.domain.head, (entry.rank, entry.order, entry))

    def _count(self, entry: QueueEntry, change: int) -> None:
        self.entries += change
        self._bytes += change * entry.size
        entry.domain.entries += change
        entry.domain.bytes += change * entry.size

    def _wake_due(self, now: float) -> None:
        while self._delayed and self._delayed[0][0] <= now:
            self.requeue(heappop(self._delayed)[2], now)
        while self._snoozed and self._snoozed[0][0] <= now:
            _, _, domain = item = heappop(self._snoozed)
            if domain.heap_item is item:
                domain.heap_item = None
                self.review(domain, now)

    def _start(self, domain: Domain, now: float) -> Attempt | None:
        breaker = domain.breaker
        if breaker.state is BreakerState.GIVEN_UP:
            return Attempt(heappop(domain.head)[2], domain, now, has_slot=False)
        is_probing = breaker.state is not BreakerState.CLOSED
        if is_probing and (page := breaker.next_probe(now, queue_is_empty=not domain.head)):
            entry = QueueEntry(page.url, page.serialized, purpose=purposes.PROBE)
            entry.leads_to = page.leads_to
            entry.domain = domain
            self._count(entry, 1)
        elif domain.head:
            entry = heappop(domain.head)[2]
            if is_probing and entry.is_on_detour and entry.asked_at < breaker.probing_since:
                entry.restart()  # its next hop would tell how the site was, not how it is
        else:
            return None  # there has turned out to be no page to probe
        domain.limiter.start(now)
        if domain.neighbour:
            domain.neighbour.start(now)
        self.open += 1
        return Attempt(entry, domain, now, has_slot=True)
