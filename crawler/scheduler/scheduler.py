"""Hands out only what a domain's limiter would let through now, so nothing waits in a slot.

A domain with something to send is *ready* (in a heap by rank), *snoozed* (in a heap by time), or
in neither because all its slots are taken. Every change to a domain ends in `review`, which files
it anew; a pop never scans. Domains beyond `MOST_DOMAINS` wait by name, and idle ones are forgotten.
"""

import math
from collections.abc import Callable, Iterable
from heapq import heapify, heappop, heappush
from itertools import count

from crawler.limits.breaker import BreakerState
from crawler.limits.limiter import Signal
from crawler.scheduler.domain import NOTHING, Domain
from crawler.scheduler.ticket import Attempt, Purpose, Ticket
from crawler.settings import Settings

MOST_DOMAINS = 2048
MOST_IDLE_DOMAINS = 1024
MOST_TICKETS = 40_000


class Scheduler:
    def __init__(
        self, settings: Settings, shared: bool = False, wake: Callable[[], None] = lambda: None
    ) -> None:
        self.settings = settings
        self.concurrency = settings.concurrency
        self.open = self.tickets = 0
        self.domains: dict[str, Domain] = {}
        self.short: set[Domain] = set()  # those that need something from the store
        self.changed: set[Domain] = set()  # those whose notes are out of date
        self._shared, self._wake = shared, wake
        self._idle: dict[str, Domain] = {}
        self._waiting: dict[str, float] = {}
        self._waiting_order: list[tuple[float, int, str]] = []
        self._ready: list[tuple[float, int, Domain]] = []
        self._snoozed: list[tuple[float, int, Domain]] = []
        self._delayed: list[tuple[float, int, Ticket]] = []
        self._order = count(1)

    # Towards the engine

    def pop(self, now: float, urgent_only: bool = False) -> Attempt | None:
        """The next request that may go now. It holds a slot until `release`."""
        self._wake_due(now)
        while self._ready and self.open < self.concurrency:
            rank, _, domain = entry = self._ready[0]
            if domain.filed is entry and urgent_only and rank > -math.inf:
                return None
            heappop(self._ready)
            if domain.filed is entry:
                domain.filed = None
                still_ready = domain.next_rank() == rank and domain.ready_at() <= now
                attempt = self._start(domain, now) if still_ready else None
                self.review(domain, now)
                if attempt:
                    if attempt.ticket.awaited_in:
                        self.stop_awaiting(attempt.ticket, now)
                    return attempt
        return None

    def next_due(self) -> float:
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
        if attempt.has_slot:
            attempt.has_slot = False
            self.open -= 1
            attempt.domain.limiter.finish(now, attempt.sent, signal, wait=wait, lag=lag)
            self.changed.add(attempt.domain)
            self.review(attempt.domain, now)
            self._wake()

    def add(self, ticket: Ticket, now: float, after: float = 0) -> None:
        """Take charge of a ticket until `remove`."""
        ticket.domain = self.domain(self.settings.domain_of(ticket.host))
        ticket.domain.tickets += 1
        ticket.order = next(self._order)
        self.tickets += 1
        self.requeue(ticket, now, after)

    def requeue(self, ticket: Ticket, now: float, after: float = 0) -> None:
        if after > 0:
            ticket.order = next(self._order)
            heappush(self._delayed, (now + after, ticket.order, ticket))
        else:
            heappush(ticket.domain.head, (ticket.rank, ticket.order, ticket))
        self.review(ticket.domain, now)
        self._wake()

    def remove(self, ticket: Ticket, now: float) -> None:
        domain = ticket.domain
        domain.tickets -= 1
        self.tickets -= 1
        if not domain.tickets:
            self.review(domain, now)

    def start_awaiting(self, ticket: Ticket) -> None:
        """A page waits for this request, which is not on its way."""
        if ticket.awaited_in:
            ticket.awaited_in.awaiting.add(ticket)

    def stop_awaiting(self, ticket: Ticket, now: float) -> None:
        if (domain := ticket.awaited_in) and ticket in domain.awaiting:
            domain.awaiting.remove(ticket)
            self.review(domain, now)

    def review(self, domain: Domain, now: float) -> None:
        if domain.limiter.paused_until - now > domain.rule.patience:
            domain.breaker.give_up("the site asks for a wait longer than `patience`")
        if domain.doubts:
            domain.settle_doubts(now)
        if not domain.restored or domain.is_short(domain.stored):
            self.short.add(domain)
        rank = domain.next_rank()
        at = math.inf if rank is None else domain.ready_at()
        if rank is None or at == math.inf:
            domain.filed = None
            if domain.is_idle and self.domains.get(domain.name) is domain:
                self._idle[domain.name] = self.domains.pop(domain.name)
                self.changed.add(domain)
            return
        snoozed = at > now
        key = at if snoozed else rank
        if domain.filed is None or domain.snoozed != snoozed or key < domain.filed[0]:
            domain.filed, domain.snoozed = (key, next(self._order), domain), snoozed
            heappush(self._snoozed if snoozed else self._ready, domain.filed)
            self._wake()

    # Towards the store

    def notice(self, name: str, priority: float, now: float) -> None:
        """The store has work for this domain."""
        if name in self.domains or len(self.domains) < MOST_DOMAINS:
            domain = self.domain(name)
            domain.stored = max(domain.stored, priority)
            self.review(domain, now)
        elif priority > self._waiting.get(name, NOTHING):
            self._waiting[name] = priority
            heappush(self._waiting_order, (-priority, next(self._order), name))

    def is_short_of(self, name: str, priority: int) -> bool:
        domain = self.domains.get(name)
        return domain.is_short(priority) if domain else len(self.domains) < MOST_DOMAINS

    def wants(self, now: float) -> dict[str, int]:
        """How many requests to lease for each domain. Answer each with `fill`."""
        while self._waiting_order and len(self.domains) < MOST_DOMAINS:
            name = heappop(self._waiting_order)[2]
            if name in self._waiting:
                self.notice(name, self._waiting.pop(name), now)
        wants, short, self.short = {}, self.short, set()
        allowance = MOST_TICKETS // 2 // max(1, len(self.domains))
        for domain in short:
            domain.size_head(allowance)
            # Once waiting retries have filled the memory, no domain gets more than its part.
            has_room = self.tickets < MOST_TICKETS or domain.tickets < 2 * allowance
            amount = domain.shortfall() if has_room else 0
            if amount or not domain.restored:
                wants[domain.name] = amount
        return wants

    def fill(self, domain: Domain, tickets: list[Ticket], more: bool, now: float) -> None:
        """Record what a lease has shown about the store. The tickets come through `add`."""
        domain.restored = True
        if not more:
            domain.stored = NOTHING
        elif tickets:
            domain.stored = tickets[-1].priority
        if tickets:
            domain.heft = max(len(ticket.recipe or "") + len(ticket.url) for ticket in tickets)
        self.short.discard(domain)
        self.review(domain, now)

    def surplus(self, domain: Domain) -> list[Ticket]:
        """Take out what should go back to the store: pushed down by better, or with no share."""
        keep = domain.head_size if domain.limiter.ceiling else 0
        if len(domain.head) <= 2 * keep:
            return []
        domain.head.sort()
        extra = [entry[2] for entry in domain.head[keep:] if entry[2].purpose is Purpose.PAGE]
        leaving = set(extra)
        domain.head = [entry for entry in domain.head if entry[2] not in leaving]
        heapify(domain.head)
        return extra

    def find(self, name: str) -> Domain | None:
        return self.domains.get(name) or self._idle.get(name)

    def forget_idle(self) -> None:
        """Call it once the changed domains' notes have been taken."""
        for name in list(self._idle)[: max(0, len(self._idle) - MOST_IDLE_DOMAINS)]:
            del self._idle[name]

    def busiest(self, most: int) -> Iterable[Domain]:
        domains = self.domains.values()
        return sorted(domains, key=lambda d: (d.limiter.open, d.tickets), reverse=True)[:most]

    def domain(self, name: str) -> Domain:
        """The domain of this name, made active if it is not."""
        if domain := self.domains.get(name):
            return domain
        rule = self.settings.rule(name)
        share = 0 if self._shared else rule.concurrency
        self.domains[name] = (
            self._idle.pop(name) if name in self._idle else Domain(name, rule, share)
        )
        return self.domains[name]

    def _wake_due(self, now: float) -> None:
        while self._delayed and self._delayed[0][0] <= now:
            self.requeue(heappop(self._delayed)[2], now)
        while self._snoozed and self._snoozed[0][0] <= now:
            entry = heappop(self._snoozed)
            if entry[2].filed is entry:
                entry[2].filed = None
                self.review(entry[2], now)

    def _start(self, domain: Domain, now: float) -> Attempt:
        breaker = domain.breaker
        if breaker.state is BreakerState.GIVEN_UP:
            return Attempt(heappop(domain.head)[2], domain, now, has_slot=False)
        if breaker.state is not BreakerState.CLOSED and (
            canary := breaker.next_probe(now, not domain.head)
        ):
            ticket = Ticket(*canary, purpose=Purpose.PROBE)
            ticket.domain = domain
            domain.tickets += 1
            self.tickets += 1
        else:
            ticket = heappop(domain.head)[2]
        domain.limiter.start(now)
        self.open += 1
        return Attempt(ticket, domain, now, has_slot=True)
