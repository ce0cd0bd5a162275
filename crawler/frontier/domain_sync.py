"""Saves what each domain has learnt, and settles its share of slots with the other workers."""

import json
import math
import time
from collections.abc import Callable
from functools import partial

from crawler.events import DomainRow
from crawler.frontier.domain import Domain
from crawler.frontier.scheduler import Scheduler
from crawler.frontier.site_memory import REMEMBERED, SiteMemory
from crawler.store.batch import START, CommitResult, WriteBatch
from crawler.store.shared_state import Shared
from crawler.threads import ThreadPool

_REMEMBER_EVERY = 5.0  # seconds
_BUSIEST = 12  # domains that a worker shows in the live view


class DomainSync:
    def __init__(
        self,
        scheduler: Scheduler,
        shared: bool,
        return_surplus: Callable[[Domain, float], None],
        memory: SiteMemory | None,
        thread: ThreadPool,
    ) -> None:
        self._memory, self._thread = memory, thread
        self._recalled: list[str] = []  # domains that a memory holds back, for the next batch
        self.other_workers: list[DomainRow] = []  # their busiest domains
        self._scheduler, self._shared, self._return_surplus = scheduler, shared, return_surplus
        self._sharing: set[str] = set()

    def busiest(self, now: float) -> list[DomainRow]:
        return [_row(domain, now) for domain in self._scheduler.busiest(_BUSIEST)]

    def prepare(self, batch: WriteBatch, now: float, full: bool) -> None:
        self._save_changed(batch, now, full)
        batch.counts.update((REMEMBERED, name) for name in self._recalled)
        self._recalled.clear()
        if self._shared:
            self._request_shares(batch)
            batch.status = json.dumps(self.busiest(now)) if full else None

    def apply(self, result: CommitResult, now: float) -> None:
        scheduler = self._scheduler
        self.other_workers = [DomainRow(*row) for s in result.statuses for row in json.loads(s)]
        for name, lease in result.leased.items():
            if name != START and not scheduler.domain(name).restored:
                self._restore(scheduler.domain(name), lease.domain_state, time.time() - now)
        for kind, name, value in result.shared:
            if kind == Shared.DOMAIN and (domain := scheduler.find(name)) and domain.restored:
                domain.restore(value, time.time() - now)
        for name, slots in result.shares.items():
            if (domain := scheduler.domains.get(name)) and domain.limiter.ceiling != slots:
                domain.set_share(slots)
                self._return_surplus(domain, now)
                scheduler.review(domain, now)

    def _restore(self, domain: Domain, saved_state: str | None, wall_offset: float) -> None:
        """Give a new domain what this job knows of it, and anything later from another job."""
        if saved_state:
            domain.restore(saved_state, wall_offset)
        lesson = self._memory.recall(domain.name) if self._memory and domain.rule.adaptive else None
        if lesson and domain.learn(lesson, wall_offset, True) and domain.limiter.is_held_back:
            self._recalled.append(domain.name)

    def _remember(self, domain: Domain, now: float, wall_offset: float) -> None:
        """Keep a lesson for later jobs: at once if it is new, and now and then as it grows."""
        limiter, last = domain.limiter, domain.remembered_at
        is_due = limiter.pushed_at > last or now - last > _REMEMBER_EVERY
        if self._memory and limiter.adaptive and limiter.pushed_at > -math.inf and is_due:
            domain.remembered_at = now
            lesson = None if limiter.has_recovered else domain.lesson(wall_offset)
            self._thread.submit(partial(self._memory.keep, domain.name, lesson))

    def _save_changed(self, batch: WriteBatch, now: float, full: bool) -> None:
        """Save the changed domains, or only those with news."""
        changed, wall_offset = self._scheduler.changed, time.time() - now
        due = [d for d in changed if full or d.has_news(now)]
        for domain in due:
            if domain.restored and domain.last_start > -math.inf:
                batch.shared[Shared.DOMAIN, domain.name] = domain.saved_state(wall_offset)
                self._remember(domain, now, wall_offset)
        changed.difference_update(due)

    def _request_shares(self, batch: WriteBatch) -> None:
        """Ask for a share of each active domain, and give back those of the others."""
        active = self._scheduler.domains
        for name in self._sharing - active.keys():
            batch.share_requests[name] = None
            if domain := self._scheduler.find(name):
                domain.set_share(0)
        batch.share_requests |= {name: domain.share_request() for name, domain in active.items()}
        self._sharing = set(active)


def _row(domain: Domain, now: float) -> DomainRow:
    limiter, held_by = domain.limiter, domain.held_by(now)
    rate = limiter.rate if limiter.ceiling and limiter.rate < math.inf else 0
    figures = limiter.open, limiter.limit, limiter.latency, domain.errors
    return DomainRow(domain.name, *figures, held_by, rate)
