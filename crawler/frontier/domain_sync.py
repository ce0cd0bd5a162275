"""Saves what each domain has learnt, and settles its share of slots with the other workers."""

import json
import math
import time
from collections.abc import Callable

from crawler.events import DomainRow
from crawler.frontier.domain import Domain
from crawler.frontier.scheduler import Scheduler
from crawler.store.batch import CommitResult, WriteBatch
from crawler.store.shared_state import Shared

_BUSIEST = 12  # domains that a worker shows in the live view


class DomainSync:
    def __init__(
        self, scheduler: Scheduler, shared: bool, return_surplus: Callable[[Domain, float], None]
    ) -> None:
        self.other_workers: list[DomainRow] = []  # their busiest domains
        self._scheduler, self._shared, self._return_surplus = scheduler, shared, return_surplus
        self._sharing: set[str] = set()

    def busiest(self, now: float) -> list[DomainRow]:
        return [
            DomainRow(
                d.name, d.limiter.open, d.limiter.limit, d.limiter.latency, d.errors, d.held_by(now)
            )
            for d in self._scheduler.busiest(_BUSIEST)
        ]

    def prepare(self, batch: WriteBatch, now: float, full: bool) -> None:
        self._save_changed(batch, now, full)
        if self._shared:
            self._request_shares(batch)
            batch.status = json.dumps(self.busiest(now)) if full else None

    def apply(self, result: CommitResult, now: float) -> None:
        scheduler = self._scheduler
        self.other_workers = [DomainRow(*row) for s in result.statuses for row in json.loads(s)]
        for kind, name, value in result.shared:
            if kind == Shared.DOMAIN and (domain := scheduler.find(name)) and domain.restored:
                domain.restore(value, time.time() - now)
        for name, slots in result.shares.items():
            if (domain := scheduler.domains.get(name)) and domain.limiter.ceiling != slots:
                domain.set_share(slots)
                self._return_surplus(domain, now)
                scheduler.review(domain, now)

    def _save_changed(self, batch: WriteBatch, now: float, full: bool) -> None:
        """Save the changed domains, or only those with news."""
        changed, wall_offset = self._scheduler.changed, time.time() - now
        due = [d for d in changed if full or d.has_news(now)]
        for domain in due:
            if domain.restored and domain.last_start > -math.inf:
                batch.shared[Shared.DOMAIN, domain.name] = domain.saved_state(wall_offset)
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
