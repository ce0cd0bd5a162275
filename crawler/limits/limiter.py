"""When a domain's next request may start.

The user's limits are ceilings. Below them the tightest of four decides: what the site refuses
(refusals.py), what slows it down (latency.py), what it announces (quota.py) and what it has banned
us for (bans.py).
"""

import math
from enum import Enum, auto

from crawler.limits.bans import BanTracker
from crawler.limits.headers import Quota
from crawler.limits.latency import SINGLE_REQUESTS, LatencyController
from crawler.limits.pace import TIMER_SLACK, Pacer
from crawler.limits.quota import QuotaTracker
from crawler.limits.refusals import RefusalController
from crawler.limits.window import INITIAL_SIZE

LEAST_LATENCY = 0.0001  # a coarse clock can make it 0
MOST_LAG = 0.05  # that the site's pace makes up for
SAME_MOMENT = 0.01  # seconds by which a time may shift on its way through the wall clock
LATENCY_MEMORY = 100  # pages
SLOW_PAGE = 0.5  # seconds after which a gentle start sends another request beside those open


class Signal(Enum):
    """What a finished request says about the load on the site."""

    OK = auto()  # a page came
    REFUSED = auto()  # the site asks us to slow down
    DOUBTFUL = auto()  # a bare 503 or a closed connection, which may or may not be a refusal
    FORBIDDEN = auto()  # a 403: the same, once the site is known to limit by it
    TIMEOUT = auto()
    OTHER = auto()  # says nothing about load: a 404, a redirect, a long file
    UNSENT = auto()  # the slot was taken but nothing went out


