"""The level that a site's refusals allow: fall below a refused level, and return to it slowly.

A level is a number of open requests, with starts spaced by round trip / level. It is fractional,
and far below 1 on a quick site with a low rate limit.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

FIRST_LEVEL = 8.0
RAMP_PER_SECOND = 16.0
RAMP_SECONDS = 0.5  # a longer round trip earns no more growth than this one: fourfold
QUICK = 0.02  # nor a shorter one less than this, or a site quicker than our parsing would creep up
LEAST_CUT, DEEPEST_CUT = 0.08, 0.5
LIKELY_BURST = 10  # pages that a rate limit may let through beyond its rate
LONG_WAIT, LONGEST_GAP = 2.0, 60.0  # seconds
MOST_COST = 30  # refusals

# A cycle is the way back to a refused level. It makes the next refusal cheap by every measure.
CYCLE_PAGES_PER_REFUSAL = 60
CYCLE_SECONDS = 4.0
CYCLE_ROUND_TRIPS = 15
CYCLE_PAUSES = 50
BLOCK_PAUSE = 10.0  # a likely block weighs as much as a Retry-After of this many seconds

LEARNT = ("level", "round_trip", "by_rate", "refused_level", "depth", "pause", "progress")


@dataclass(slots=True)
class Search:
    level: float = FIRST_LEVEL
    round_trip: float = 0.0  # 0 until a page has come
    # Whether the site seems to count requests a second rather than open ones. Then `round_trip`
    # is frozen, so that the pace is steady whatever the pages take.
    by_rate: bool = False
    votes: int = 0  # for rate, less those against

    # The last cut.
    cut_at: float = -math.inf
    refused_level: float = 0.0  # 0 until the first
    depth: float = 0.0  # as a share of the refused level
    pause: float = 0.0  # what it cost, in seconds
    cost: int = 1  # and in refusals

    # Since the last cut.
    pages: int = 0
    refusals: int = 0
    wait: float = 0.0  # the latest wait for refusals to end
    progress: float = 0.0  # in cycles
    peak: int = 0  # open requests
    peak_at: float = -math.inf

    @property
    def gap(self) -> float:
        """The seconds between starts."""
        return min(self.round_trip / self.level, LONGEST_GAP)

    def window(self, latency: float) -> float:
        """The mean number of open requests at this level."""
        return self.level * latency / self.round_trip if self.by_rate else self.level

    def grow(self, latency: float) -> None:
        """Earn one page's growth. Counting in pages means that an idle domain earns none."""
        level = self.level + RAMP_PER_SECOND ** min(max(latency, QUICK), RAMP_SECONDS) - 1
        if self.refused_level:
            seconds = max(CYCLE_SECONDS, CYCLE_ROUND_TRIPS * latency, CYCLE_PAUSES * self.pause)
            rate = self.refused_level * (1 - self.depth) / self.round_trip
            self.progress += 1 / max(seconds * rate, CYCLE_PAGES_PER_REFUSAL * self.cost)
            # A cubic: quick at first, flat around the refused level, then ever quicker in case
            # the limit has been raised.
            beyond = self.progress - 1
            steepness = self.depth if beyond < 0 else DEEPEST_CUT
            level = min(level, self.refused_level * (1 + steepness * beyond**3))
        self.level = level

    def refused(
        self, now: float, sent: float, load: int, level: float, latency: float, pause: float
    ) -> None:
        """Cut from `level`, the window that was in use; `load` requests were open."""
        lasted, self.cut_at = now - self.cut_at, now
        wait, self.wait = self.wait, 0.0
        if not latency:
            # Only the opening burst was refused, which says little: ramp up from lower down.
            self.level = max(1.0, level / 2)
            return
        crowded = self._crowded(sent, load, latency)
        self._vote(crowded, told=pause > 0)
        depth = DEEPEST_CUT
        if self.refused_level:
            level = min(level, self.peak - crowded)
            if wait > LONG_WAIT:
                # We were shut out for that share of the time: a fixed window, used up early.
                level *= max(1 - 1.2 * wait / lasted, 0.25)
            # The sooner the refusal came, the further we were above the limit. A rate limit is
            # slower to show, since it lets a burst through first.
            grace = 2 if crowded else min(2 + level / latency / 10, LIKELY_BURST)
            depth = min(DEEPEST_CUT, LEAST_CUT + grace / (self.pages + grace))
        self._cut(level, depth, latency, pause)

    def halve(self, level: float, latency: float) -> None:
        self._cut(level, 0.5, latency, BLOCK_PAUSE)

    def learnt(self) -> dict[str, float]:
        return {name: float(getattr(self, name)) for name in LEARNT}

    def restore(self, learnt: dict[str, float]) -> None:
        for name in LEARNT:
            setattr(self, name, learnt[name])
        self.by_rate = bool(self.by_rate)

    def _crowded(self, sent: float, load: int, latency: float) -> bool:
        """Whether a refusal came with unusually many requests open, as one from a cap would."""
        if self.by_rate:
            usual = self.window(latency)
            return load > max(usual + 1.5, (usual + self.peak) / 2) and self.peak > 1
        return self.peak > 1 and sent - self.peak_at <= 2 * latency

    def _vote(self, crowded: bool, told: bool) -> None:
        """One refusal can mislead, so changing our mind takes two. Retry-After suggests a rate."""
        if not self.refused_level:
            self.by_rate = told or not crowded  # only a guess: the ramp always looks crowded
            return
        vote = -1 if crowded else 2 if told else 1
        self.votes = min(max(self.votes + vote, -2), 2)
        if self.votes:
            self.by_rate = self.votes > 0

    def _cut(self, level: float, depth: float, latency: float, pause: float) -> None:
        self.refused_level = max(level, latency / LONGEST_GAP if latency else 1)
        self.level = self.refused_level * (1 - depth)
        self.depth, self.round_trip, self.pause = depth, latency, pause
        # A deep cut is a guess, and its refusals are not what later ones will cost.
        self.cost = min(max(self.refusals, 1), MOST_COST) if depth < DEEPEST_CUT else 1
        self.pages, self.refusals, self.progress = 0, 0, 0.0
        self.peak = min(self.peak, math.ceil(self.level))
