"""When a domain's next request may start.

The user's limits are ceilings. Below them the tightest of three decides: what the site refuses
(refusals.py), what slows it down (latency.py) and what it announces (quota.py).
"""

import math
from enum import Enum, auto

from crawler.limits.headers import Quota
from crawler.limits.latency import LatencyController
from crawler.limits.pace import TIMER_SLACK, Pacer
from crawler.limits.quota import QuotaTracker
from crawler.limits.refusals import RefusalController
from crawler.limits.window import INITIAL_SIZE

LEAST_LATENCY = 0.0001  # a coarse clock can make it 0
MOST_LAG = 0.05  # that the site's pace makes up for
LATENCY_MEMORY = 100  # pages


class Signal(Enum):
    """What a finished request says about the load on the site."""

    OK = auto()  # a page came
    REFUSED = auto()  # the site asks us to slow down
    UNAVAILABLE = auto()  # a 503 that may or may not be a refusal
    TIMEOUT = auto()
    OTHER = auto()  # says nothing about load: a 404, a redirect, a dropped connection, a long file
    UNSENT = auto()  # the slot was taken but nothing went out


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
        self._users_pace, self._sites_pace = Pacer(), Pacer()
        self._refusals, self._quota = RefusalController(), QuotaTracker()
        self._latency_controller = LatencyController()
        self._paused_by = ""
        self._slots, self._gap, self._lag = math.inf, 0.0, 0.0
        self._settle()

    @property
    def limit(self) -> float:
        """The window that was learnt, at most the ceiling."""
        if not self.adaptive:
            return self.ceiling
        return min(
            self.ceiling,
            self._refusals.window.open_requests(self.latency),
            self._latency_controller.limit,
        )

    @property
    def refusing(self) -> bool:
        """Whether bare 503s count as refusals just now."""
        return self._refusals.classifier.refusing

    def ready_at(self) -> float:
        """The earliest time of the next start; infinite while all slots are taken."""
        if self.open >= self.ceiling or self.open >= self._slots:
            return math.inf
        ready = self.paused_until
        if self.interval:
            ready = max(ready, self._users_pace.last + self.interval)
        if self._gap:
            ready = max(ready, self._sites_pace.last + self._gap)
        if self.open >= self._quota.remaining:
            ready = max(ready, self._quota.reset_at)
        return ready

    def start(self, now: float) -> None:
        self.open += 1
        self._users_pace.start(now, self.interval)  # even with none, since one may be set later
        if self.adaptive:
            if self._gap:
                self._sites_pace.start(now, self._gap, TIMER_SLACK + min(self._lag, MOST_LAG))
            self._latency_controller.start(now, self.open)
            window = self._refusals.window
            if self.open > window.peak:
                window.peak, window.peak_at = self.open, now

    def finish(
        self,
        now: float,
        sent: float,
        signal: Signal,
        *,
        wait: float | None = None,
        lag: float = 0.0,
    ) -> None:
        """Free a slot. `wait` is the Retry-After, and `lag` how late our event loop is running."""
        self.open -= 1
        if wait:
            self._pause(now + wait, "the site's Retry-After")
        if signal is Signal.OK:
            if self._pages < LATENCY_MEMORY:
                self._pages += 1
            self.latency += ((now - sent or LEAST_LATENCY) - self.latency) / self._pages
        elif signal is Signal.UNSENT:
            self._users_pace.take_back(sent)
            self._sites_pace.take_back(sent)
        if not self.adaptive:
            return
        self._lag = lag
        is_timed = signal is Signal.OK or signal is Signal.TIMEOUT
        self._latency_controller.finish(now, sent, is_timed, lag)
        if signal is Signal.OK:
            self._served(now, sent)
        elif signal is Signal.REFUSED:
            self._refused(now, sent, wait or 0.0)
        elif signal is Signal.UNAVAILABLE:
            self._refused(now, sent, None)
        elif signal is Signal.OTHER and not self._refusals.window.refused_size and self._may_grow():
            self._refusals.window.grow(now - sent)  # or a crawl of files would never speed up
        self._settle()

    def refused(self, now: float, sent: float) -> None:
        """Count a request that has finished as a refusal after all, as for a captcha."""
        if not self.adaptive:
            return
        window = self._refusals.window
        if sent > window.cut_at and window.pages:
            window.pages -= 1
        self._refused(now, sent, 0.0)
        self._settle()

    def quota(self, now: float, quota: Quota) -> None:
        self._quota.update(now, quota)
        if not self._quota.remaining:
            self._pause(self._quota.reset_at, "the site's quota")
        self._settle()

    def pause(self, until: float) -> None:
        self._pause(until, "")

    def halve(self) -> None:
        """Halve the limit that the crawl returns to after a likely block."""
        if self.adaptive:
            self._refusals.window.halve(self._in_use(), self.latency)
            self._settle()

    def held_by(self, now: float, interval_name: str = "your rate") -> str:
        """What keeps the domain from going faster, for the live view."""
        if now < self.paused_until:
            return self._paused_by
        quota = self._quota
        if self.open >= quota.whole or (self.open >= quota.remaining and now < quota.reset_at):
            return "the site's quota"
        if self.open >= self.ceiling:
            return "your limit"
        if self.interval > self._gap and now < self._users_pace.last + self.interval:
            return interval_name
        if self.limit >= self.ceiling:
            return ""
        if self.limit == self._latency_controller.limit:
            return "the site's latency"
        if self._refusals.window.refused_size:
            return "the site's refusals"
        return "ramping up" if self.ready_at() > now else ""

    def learnt(self) -> dict[str, float]:
        """What a resumed crawl should know, for `restore`."""
        window, slowed = self._refusals.window, self._latency_controller.learnt()
        if not (window.refused_size or slowed):
            return {}
        return window.learnt() | slowed | {"latency": self.latency}

    def restore(self, learnt: dict[str, float]) -> None:
        if learnt and self.adaptive:
            self.latency = learnt["latency"]
            self._pages = LATENCY_MEMORY // 10 if self.latency else 0
            self._refusals.window.restore(learnt)
            self._latency_controller.restore(learnt)
            self._settle()

    def _served(self, now: float, sent: float) -> None:
        window, controller = self._refusals.window, self._latency_controller
        if not window.by_rate:
            window.round_trip = self.latency
        if sent > window.cut_at:
            self._refusals.served()
            if self._may_grow() and now - sent < 1.5 * controller.too_slow:
                window.grow(self.latency)

    def _may_grow(self) -> bool:
        """Whether enough of the window is in use for it to grow.

        Growth that goes unused is untested, and would later be let loose all at once.
        """
        window = self._refusals.window
        allowed = window.open_requests(self.latency)
        return (
            allowed < self.ceiling * (2 if window.by_rate else 1)
            and allowed < 2 * self._latency_controller.limit
            and allowed < 4 * window.peak + INITIAL_SIZE
        )

    def _refused(self, now: float, sent: float, pause: float | None) -> None:
        """Apply a refusal. `pause` is its Retry-After, 0 if it has none, or None for a bare 503."""
        load, in_use = self.open + 1, self._in_use()
        if pause is None:
            wait = self._refusals.unavailable(now, sent, load, in_use, self.latency)
        else:
            wait = self._refusals.refused(now, sent, load, in_use, self.latency, pause)
        if wait:
            self._pause(now + wait, "the site's refusals")

    def _in_use(self) -> float:
        """The window that all the limits together allow."""
        # A worker's ceiling may be 0.
        allowed = self.limit or self._refusals.window.open_requests(self.latency)
        if self.interval and self.latency:
            return min(allowed, self.latency / self.interval)
        return allowed

    def _pause(self, until: float, cause: str) -> None:
        if until > self.paused_until:
            self.paused_until, self._paused_by = until, cause

    def _settle(self) -> None:
        """Work out the slots and the gap between starts once, so that `ready_at` is cheap."""
        window, controller = self._refusals.window, self._latency_controller
        if not self.adaptive:
            slots = math.inf
        elif window.by_rate:
            slots = 2 * window.open_requests(self.latency) + 2  # slow pages must not break the pace
            self._gap = window.gap
        else:
            slots = window.size
            # Uneven pages free their slots in bunches, which a strict pace would leave idle.
            self._gap = window.gap / (1 + controller.spread) if slots < self.ceiling else 0.0
        if window.wait and self._refusals.shut_out:
            slots = 1
        self._slots = min(slots, controller.limit, self._quota.whole)
