"""A congestion window, as in TCP's CUBIC: cut it at a refusal, and return to that size slowly.

Its size is a number of open requests, with starts spaced by round trip / size. It is fractional,
and far below 1 on a quick site with a low rate limit.
"""

import math
from dataclasses import dataclass

INITIAL_SIZE, GENTLE_SIZE = 8.0, 2.0
RAMP_PER_SECOND = 16.0
RAMP_SECONDS = 0.5  # a longer round trip earns no more growth than this one: fourfold
QUICK = 0.02  # nor a shorter one less than this, or a site quicker than our parsing would creep up
LEAST_CUT, DEEPEST_CUT = 0.07, 0.5
LIKELY_BURST = 10  # pages that a rate limit may let through beyond its rate
LONG_WAIT, LONGEST_GAP = 2.0, 60.0  # seconds
MOST_COST = 30  # refusals

# A cycle is the way back to a refused size. It makes the next refusal cheap by every measure.
CYCLE_PAGES_PER_REFUSAL = 60
CYCLE_SECONDS = 4.0
CYCLE_ROUND_TRIPS = 15
CYCLE_PAUSES = 50
BLOCK_PAUSE = 10.0  # a likely block weighs as much as a Retry-After of this many seconds
REMEMBERED_PAUSE = 1.2  # and an earlier job's limit as this many, for a cycle of a minute

# What a resumed crawl needs: its key in the store, and its attribute here.
STORED = {
    "level": "size",
    "refused_level": "refused_size",
    "round_trip": "round_trip",
    "by_rate": "by_rate",
    "depth": "depth",
    "pause": "pause",
    "progress": "progress",
}


@dataclass(slots=True)
class CongestionWindow:
    size: float = INITIAL_SIZE
    round_trip: float = 0.0  # 0 until a page has come
    # Whether the site seems to count requests a second rather than open ones. Then `round_trip`
    # is frozen, so that the pace is steady whatever the pages take.
    by_rate: bool = False
    votes: int = 0  # for rate, less those against

    # The last cut.
    cut_at: float = -math.inf
    refused_size: float = 0.0  # 0 until the first
    depth: float = 0.0  # as a share of the refused size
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
        return min(self.round_trip / self.size, LONGEST_GAP)

    def open_requests(self, latency: float) -> float:
        """The mean number of open requests at this size."""
        return self.size * latency / self.round_trip if self.by_rate else self.size

    def grow(self, latency: float) -> None:
        """Grow by one page's worth. Counting in pages means that an idle domain does not grow."""
        size = self.size + RAMP_PER_SECOND ** min(max(latency, QUICK), RAMP_SECONDS) - 1
        if self.refused_size:
            seconds = max(CYCLE_SECONDS, CYCLE_ROUND_TRIPS * latency, CYCLE_PAUSES * self.pause)
            rate = self.refused_size * (1 - self.depth) / self.round_trip
            self.progress += 1 / max(seconds * rate, CYCLE_PAGES_PER_REFUSAL * self.cost)
            # A cubic: quick at first, flat around the refused size, then ever quicker in case
            # the limit has been raised.
            beyond = self.progress - 1
            steepness = self.depth if beyond < 0 else DEEPEST_CUT
            size = min(size, self.refused_size * (1 + steepness * beyond**3))
        self.size = size

    def refused(
        self, now: float, sent: float, load: int, size: float, latency: float, pause: float
    ) -> None:
        """Cut from the `size` that was in use. `load` requests were open."""
        lasted, self.cut_at = now - self.cut_at, now
        wait, self.wait = self.wait, 0.0
        if not latency:
            # Only the opening burst was refused, which says little: ramp up from lower down.
            self.size = max(1.0, size / 2)
            return
        crowded = self._crowded(sent, load, latency)
        self._vote(crowded, told=pause > 0)
        depth = DEEPEST_CUT
        if self.refused_size:
            size = min(size, self.peak - 1 if crowded else self.peak)
            if wait > LONG_WAIT:
                # We were shut out for that share of the time: a fixed window, used up early.
                size *= max(1 - 1.2 * wait / lasted, 0.25)
            elif lasted < LONG_WAIT and self.pages < LIKELY_BURST and size < 2 and not self.pause:
                # The last cut was not nearly enough. What got through since shows the limit.
                size = min(size, latency * (self.pages + 1) / lasted / (1 - DEEPEST_CUT))
            # The sooner the refusal came, the further we were above the limit. A rate limit is
            # slower to show, since it lets a burst through first.
            grace = 2 if crowded else min(2 + size / latency / 10, LIKELY_BURST)
            depth = min(DEEPEST_CUT, LEAST_CUT + grace / (self.pages + grace))
        self._cut(size, depth, latency, pause)

    def halve(self, size: float, latency: float) -> None:
        self._cut(size, 0.5, latency, BLOCK_PAUSE)

    def step_back(self) -> None:
        """Begin a slow cycle just under the size that an earlier job has reached."""
        if self.refused_size:
            self.refused_size = max(self.refused_size, self.size)
            self.size = min(self.size, self.refused_size * (1 - LEAST_CUT))
            self.depth, self.progress = 1 - self.size / self.refused_size, 0.0
            self.pause = max(self.pause, REMEMBERED_PAUSE)

    def learnt(self) -> dict[str, float]:
        return {key: float(getattr(self, name)) for key, name in STORED.items()}

    def restore(self, learnt: dict[str, float]) -> None:
        for key, name in STORED.items():
            setattr(self, name, learnt[key])
        self.by_rate = bool(self.by_rate)

    def _crowded(self, sent: float, load: int, latency: float) -> bool:
        """Whether a refusal came with unusually many requests open, as one from a cap would."""
        if self.by_rate:
            usual = self.open_requests(latency)
            return load > max(usual + 1.5, (usual + self.peak) / 2) and self.peak > 1
        return self.peak > 1 and sent - self.peak_at <= 2 * latency

    def _vote(self, crowded: bool, told: bool) -> None:
        """Decide whether the site limits the rate or the open requests.

        Retry-After suggests a rate. One refusal can mislead, so a change takes two.
        """
        if not self.refused_size:
            self.by_rate = told or not crowded  # only a guess: the ramp always looks crowded
            return
        vote = -1 if crowded else 2 if told else 1
        self.votes = min(max(self.votes + vote, -2), 2)
        if self.votes:
            self.by_rate = self.votes > 0

    def _cut(self, size: float, depth: float, latency: float, pause: float) -> None:
        self.refused_size = max(size, latency / LONGEST_GAP if latency else 1)
        self.size = self.refused_size * (1 - depth)
        self.depth, self.round_trip, self.pause = depth, latency, pause
        # A deep cut is a guess, and its refusals are not what later ones will cost.
        self.cost = min(max(self.refusals, 1), MOST_COST) if depth < DEEPEST_CUT else 1
        self.pages, self.refusals, self.progress = 0, 0, 0.0
        self.peak = min(self.peak, math.ceil(self.size))
