"""A crawl of a modelled site on a simulated clock, with late timers and a jittery network."""

import heapq
import itertools
import math
import random
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from crawler.limits.headers import Quota
from crawler.limits.limiter import Limiter, Signal

TIMER_GRAIN = 0.001
START_UP = 0.6  # seconds before a process sends its first request; counted against the share


@dataclass(frozen=True)
class Site:
    latency: float = 0.1  # mean seconds of work for a page
    network: float = 0.0005  # seconds each way
    pages: str = "even"  # or "uneven" (a fifth take 16 times the rest) or "lognormal"
    cap: float = math.inf  # open requests
    rate: float = math.inf  # requests a second, by a token bucket unless `window` is set
    burst: float = 20
    window: float = 0.0
    announces: bool = False  # a window's quota, in headers
    capacity: float = math.inf  # pages a second; the rest queue up
    retry_after: float = 0.0  # with a window, any value stands for the time until it ends
    refusal: Signal = Signal.REFUSED
    random_503s: float = 0.0  # share of answers that are a 503 for no reason
    delays: bool = False  # nginx without `nodelay`: a burst is queued, and served at the rate
    workers: int = 0  # a pool of so many, as PHP has; the rest queue up
    ban: float = 0.0  # seconds, for more than `rate` allows within the last `window`

    def bound(self, ceiling: int) -> float:
        """The most pages a second that any crawler could get."""
        by_ceiling = ceiling / (self.latency + 2 * self.network)
        limits = by_ceiling, self.cap / self.latency, self.rate, self.capacity
        if self.workers:
            limits += (self.workers / self.latency,)
        return min(limits) * (1 - self.random_503s)


@dataclass
class Reply:
    signal: Signal
    seconds: float = 0.0
    wait: float | None = None
    quota: Quota | None = None


class Server:
    def __init__(self, site: Site, rng: random.Random) -> None:
        self.site, self.rng = site, rng
        self.busy_until: list[float] = []
        self.tokens, self.refilled = site.burst, 0.0
        self.window_ends = rng.random() * site.window
        self.used = 0
        self.free_at = 0.0
        self.workers = [0.0] * site.workers  # when each is free
        self.recent: deque[float] = deque()
        self.bans: list[float] = []

    def reply(self, now: float) -> Reply:
        site = self.site
        while self.busy_until and self.busy_until[0] <= now:
            heapq.heappop(self.busy_until)
        if len(self.busy_until) >= site.cap or not self.within_rate(now):
            wait = math.ceil(self.window_ends - now) if site.window else site.retry_after
            return Reply(site.refusal, wait=wait if site.retry_after else None)
        turn = max(now, self.free_at, *self.workers[:1])
        self.free_at = turn + 1 / (site.rate if site.delays else site.capacity)
        seconds = turn - now + self.work()
        if self.workers:
            heapq.heapreplace(self.workers, now + seconds)
        heapq.heappush(self.busy_until, now + seconds)
        reply = Reply(Signal.DOUBTFUL if self.rng.random() < site.random_503s else Signal.OK)
        reply.seconds = seconds
        if site.announces:
            reply.quota = Quota(
                int(site.rate * site.window) - self.used, math.ceil(self.window_ends - now)
            )
        return reply

    def within_rate(self, now: float) -> bool:
        site = self.site
        if site.rate == math.inf:
            return True
        if site.ban:
            return not self.is_banned(now)
        if site.window:
            while now >= self.window_ends:
                self.window_ends, self.used = self.window_ends + site.window, 0
            self.used += 1
            return self.used <= site.rate * site.window
        self.tokens = min(site.burst, self.tokens + (now - self.refilled) * site.rate)
        self.refilled = now
        if self.tokens < 1:
            return False
        self.tokens -= 1
        return True

    def is_banned(self, now: float) -> bool:
        site = self.site
        if self.bans and now < self.bans[-1] + site.ban:
            return True
        self.recent.append(now)
        while self.recent[0] < now - site.window:
            self.recent.popleft()
        if len(self.recent) > site.rate * site.window:
            self.bans.append(now)
            self.recent.clear()
        return False

    def work(self) -> float:
        if self.site.pages == "uneven":
            return self.site.latency * (4 if self.rng.random() < 0.2 else 0.25)
        if self.site.pages == "lognormal":
            return self.site.latency * self.rng.lognormvariate(-0.32, 0.8)  # the mean is 1
        return self.site.latency * self.rng.uniform(0.99, 1.01)


