"""When a domain's next request may start.

The user's limits are ceilings. Below them the tightest of three decides: what the site refuses
(refusals.py), what slows it down (strain.py) and what it announces (allowance.py).
"""

from __future__ import annotations

import math
from enum import Enum, auto

from crawler.limits.allowance import Allowance
from crawler.limits.headers import Quota
from crawler.limits.pace import TIMER_SLACK, Pace
from crawler.limits.refusals import Refusals
from crawler.limits.search import FIRST_LEVEL
from crawler.limits.strain import Strain

LEAST_LATENCY = 0.0001  # a coarse clock can make it 0
MOST_LAG = 0.05  # that the site's pace makes up for
LATENCY_MEMORY = 100  # pages


class Outcome(Enum):
    OK = auto()  # a page came
    REFUSED = auto()  # 429, or 503 with Retry-After
    UNAVAILABLE = auto()  # a bare 503
    TIMEOUT = auto()
    OTHER = auto()  # says nothing about load: a 404, a redirect, a dropped connection, a long file
    UNSENT = auto()  # the slot was taken but nothing went out


OK, REFUSED, UNAVAILABLE, TIMEOUT, OTHER, UNSENT = Outcome  # globals are quicker to look up


class Limiter:
    """Times are monotonic seconds. `ceiling` and `interval` may be changed at any time."""

    def __init__(self, ceiling: int, interval: float = 0.0, adaptive: bool = True) -> None:
        self.ceiling = ceiling
        self.interval = interval
        self.adaptive = adaptive
        self.open = 0
        self.paused_until = 0.0
        self.latency = 0.0
        self._pages = 0
        self._users_pace, self._sites_pace = Pace(), Pace()
        self._refusals, self._strain, self._allowance = Refusals(), Strain(), Allowance()
        self._paused_by = ""
        self._slots, self._gap, self._lag = math.inf, 0.0, 0.0
        self._settle()

    @property
    def limit(self) -> float:
        """The window that was learnt, at most the ceiling."""
        if not self.adaptive:
            return self.ceiling
        return min(self.ceiling, self._refusals.search.window(self.latency), self._strain.window)

    @property
    def refusing(self) -> bool:
        """Whether bare 503s count as refusals just now."""
        return self._refusals.strays.refusing

    def ready_at(self) -> float:
        """The earliest time of the next start; infinite while all slots are taken."""
        if self.open >= self.ceiling or self.open >= self._slots:
            return math.inf
        ready = self.paused_until
        if self.interval:
            ready = max(ready, self._users_pace.last + self.interval)
        if self._gap:
            ready = max(ready, self._sites_pace.last + self._gap)
        if self.open >= self._allowance.remaining:
            ready = max(ready, self._allowance.reset_at)
        return ready

    def start(self, now: float) -> None:
        self.open += 1
        self._users_pace.start(now, self.interval)  # even with none, since one may be set later
        if self.adaptive:
            if self._gap:
                self._sites_pace.start(now, self._gap, TIMER_SLACK + min(self._lag, MOST_LAG))
            self._strain.start(now, self.open)
            search = self._refusals.search
            if self.open > search.peak:
                search.peak, search.peak_at = self.open, now

    def finish(
        self,
        now: float,
        sent: float,
        outcome: Outcome,
        *,
        wait: float | None = None,
        lag: float = 0.0,
    ) -> None:
        """`wait` is the answer's Retry-After, and `lag` how late our event loop is running."""
        self.open -= 1
        if wait:
            self._pause(now + wait, "the site's Retry-After")
        if outcome is OK:
            if self._pages < LATENCY_MEMORY:
                self._pages += 1
            self.latency += ((now - sent or LEAST_LATENCY) - self.latency) / self._pages
        elif outcome is UNSENT:
            self._users_pace.take_back(sent)
            self._sites_pace.take_back(sent)
        if not self.adaptive:
            return
        self._lag = lag
        self._strain.finish(now, sent, outcome is OK or outcome is TIMEOUT, lag)
        if outcome is OK:
            self._served(now, sent)
        elif outcome is REFUSED:
            self._refused(now, sent, wait or 0.0)
        elif outcome is UNAVAILABLE:
            self._refused(now, sent, None)
        elif outcome is OTHER and not self._refusals.search.refused_level and self._has_room():
            self._refusals.search.grow(now - sent)  # or a crawl of files would never speed up
        self._settle()

    def refused(self, now: float, sent: float) -> None:
        """A page that was finished as OK has turned out to be a captcha."""
        if not self.adaptive:
            return
        search = self._refusals.search
        if sent > search.cut_at and search.pages:
            search.pages -= 1
        self._refused(now, sent, 0.0)
        self._settle()

    def quota(self, now: float, quota: Quota) -> None:
        self._allowance.update(now, quota)
        if not self._allowance.remaining:
            self._pause(self._allowance.reset_at, "the site's quota")
        self._settle()

    def pause(self, until: float) -> None:
        self._pause(until, "")

    def halve(self) -> None:
        """After a likely block: halve the limit that the crawl returns to."""
        if self.adaptive:
            self._refusals.search.halve(self._in_use(), self.latency)
            self._settle()

    def held_by(self, now: float) -> str:
        """What keeps the domain from going faster, for the live view."""
        if now < self.paused_until:
            return self._paused_by
        allowance = self._allowance
        if self.open >= allowance.whole or (
            self.open >= allowance.remaining and now < allowance.reset_at
        ):
            return "the site's quota"
        if self.open >= self.ceiling:
            return "your limit"
        if self.interval > self._gap and now < self._users_pace.last + self.interval:
            return "your rate"
        if self.limit >= self.ceiling:
            return ""
        if self.limit == self._strain.window:
            return "the site's latency"
        if self._refusals.search.refused_level:
            return "the site's 429s"
        return "ramping up" if self.ready_at() > now else ""

    def learnt(self) -> dict[str, float]:
        """What a resumed crawl should know, for `restore`."""
        search, strained = self._refusals.search, self._strain.learnt()
        if not (search.refused_level or strained):
            return {}
        return search.learnt() | strained | {"latency": self.latency}

    def restore(self, learnt: dict[str, float]) -> None:
        if learnt and self.adaptive:
            self.latency = learnt["latency"]
            self._pages = LATENCY_MEMORY // 10 if self.latency else 0
            self._refusals.search.restore(learnt)
            self._strain.restore(learnt)
            self._settle()

    def _served(self, now: float, sent: float) -> None:
        search, strain = self._refusals.search, self._strain
        if not search.by_rate:
            search.round_trip = self.latency
        if sent > search.cut_at:
            self._refusals.served()
            if self._has_room() and now - sent < 1.5 * strain.too_slow:
                search.grow(self.latency)

    def _has_room(self) -> bool:
        """Growth that goes unused is untested, and would later be let loose all at once."""
        search = self._refusals.search
        window = search.window(self.latency)
        return (
            window < self.ceiling * (2 if search.by_rate else 1)
            and window < 2 * self._strain.window
            and window < 4 * search.peak + FIRST_LEVEL
        )

    def _refused(self, now: float, sent: float, pause: float | None) -> None:
        """`pause` is the Retry-After, 0 if there was none, and None for a bare 503."""
        facts = now, sent, self.open + 1, self._in_use(), self.latency
        if pause is None:
            wait = self._refusals.unavailable(*facts)
        else:
            wait = self._refusals.refused(*facts, pause)
        if wait:
            self._pause(now + wait, "the site's 429s")

    def _in_use(self) -> float:
        """The window that all the limits together allow."""
        window = self.limit or self._refusals.search.window(self.latency)  # the ceiling may be 0
        if self.interval and self.latency:
            return min(window, self.latency / self.interval)
        return window

    def _pause(self, until: float, cause: str) -> None:
        if until > self.paused_until:
            self.paused_until, self._paused_by = until, cause

    def _settle(self) -> None:
        """Work out the slots and the gap between starts once, so that `ready_at` is cheap."""
        search, strain = self._refusals.search, self._strain
        if not self.adaptive:
            slots = math.inf
        elif search.by_rate:
            slots = 2 * search.window(self.latency) + 2  # slow pages must not break the pace
            self._gap = search.gap
        else:
            slots = search.level
            # Uneven pages free their slots in bunches, which a strict pace would leave idle.
            self._gap = search.gap / (1 + strain.spread) if slots < self.ceiling else 0.0
        if search.wait and self._refusals.shut_out:
            slots = 1
        self._slots = min(slots, strain.window, self._allowance.whole)
