"""One budget: the head of its queue, its limiter and its breaker. The rest is in the store."""

import json
import math
from asyncio import Future

from crawler.limits.breaker import BreakerState, CircuitBreaker
from crawler.limits.limiter import Limiter
from crawler.limits.shares import DIVISIBLE_INTERVAL, ShareRequest
from crawler.scheduler.ticket import Ticket
from crawler.settings import DomainSettings

NOTHING = -math.inf
_HEAD_BYTES = 2_000_000
_SPARE_AWAITED = 32


class Domain:
    def __init__(self, name: str, rule: DomainSettings, share: int) -> None:
        self.name, self.rule = name, rule
        self.limiter = Limiter(share, rule.interval, rule.adaptive)
        self.breaker = CircuitBreaker(rule.patience)
        self.head: list[tuple[float, int, Ticket]] = []  # a heap
        self.stored = NOTHING  # no request in the store has a higher priority
        self.tickets = 0  # in memory, wherever they are
        self.parked = 0
        self.awaiting: set[Ticket] = set()  # what its pages await, and is not on its way
        self.heft = _HEAD_BYTES // 32  # bytes in a stored request, until some have been seen
        self.head_size = 32
        self.doubts: list[tuple[Future[bool], float, bool]] = []
        self.crawl_delay, self.interval = 0.0, rule.interval
        self.robots_read = not rule.robots
        self.restored = False  # whether its note has come from the store
        self.answers = self.errors = 0
        self.progress_at = self.last_start = -math.inf
        self.filed: tuple[float, int, Domain] | None = None  # its entry in the scheduler's heaps
        self.snoozed = False
        self._not_before = -math.inf  # one interval after another run's or worker's last start

    def set_share(self, slots: int) -> None:
        self.limiter.ceiling = slots
        self.limiter.interval = (
            self.interval * self.rule.concurrency / (slots or self.rule.concurrency)
        )

    def obey_crawl_delay(self, seconds: float) -> None:
        self.robots_read = True
        if seconds > self.crawl_delay:
            self.crawl_delay, self.interval = seconds, max(seconds, self.rule.interval)
            self.set_share(self.limiter.ceiling)

    def next_rank(self) -> float | None:
        """The rank of what would be sent next, or None if there is nothing."""
        if not self.restored:
            return None
        if self.breaker.state is BreakerState.PROBING:
            return -math.inf
        # If the store has something better, wait the moment that it takes to come.
        worst = -math.inf if self.is_ahead else -self.stored
        return self.head[0][0] if self.head and self.head[0][0] <= worst else None

    @property
    def is_ahead(self) -> bool:
        """More of its pages would only wait too, and fill the room that other domains need."""
        return len(self.awaiting) > self.limiter.ceiling + _SPARE_AWAITED

    def ready_at(self) -> float:
        if self.breaker.state is BreakerState.GIVEN_UP:
            return -math.inf  # its requests end without being sent
        return max(self.limiter.ready_at(), self.breaker.probe_at, self._not_before)

    def size_head(self, allowance: int) -> None:
        """Enough to stay busy between two visits to the store, within its part of the memory."""
        wanted = min(max(32, int(8 * self.limiter.limit)), 2000)
        self.head_size = max(4, min(wanted, allowance, _HEAD_BYTES // self.heft))

    def is_short(self, priority: float) -> bool:
        """Whether a request of this priority in the store should be fetched from there now."""
        if priority == NOTHING or not self.limiter.ceiling:
            return False
        if (len(self.head) + self.parked) * 2 < self.head_size:
            return True
        return bool(self.head) and -priority < self.head[0][0]

    def shortfall(self) -> int:
        """How many requests to lease now."""
        if not self.is_short(self.stored):
            return 0
        return max(self.head_size - len(self.head) - self.parked, self.head_size // 2)

    @property
    def is_idle(self) -> bool:
        return not (self.tickets or self.limiter.open) and self.stored == NOTHING

    def settle_doubts(self, now: float) -> None:
        """Tell those who wait whether their failures were the site's fault."""
        nothing_to_send = not (self.head or self.limiter.open) and self.stored == NOTHING
        doubts, self.doubts = self.doubts, []
        for doubt in doubts:
            future, sent, insists = doubt
            verdict = self.breaker.site_at_fault(sent)
            if verdict is None and nothing_to_send and self.breaker.state is BreakerState.CLOSED:
                if insists and self.breaker.has_probe_page:
                    self.breaker.start_probing(now)
                else:
                    verdict = False
            if verdict is None:
                self.doubts.append(doubt)
            elif not future.done():
                future.set_result(verdict)

    def ask(self) -> ShareRequest:
        return ShareRequest(
            budget=self.rule.concurrency,
            in_use=max(self.limiter.ceiling, self.limiter.open),
            divisible=self.robots_read and self.interval <= DIVISIBLE_INTERVAL,
            urgent=self.next_rank() == -math.inf,
        )

    def note(self, wall_offset: float) -> str:
        """What a later run, or another worker, needs to know."""
        limiter, canary = self.limiter, self.breaker.probe_page
        return json.dumps(
            {
                "learnt": limiter.learnt(),
                "paused_until": limiter.paused_until + wall_offset,
                "last_start": self.last_start + wall_offset,
                "crawl_delay": self.crawl_delay,
                "canary": canary[0] if canary and not canary[1] else None,
            }
        )

    def restore(self, note: str, wall_offset: float) -> None:
        fields = json.loads(note)
        self.limiter.pause(fields["paused_until"] - wall_offset)
        interval = max(self.interval, fields["crawl_delay"] * self.rule.robots)
        if interval > DIVISIBLE_INTERVAL:
            self._not_before = max(self._not_before, fields["last_start"] + interval - wall_offset)
        if not self.restored:
            self.limiter.restore(fields["learnt"])
            if fields["canary"]:
                self.breaker.has_responded, self.breaker.probe_page = True, (fields["canary"], None)

    def held_by(self, now: float) -> str:
        if self.breaker.state is not BreakerState.CLOSED:
            trouble = "a likely block" if self.breaker.blocked else "an outage"
            return "given up" if self.breaker.state is BreakerState.GIVEN_UP else trouble
        if self.parked:
            return "robots.txt or login"
        if self.is_ahead:
            return "awaited requests"
        if not self.head:
            return "retries" if self.tickets > self.limiter.open and self.errors else ""
        reason = self.limiter.held_by(now)
        by_robots = reason == "your rate" and self.crawl_delay > self.rule.interval
        return "Crawl-delay" if by_robots else reason