class Limiter:
    """Times are monotonic seconds. `ceiling` and `interval` may be changed at any time.

    `budget` is the ceiling of all workers together. Unless the user has raised it, the start is
    gentle.
    """

    def __init__(self, budget: int, interval: float = 0.0, adaptive: bool = True) -> None:
        self.budget = self.ceiling = budget
        self.interval = interval
        self.adaptive = adaptive
        self.open = 0
        self.paused_until = 0.0
        self.latency = 0.0
        self.limits_by_403 = False  # whether a page that was forbidden has come on a later try
        self.failures_name = "refusals"  # of the kind that is about to be reported, such as "429s"
        self.finished = self.served = 0  # requests that were sent, and pages that came
        self.pushed_at = -math.inf  # when the site last lowered a limit
        self.bans = BanTracker()
        self._pages = 0  # that `latency` rests on
        self._is_gentle = adaptive and budget <= INITIAL_SIZE
        self._singles = SINGLE_REQUESTS if self._is_gentle else 0  # that have yet to finish
        self._users_pace, self._sites_pace = Pacer(), Pacer()
        self._refusals, self._quota = RefusalController.new(self._is_gentle), QuotaTracker()
        self._latency_controller = LatencyController.new(self._is_gentle)
        self._paused_by, self._refused_by = "", "the site's refusals"
        self._slots, self._gap, self._lag = math.inf, 0.0, 0.0
        self._settle()

    @property
    def limit(self) -> float:
        """The window that was learnt, at most the ceiling."""
        return min(self.ceiling, self._learnt_limit()) if self.adaptive else self.ceiling

    @property
    def rate(self) -> float:
        """The most starts a second that the user's pace and the site's allow."""
        return 1 / gap if (gap := max(self._gap, self.interval)) else math.inf

    @property
    def last_gap(self) -> float:
        """The seconds between the last two starts."""
        return self._users_pace.last - self._users_pace.before

    @property
    def is_held_back(self) -> bool:
        """Whether the site has pushed back, and still allows less than the budget."""
        return self.adaptive and self._has_pushed_back() and self._learnt_limit() < self.budget

    @property
    def has_recovered(self) -> bool:
        """Whether the site has since allowed the whole budget, and what it had refused."""
        window = self._refusals.window
        is_past = window.size >= window.refused_size and self.bans.rate == math.inf
        return is_past and not (self.is_held_back or self.bans.is_in_spell)

    @property
    def idle_latency(self) -> float | None:
        """The site's latency without our load, once that is known."""
        best = self._latency_controller.best
        return best if best < math.inf else None

    @property
    def refusing(self) -> bool:
        """Whether doubtful signals count as refusals just now."""
        return self._refusals.classifier.refusing

    def ready_at(self) -> float:
        """The earliest time of the next start; infinite while all slots are taken."""
        ready = self.paused_until
        if self.open >= self.ceiling:
            return math.inf
        if self.open >= self._slots:
            if not self._is_gentle or self._has_pushed_back() or self.open >= self._quota.whole:
                return math.inf
            ready = max(ready, self._users_pace.last + max(SLOW_PAGE, 2 * self.latency))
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
            if self._gap or self._is_gentle:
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
            self.served += 1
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
        if self._latency_controller.finish(now, sent, is_timed, lag):
            self.pushed_at = now
        if signal is not Signal.UNSENT:
            self.finished += 1
            if self._singles:
                self._singles -= 1
        if signal is Signal.OK:
            self._served(now, sent)
        elif signal is Signal.REFUSED:
            self._refused(now, sent, wait or 0.0)
        elif signal is Signal.DOUBTFUL or (signal is Signal.FORBIDDEN and self.limits_by_403):
            self._refused(now, sent, None)
        elif signal is Signal.OTHER and not self._refusals.window.refused_size and self._may_grow():
            self._refusals.window.grow(now - sent)  # or a crawl of files would never speed up
        self._settle()

    def refused(self, now: float, sent: float, last_hop_sent: float | None = None) -> None:
        """Count a request that has finished as a refusal after all, as for a captcha."""
        if not self.adaptive:
            return
        window = self._refusals.window
        if (last_hop_sent or sent) > window.cut_at and window.pages:
            window.pages -= 1
        self._refused(now, sent, 0.0)
        self._settle()

    def answered(self, sent: float) -> None:
        """Count a response that has proved to be no refusal, gate or server error."""
        if self.bans.is_in_spell:
            self.pushed_at = max(self.pushed_at, sent)
        self.bans.answered(sent)
        if self.bans.rate < math.inf:
            self._settle()

    def shut_out(self, now: float, sent: float, is_site_wide: bool, may_be_outage: bool) -> None:
        """Count a failure of a kind that a ban is made of."""
        if self.adaptive:
            self.bans.refused(now, sent, is_site_wide, may_be_outage)
            if self.bans.is_in_spell:
                self.pushed_at = now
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
        if self._gap and self._gap == 1 / self.bans.rate:
            return "an earlier ban"
        if self.limit == self._latency_controller.limit:
            return "the site's latency"
        if self._refusals.window.refused_size:
            return self._refused_by
        return "ramping up" if self.ready_at() > now else ""

    def learnt(self) -> dict[str, float]:
        """What another run or worker should know, for `restore`."""
        if not self._has_pushed_back():
            return {}
        parts = self._refusals.window, self._refusals.classifier, self._latency_controller
        learnt = {key: value for part in parts for key, value in part.learnt().items()}
        learnt |= self.bans.learnt(self.pushed_at)
        return learnt | {"latency": self.latency, "by_403": float(self.limits_by_403)}

    def restore(self, learnt: dict[str, float], below: bool = False) -> None:
        """Go on from what was learnt, or from just `below` it. Set `pushed_at` first."""
        self._latency_controller.restore(learnt)  # the one limit that can be lifted altogether
        if learnt and self.adaptive:
            self.latency = learnt["latency"]
            self.limits_by_403 = bool(learnt.get("by_403"))
            self._pages = LATENCY_MEMORY // 10 if self.latency else 0
            self._refusals.window.restore(learnt)
            self._refusals.classifier.restore(learnt)
            self.bans.restore(learnt, self.pushed_at)
            if below:
                self._refusals.window.step_back()
        self._settle()

    def skip_start(self, idle_latency: float) -> None:
        """Go on from the start that another run or worker has made."""
        if self.idle_latency is None:
            self._latency_controller.best, self._singles = idle_latency, 0
            self._settle()

    def _has_pushed_back(self) -> bool:
        is_limited = min(self._latency_controller.limit, self.bans.rate) < math.inf
        return is_limited or self.bans.is_in_spell or self._refusals.window.refused_size > 0

    def _learnt_limit(self) -> float:
        return min(
            self._refusals.window.open_requests(self.latency),
            self._latency_controller.limit,
            self.bans.rate * (self.latency or LEAST_LATENCY),
        )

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
            not self._singles
            and allowed < self.ceiling * (2 if window.by_rate else 1)
            and allowed < 2 * self._latency_controller.limit
            and allowed < 4 * window.peak + INITIAL_SIZE
        )

    def _refused(self, now: float, sent: float, pause: float | None) -> None:
        """Apply a refusal. `pause` is its Retry-After or 0; None if the refusal is doubtful."""
        load, in_use = self.open + 1, self._in_use()
        if pause is None:
            wait = self._refusals.doubtful(now, sent, load, in_use, self.latency)
        else:
            wait = self._refusals.refused(now, sent, load, in_use, self.latency, pause)
        if self._refusals.window.cut_at == now:
            self.pushed_at, self._refused_by = now, f"the site's {self.failures_name}"
        if wait:
            self._pause(now + wait, self._refused_by)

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
        if self.bans.rate < math.inf:
            self._gap = max(self._gap, 1 / self.bans.rate)
        if self._singles or (window.wait and self._refusals.shut_out):
            slots = 1
        self._slots = min(slots, controller.limit, self._quota.whole)
