"""Evenly spaced starts. Time that went unused is never made up in a burst."""

from __future__ import annotations

import math
from dataclasses import dataclass

# Timers fire a little late. A pace too fast to shrug that off may catch up by this much.
TIMER_SLACK = 0.002
FAST_GAP = 0.02


@dataclass(slots=True)
class Pace:
    last: float = -math.inf  # when the latest start counts as having been made
    before: float = -math.inf
    started: float | None = None

    def start(self, now: float, gap: float) -> None:
        self.before, self.started = self.last, now
        if 0 < gap < FAST_GAP:
            now = min(now, max(self.last + gap, now - TIMER_SLACK))
        self.last = now

    def take_back(self, started: float) -> None:
        """Only the latest start can be undone: an earlier one has others spaced after it."""
        if started == self.started:
            self.last, self.started = self.before, None
