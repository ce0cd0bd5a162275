"""Limits open requests when a site slows down, and lifts that limit if it does not help.

Latency is judged on batches in sending order, one batch at a time: in order of arrival the quick
pages come first, and a mix of quick and slow ones would look like a trend.
"""

import math
from dataclasses import dataclass, field
from typing import Self

SINGLE_REQUESTS = 5  # that a gentle start sends one at a time, to see the site's idle latency
FIRST_BATCH, SMALLEST_BATCH, LARGEST_BATCH = 8, 24, 200
PRECISION = 0.1  # batches are sized for this relative error in their mean
TOLERATED = 0.6  # delay that counts as strain, as a share of the best latency
HARMLESS = 0.05  # seconds of delay that never do
# Latency after halving the limit, as a share of that before. Full relief means that requests
# were still queueing, so the limit is halved again.
NO_RELIEF, FULL_RELIEF = 0.85, 0.62
LOOP_TURNS = 10  # a response takes several turns of our event loop, and each is late by the lag


@dataclass(slots=True)
class TimingBatch:
    """The timings of a batch of requests."""

    size: int = FIRST_BATCH
    first: float = math.inf  # when its first and last requests were sent
    last: float = -math.inf
    started: int = 0
    finished: int = 0
    load: int = 0  # this and the following are sums
    timed: int = 0
    seconds: float = 0.0
    squares: float = 0.0
    lag: float = 0.0


@dataclass(slots=True)
class LatencyController:
    batch: TimingBatch = field(default_factory=TimingBatch)
    limit: float = math.inf
    best: float = math.inf  # the site's latency when we do not strain it
    best_of: float = SMALLEST_BATCH  # pages
    too_slow: float = math.inf
    spread: float = 0.0  # variance of the latency over its squared mean
    before_halving: float = 0.0  # the latency then, while the batch after a halving is under way

    @classmethod
    def new(cls, is_gentle: bool) -> Self:
        """After a gentle start the first batch holds only requests that went one at a time."""
        return cls(TimingBatch(SINGLE_REQUESTS if is_gentle else FIRST_BATCH))

    def start(self, now: float, open_requests: int) -> None:
        batch = self.batch
        # Requests are known by their time alone, so all that share one join the same batch.
        if batch.started < batch.size or now == batch.last:
            if not batch.started:
                batch.first = now
            batch.last = now
            batch.started += 1
            batch.load += open_requests

    def finish(self, now: float, sent: float, timed: bool, lag: float) -> bool:
        """Record a timing. Returns whether the limit has been lowered."""
        batch, before = self.batch, self.limit
        if not batch.first <= sent <= batch.last:
            return False
        batch.finished += 1
        if timed:
            seconds = now - sent
            batch.timed += 1
            batch.seconds += seconds
            batch.squares += seconds * seconds
            batch.lag += lag
        if batch.finished >= batch.started >= batch.size:
            if batch.seconds and 2 * batch.timed >= batch.started:
                self._judge(batch)
            # A noisy site needs large batches, but not while it is held to a low limit.
            size = min(self.spread / PRECISION**2, 8 * self.limit, LARGEST_BATCH)
            self.batch = TimingBatch(max(int(size), SMALLEST_BATCH))
        return self.limit < before

    def learnt(self) -> dict[str, float]:
        return {"window": self.limit, "best": self.best} if self.limit < math.inf else {}

    def restore(self, learnt: dict[str, float]) -> None:
        self.limit, self.best = learnt.get("window", math.inf), learnt.get("best", self.best)

    def _judge(self, batch: TimingBatch) -> None:
        mean, load = batch.seconds / batch.timed, batch.load / batch.started
        spread = max(0.0, batch.squares / batch.timed / mean**2 - 1)
        self.spread += (spread - self.spread) / (1 if spread > self.spread else 4)
        low, high = mean / self._noise(batch.timed), mean * self._noise(batch.timed)

        # The best batch may have been a lucky one, so it counts at the top of its margin.
        best = self.best * self._noise(self.best_of)
        if high < best:
            best, self.best, self.best_of = high, mean, batch.timed
        delay = max(TOLERATED * best, HARMLESS + LOOP_TURNS * batch.lag / batch.timed)
        self.too_slow = best + delay

        before, self.before_halving = self.before_halving, 0.0
        if before and mean > best + delay / 2 and high > before * NO_RELIEF:
            # It was not our load. This is how the site is now.
            self.best, self.best_of = mean, batch.timed
            self.limit, self.too_slow = math.inf, high * (1 + TOLERATED)
        elif low > self.too_slow or mean < before * FULL_RELIEF:
            self.limit, self.before_halving = max(1.0, min(load, self.limit) // 2), mean
        elif self.limit < 4 * load:
            # By Little's law this aims at a short queue, so that the site is never idle.
            self.limit *= min(max((best + delay / 2) / mean, 1), 2)
        else:
            self.limit = math.inf

    def _noise(self, pages: float) -> float:
        """The factor by which the mean of so many pages may be off: two standard errors."""
        return math.exp(2 * math.sqrt(self.spread / pages))