@dataclass
class Result:
    pages: int = 0
    refusals: list[float] = field(default_factory=list)  # their times
    seconds: float = 0.0
    possible: float = 0.0  # pages that the bound allowed in that time
    waited: float = 0.0
    trace: list[tuple[float, float]] = field(default_factory=list)  # time and limit at each page

    @property
    def share(self) -> float:
        return self.pages / self.possible

    @property
    def refused(self) -> float:
        return len(self.refusals) / self.pages

    @property
    def latency(self) -> float:
        return self.waited / self.pages


@dataclass(frozen=True)
class Course:
    site: Site
    pages: int = 6000
    ceiling: int = 500
    # From this many seconds on, these fields of the site have these values.
    changes: tuple[tuple[float, dict[str, float]], ...] = ()

    def run(self, seed: int) -> Result:
        return Crawl(self, seed).run()


class Crawl:
    def __init__(self, course: Course, seed: int) -> None:
        self.course, self.rng = course, random.Random(seed)
        self.server = Server(course.site, self.rng)
        self.limiter, self.timer = Limiter(course.ceiling), math.inf
        self.events: list[tuple[float, int, Callable[..., None], tuple[object, ...]]] = []
        self.order = itertools.count()
        self.now, self.queued, self.result = 0.0, course.pages, Result()

    def run(self) -> Result:
        self.at(START_UP + self.rng.random() * 0.01, self.send)
        for moment, fields in self.course.changes:
            self.at(moment, self.change, fields)
        while self.result.pages < self.course.pages:
            self.now, _, action, arguments = heapq.heappop(self.events)
            action(*arguments)
        self.change({})
        return self.result

    def at(self, moment: float, action: Callable[..., None], *arguments: object) -> None:
        heapq.heappush(self.events, (moment, next(self.order), action, arguments))

    def travel(self) -> float:
        return self.server.site.network * self.rng.uniform(0.95, 1.05) + self.rng.random() * 0.0005

    def change(self, fields: dict[str, float]) -> None:
        result, site = self.result, self.server.site
        result.possible += (self.now - result.seconds) * site.bound(self.course.ceiling)
        result.seconds, self.server.site = self.now, replace(site, **fields)

    def send(self) -> None:
        limiter = self.limiter
        while self.queued and (ready := limiter.ready_at()) <= self.now:
            self.queued -= 1
            limiter.start(self.now)
            self.at(self.now + self.travel(), self.arrive, self.now)
        if self.queued and ready < math.inf:
            tick = (math.floor(ready / TIMER_GRAIN) + 1) * TIMER_GRAIN
            if not self.now < self.timer <= tick + TIMER_GRAIN:
                self.timer = tick + self.rng.random() * TIMER_GRAIN / 2
                self.at(self.timer, self.send)

    def arrive(self, sent: float) -> None:
        reply = self.server.reply(self.now)
        self.at(self.now + reply.seconds + self.travel(), self.receive, sent, reply)

    def receive(self, sent: float, reply: Reply) -> None:
        limiter = self.limiter
        limiter.finish(self.now, sent, reply.signal, wait=reply.wait, lag=TIMER_GRAIN)
        if reply.quota:
            limiter.quota(self.now, reply.quota)
        if reply.signal is Signal.OK:
            limiter.answered(sent)
            self.result.pages += 1
            self.result.waited += reply.seconds
            self.result.trace.append((self.now, limiter.limit))
        else:
            limiter.shut_out(self.now, sent, True, may_be_outage=reply.signal is Signal.DOUBTFUL)
            self.queued += 1
            if not reply.seconds:
                self.result.refusals.append(self.now)
        self.send()
