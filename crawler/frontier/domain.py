"""One domain in memory: the head of its queue, its limiter and its circuit breaker."""

import json
import math
from asyncio import Future
from collections.abc import Callable
from typing import NamedTuple

from crawler.frontier.entry import QueueEntry
from crawler.frontier.site_memory import Lesson
from crawler.limits.breaker import BreakerState, CircuitBreaker, Fault, ProbePage, Symptom
from crawler.limits.limiter import SAME_MOMENT, Limiter
from crawler.limits.neighbours import Neighbour, Neighbourhood
from crawler.limits.shares import DIVISIBLE_INTERVAL, Divisible, ShareRequest
from crawler.limits.wrong_pages import WrongPages
from crawler.settings import DomainSettings

NOTHING = -math.inf  # the priority of an empty queue
_SPARE_AWAITED = 32
_UNDIVIDED = 32  # requests that one worker makes alone, to see whether the site pushes back
_LONGEST_PROBE = 2000  # characters of a serialized request that are saved for a later run


class UnjudgedFailure(NamedTuple):
    """A failure that waits to hear whether the whole site was at fault."""

    verdict: Future[bool]
    fault: Fault
    needs_probe: bool  # even if it is the only failure


class Domain:
    def __init__(
        self,
        name: str,
        rule: DomainSettings,
        share: int,
        neighbourhood: Callable[[int], Neighbourhood],
    ) -> None:
        self.name, self.rule, self._neighbourhood = name, rule, neighbourhood
        self.limiter = Limiter(rule.concurrency, rule.interval, rule.adaptive)
        self.limiter.ceiling = share
        self.breaker, self.wrong_pages = CircuitBreaker(rule.patience), WrongPages()
        self.neighbour: Neighbour | None = None  # once it has refused
        self.head: list[tuple[float, int, QueueEntry]] = []  # a heap; the rest is in the store
        self.head_size = 32
        self.entry_bytes = 1  # the largest of the last lease
        self.stored = NOTHING  # no request in the store has a higher priority
        self.entries = self.bytes = 0  # in memory, wherever they are
        self.parked = 0  # of those, how many wait for robots.txt or a login
        self.awaiting: set[QueueEntry] = set()  # what its pages await, and is not on its way
        self.unjudged: list[UnjudgedFailure] = []
        self.crawl_delay, self.interval = 0.0, rule.interval
        self.robots_read = not rule.robots
        self.restored = False  # whether its saved state has come from the store
        self.pages = self.errors = 0
        self.progress_at = self.page_at = -math.inf  # when a response, and a page, last came
        self.last_start = -math.inf
        self.heap_item: tuple[float, int, Domain] | None = None  # its current one, in the scheduler
        self.snoozed = False  # which of the scheduler's heaps that is in
        self.forbidden = 0  # requests that were still forbidden after their retries
        self.remembered_at = -math.inf  # when its lesson was last kept for later jobs
        self._saved_pages = 0  # how many probe pages it had when its state was last saved
        self._not_before = -math.inf  # one interval after another run's or worker's last start

    def set_share(self, slots: int) -> None:
        """Use this many of the job's slots for the domain, and the same part of its rate."""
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
        worst = -math.inf if self.awaiting and self.awaits_too_many else -self.stored
        return self.head[0][0] if self.head and self.head[0][0] <= worst else None

    @property
    def awaits_too_many(self) -> bool:
        """Whether too many of this domain's callbacks are waiting for requests.

        It then gets no new pages, which would hold memory that other domains need.
        """
        return len(self.awaiting) > self.limiter.ceiling + _SPARE_AWAITED

    def ready_at(self) -> float:
        """The earliest time of its next start; infinite while all its slots are taken."""
        if self.breaker.state is BreakerState.GIVEN_UP:
            return -math.inf  # its requests end without being sent
        ready = max(self.limiter.ready_at(), self.breaker.probe_at, self._not_before)
        return max(ready, self.neighbour.ready_at()) if self.neighbour else ready

    def size_head(self, most_entries: int, most_bytes: int) -> None:
        """Size the head to stay busy between two commits, within its part of the memory."""
        wanted = min(max(32, int(8 * self.limiter.limit)), 2000)
        fitting = max(1, most_bytes // self.entry_bytes)
        self.head_size = min(max(4, min(wanted, most_entries)), fitting)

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
        return not (self.entries or self.limiter.open) and self.stored == NOTHING

    def judge_failures(self, now: float) -> None:
        """Give each waiting failure its verdict, or start a probe if nothing else would tell."""
        breaker = self.breaker
        nothing_to_send = not (self.head or self.limiter.open) and self.stored == NOTHING
        waiting, self.unjudged = self.unjudged, []
        for failure in waiting:
            verdict = breaker.site_at_fault(failure.fault)
            # Responses that are still being judged may yet make a run of it.
            may_join_run = failure.fault.symptom is Symptom.MISSING and self.entries > len(waiting)
            is_alone = nothing_to_send and (failure.needs_probe or not may_join_run)
            if verdict is None and is_alone and breaker.state is BreakerState.CLOSED:
                if failure.needs_probe and breaker.probe_page(failure.fault):
                    breaker.start_probing(now, failure.fault)
                else:
                    verdict = False
            if verdict is None:
                self.unjudged.append(failure)
            elif not failure.verdict.done():
                failure.verdict.set_result(verdict)

    def share_request(self) -> ShareRequest:
        return ShareRequest(
            budget=self.rule.concurrency,
            in_use=max(self.limiter.ceiling, self.limiter.open),
            divisible=self._divisible(),
            urgent=self.next_rank() == -math.inf,
        )

    def has_news(self, now: float) -> bool:
        """Whether its state must be saved at once.

        Other workers must keep to a pause or a pace, and a resumed run needs a page to probe.
        """
        has_new_pages = len(self.breaker.probe_pages) > self._saved_pages
        is_paced = bool(self.interval) or self.limiter.is_held_back
        return self.limiter.paused_until > now or is_paced or self.is_idle or has_new_pages

    def lesson(self, wall_offset: float) -> Lesson:
        if (learnt := self.limiter.learnt()) and self.neighbour:
            learnt["wording"] = self.neighbour.among.wording
        return Lesson(self.limiter.pushed_at + wall_offset, learnt)

    def learn(self, lesson: Lesson, wall_offset: float, is_from_other_job: bool = False) -> bool:
        """Take over what was learnt elsewhere, unless the limiter knows better. True if it has."""
        limiter = self.limiter
        lead = lesson.pushed_at - wall_offset - limiter.pushed_at
        is_following = not (is_from_other_job or limiter.ceiling)  # another worker has the domain
        if is_news := lead > SAME_MOMENT or (is_following and lead > -SAME_MOMENT):
            limiter.pushed_at = lesson.pushed_at - wall_offset
            limiter.restore(lesson.learnt, below=is_from_other_job)
            if "wording" in lesson.learnt and limiter.is_held_back:
                self.join_neighbours(int(lesson.learnt["wording"])).among.has_limit = True
        return is_news

    def join_neighbours(self, wording: int) -> Neighbour:
        """File it with the domains that refuse in the same words, unless it is filed already."""
        self.neighbour = self.neighbour or Neighbour(self.limiter, self._neighbourhood(wording))
        return self.neighbour

    def saved_state(self, wall_offset: float) -> str:
        """What a later run, or another worker, needs to know. Times are on the wall clock."""
        limiter, self._saved_pages = self.limiter, len(self.breaker.probe_pages)
        probe_pages = {
            kind: page
            for kind, page in self.breaker.probe_pages.items()
            if not page.is_doubted and _may_be_saved(page.serialized or "")
        }
        return json.dumps(
            {
                **self.lesson(wall_offset)._asdict(),
                "idle_latency": limiter.idle_latency,
                "paused_until": limiter.paused_until + wall_offset,
                "last_start": self.last_start + wall_offset,
                "crawl_delay": self.crawl_delay,
                "probe_pages": probe_pages,
                "pages": self.pages,
                "unreliable": self.wrong_pages.is_unreliable,
            }
        )

    def restore(self, saved_state: str, wall_offset: float) -> None:
        """Take over pauses, probe pages and what was learnt."""
        fields = json.loads(saved_state)
        self.limiter.pause(fields["paused_until"] - wall_offset)
        if fields["learnt"] or fields.get("pushed_at", -math.inf) > -math.inf:
            pushed_at = fields.get("pushed_at", fields["last_start"])  # format 1 does not say
            self.learn(Lesson(pushed_at, fields["learnt"]), wall_offset)
        if idle_latency := fields.get("idle_latency"):
            self.limiter.skip_start(idle_latency)
        crawl_delay = fields["crawl_delay"] if self.rule.robots else 0
        interval = max(self.interval, crawl_delay, 1 / self.limiter.rate)
        if interval > DIVISIBLE_INTERVAL:
            self._not_before = max(self._not_before, fields["last_start"] + interval - wall_offset)
        self.pages = max(self.pages, fields.get("pages", 0))
        self.wrong_pages.is_unreliable |= fields.get("unreliable", False)
        for kind, page in fields.get("probe_pages", {}).items():
            self.breaker.has_responded = True
            self.breaker.probe_pages.setdefault(kind, ProbePage(*page))

    def held_by(self, now: float) -> str:
        """What keeps the domain from going faster, for the live view."""
        if self.breaker.state is BreakerState.GIVEN_UP:
            return "given up"
        if self.breaker.state is not BreakerState.CLOSED:
            return self.breaker.trouble
        if self.parked:
            return "robots.txt or login"
        if self.awaits_too_many:
            return "awaited requests"
        if not self.head:
            return "retries" if self.entries > self.limiter.open and self.errors else ""
        if self.neighbour and self.neighbour.ready_at() > now:
            return "a limit shared with other hosts"
        by_robots = self.crawl_delay > self.rule.interval
        return self.limiter.held_by(now, "Crawl-delay" if by_robots else "your rate")

    def _divisible(self) -> Divisible:
        """A domain that has to be paced stays with one worker, so that it has one limiter."""
        if self.interval > DIVISIBLE_INTERVAL or self.limiter.is_held_back:
            return Divisible.NO
        is_known = self.limiter.finished >= _UNDIVIDED or not self.rule.adaptive
        return Divisible.YES if self.robots_read and is_known else Divisible.UNKNOWN


def _may_be_saved(serialized: str) -> bool:
    """Whether a probe page's request is small, and can hold no proxy's password."""
    return len(serialized) <= _LONGEST_PROBE and not (
        '"proxy":' in serialized and "@" in serialized
    )
