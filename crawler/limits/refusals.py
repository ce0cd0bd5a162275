"""What a refusal calls for: a lower level, a wait, or nothing.

Refusals of requests that were already on their way are old news. Refusals with no page between
them mean that the site wants time, so they lengthen a wait and leave the level alone.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

from crawler.limits.search import Search
from crawler.limits.strays import Strays

FIRST_WAIT, LONGEST_WAIT = 0.05, 60.0
LONGEST_503_WAIT = 0.5  # a long run of 503s is an outage or bad pages, and no limit to wait out


@dataclass(slots=True)
class Refusals:
    search: Search = field(default_factory=Search)
    strays: Strays = field(default_factory=Strays)
    before_503s: Search | None = None  # to return to if slowing down does not cure them
    answered_at: float = -math.inf

    @property
    def shut_out(self) -> bool:
        """Whether the site keeps refusing, so that one request at a time is enough to ask."""
        return self.search.wait > 2 * FIRST_WAIT and not self.search.pages

    def served(self) -> None:
        """A page that was asked for since the last cut has come."""
        self.search.pages += 1
        self.strays.page()
        if not self.strays.uncured:
            self.before_503s = None

    def refused(
        self, now: float, sent: float, load: int, window: float, latency: float, pause: float
    ) -> float:
        """Return the seconds to wait. `pause` is the answer's Retry-After."""
        search = self.search
        search.refusals += 1
        if sent <= self.answered_at:
            return 0.0
        self.answered_at = now
        if search.pages or search.cut_at == -math.inf:
            search.refused(now, sent, load, window, latency, pause)
        else:
            search.wait = min(max(FIRST_WAIT, search.gap, 2 * search.wait), LONGEST_WAIT)
        return search.wait

    def unavailable(
        self, now: float, sent: float, load: int, window: float, latency: float
    ) -> float:
        """The same for a bare 503, which may be no refusal at all."""
        search, strays = self.search, self.strays
        if sent <= self.answered_at or not strays.unavailable():
            search.refusals += 1
            return 0.0
        self.before_503s = self.before_503s or replace(search)
        if strays.futile():
            self.search, self.before_503s = self.before_503s, None
            return 0.0
        if search.refused_level:
            window *= 1 - strays.recent  # the level passed the limit while we were making sure
        search.wait = min(self.refused(now, sent, load, window, latency, 0.0), LONGEST_503_WAIT)
        return search.wait
