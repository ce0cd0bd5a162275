"""When a domain's next request may start.

The user's limits are ceilings. Below them the tightest of three decides: what the site refuses
(search.py), what slows it down (strain.py) and what it announces (allowance.py).
"""

from __future__ import annotations

import math
from dataclasses import replace
from enum import Enum, auto

from crawler.limits.allowance import Allowance
from crawler.limits.headers import Quota
from crawler.limits.pace import Pace
from crawler.limits.search import Search
from crawler.limits.strain import Strain
from crawler.limits.strays import Strays

FIRST_WAIT, LONGEST_WAIT = 0.05, 60.0
LONGEST_503_WAIT = 0.5  # a long run of 503s is an outage or bad pages, and no limit to wait for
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
        self._search, self._strain, self._strays = Search(), Strain(), Strays()
        self._allowance = Allowance()
        self._before_503s: Search | None = None
        self._answered_at = -math.inf  # refusals of requests sent until then are old news
        self._paused_by = ""
        self._slots, self._gap = math.inf, 0.0
        self._settle()

    @property
    def limit(self) -> float:
        """The window that was learnt, at most the ceiling."""
        if not self.adaptive:
            return self.ceiling
        return min(self.ceiling, self._search.window(self.latency), self._strain.window)

    @property
    def refusing(self) -> bool:
        """Whether bare 503s count as refusals just now."""
        return self._strays.refusing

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
        self._users_pace.start(now, self.interval)
        if self.adaptive:
            self._sites_pace.start(now, self._gap)
            self._strain.start(now, self.open)
            if self.open > self._search.peak:
                self._search.peak, self._search.peak_at = self.open, now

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
            self.latency += (now - sent - self.latency) / self._pages
        elif outcome is UNSENT:
            self._users_pace.take_back(sent)
            self._sites_pace.take_back(sent)
        if not self.adaptive:
            return
        self._strain.finish(now, sent, outcome is OK or outcome is TIMEOUT, lag)
        if outcome is OK:
            self._served(now, sent)
        elif outcome is REFUSED:
            self._refused(now, sent, wait or 0.0, LONGEST_WAIT)
        elif outcome is UNAVAILABLE:
            self._unavailable(now, sent)
        elif outcome is OTHER and not self._search.refused_level and self.limit < self.ceiling:
            self._search.grow(now - sent)  # or a crawl of only files would never leave the ramp
        self._settle()

    def refused(self, now: float, sent: float) -> None:
        """A page that was finished as OK has turned out to be a captcha."""
        if not self.adaptive:
            return
        search = self._search
        if sent > search.cut_at and search.pages:
            search.pages -= 1
        self._refused(now, sent, 0.0, LONGEST_WAIT)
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
        if self.adaptive and self.ceiling:
            self._search.halve(self._in_use(), self.latency)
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
        if self._search.refused_level:
            return "the site's 429s"
        return "ramping up" if self.ready_at() > now else ""

    def learnt(self) -> dict[str, float]:
        """What a resumed crawl should know, for `restore`."""
        learnt = self._search.learnt() | self._strain.learnt()
        return learnt | {"latency": self.latency} if learnt else {}

    def restore(self, learnt: dict[str, float]) -> None:
        if learnt and self.adaptive:
            self.latency = learnt["latency"]
            self._pages = LATENCY_MEMORY // 10 if self.latency else 0
            self._search.restore(learnt)
            self._strain.restore(learnt)
            self._settle()

    def _served(self, now: float, sent: float) -> None:
        search, strain = self._search, self._strain
        if not search.by_rate:
            search.round_trip = self.latency
        if sent <= search.cut_at:
            return
        search.pages += 1
        self._strays.page()
        if not self._strays.uncured:
            self._before_503s = None
        # Growth that another limit hides is untested, and would all be let loose at once.
        window = search.window(self.latency)
        room = window < self.ceiling * (2 if search.by_rate else 1) and window < 2 * strain.window
        if room and now - sent < 1.5 * strain.too_slow:
            search.grow(self.latency)

    def _refused(self, now: float, sent: float, pause: float, longest_wait: float) -> None:
        search = self._search
        search.refusals += 1
        if sent <= self._answered_at:
            return
        self._answered_at = now
        if search.pages or search.cut_at == -math.inf:
            search.refused(now, sent, self.latency, self._in_use(), pause)
        elif not pause:
            # Nothing has got through since the last cut, so the site wants time, not a lower level.
            search.wait = min(max(FIRST_WAIT, self._gap, 2 * search.wait), longest_wait)
            self._pause(now + search.wait, "the site's 429s")

    def _unavailable(self, now: float, sent: float) -> None:
        search, strays = self._search, self._strays
        if sent <= self._answered_at:
            return
        strays.unavailable()
        if not strays.refusing:
            return
        self._before_503s = self._before_503s or replace(search)
        if strays.futile():
            self._search, self._before_503s = self._before_503s, None
            return
        if search.pages and search.refused_level:
            # It took several 503s to be sure, and meanwhile the level passed the limit.
            search.level *= 1 - strays.recent
            search.refusals += round(strays.excess)
        strays.excess = 0.0
        self._refused(now, sent, 0.0, LONGEST_503_WAIT)

    def _in_use(self) -> float:
        """The window that all the limits together allow."""
        if self.interval and self.latency:
            return min(self.limit, self.latency / self.interval)
        return self.limit

    def _pause(self, until: float, cause: str) -> None:
        if until > self.paused_until:
            self.paused_until, self._paused_by = until, cause

    def _settle(self) -> None:
        """Work out the slots and the gap between starts once, so that `ready_at` is cheap."""
        search, strain = self._search, self._strain
        if not self.adaptive:
            slots = math.inf
        elif search.by_rate:
            slots = 2 * search.window(self.latency) + 2  # slow pages must not break the pace
            self._gap = search.round_trip / search.level
        else:
            slots = search.level
            # Uneven pages free their slots in bunches, which a strict pace would leave idle.
            paced = slots < self.ceiling
            self._gap = search.round_trip / slots / (1 + strain.spread) if paced else 0.0
        if search.wait > 2 * FIRST_WAIT and not search.pages:
            slots = 1
        self._slots = min(slots, strain.window, self._allowance.whole)
