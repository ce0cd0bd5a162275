"""When a domain's next request may start. The user's limits are ceilings."""

from __future__ import annotations

import math
from enum import Enum, auto

from crawler.limits.headers import Quota


class Outcome(Enum):
    OK = auto()
    REFUSED = auto()
    UNAVAILABLE = auto()
    TIMEOUT = auto()
    OTHER = auto()
    UNSENT = auto()


class Limiter:
    def __init__(self, ceiling: int, interval: float = 0.0, adaptive: bool = True) -> None:
        self.ceiling = ceiling
        self.interval = interval
        self.adaptive = adaptive
        self.open = 0
        self.paused_until = 0.0
        self.latency = 0.0
        self._window = 8.0 if adaptive else math.inf
        self._started = self._cut_at = -math.inf

    @property
    def limit(self) -> float:
        return min(self._window, self.ceiling)

    @property
    def refusing(self) -> bool:
        return False

    def ready_at(self) -> float:
        if self.open >= self.limit:
            return math.inf
        return max(self.paused_until, self._started + self.interval)

    def start(self, now: float) -> None:
        self.open += 1
        self._started = now

    def finish(
        self,
        now: float,
        sent: float,
        outcome: Outcome,
        *,
        wait: float | None = None,
        lag: float = 0.0,
    ) -> None:
        self.open -= 1
        if outcome is Outcome.OK:
            self.latency += (now - sent - self.latency) / 8
            self._window += 1 if self._cut_at < 0 else 0.01
        elif outcome is Outcome.REFUSED:
            self.refused(now, sent)
        elif outcome is Outcome.UNSENT and sent == self._started:
            self._started = -math.inf
        if wait:
            self.pause(now + wait)

    def refused(self, now: float, sent: float) -> None:
        if sent > self._cut_at:
            self._cut_at = now
            self.halve()
            self.pause(now + 0.25)

    def quota(self, now: float, quota: Quota) -> None:
        if quota.remaining <= self.open:
            self.pause(now + quota.reset)

    def pause(self, until: float) -> None:
        self.paused_until = max(self.paused_until, until)

    def halve(self) -> None:
        self._window = max(1.0, self.limit / 2)

    def held_by(self, now: float) -> str:
        return ""

    def learnt(self) -> dict[str, float]:
        return {}

    def restore(self, learnt: dict[str, float]) -> None:
        pass
