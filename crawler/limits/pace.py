"""Evenly spaced starts. Time that went unused is never made up in a burst."""

import math
from dataclasses import dataclass

TIMER_SLACK = 0.002


@dataclass(slots=True)
class Pacer:
    last: float = -math.inf  # when the latest start counts as having been made
    before: float = -math.inf
    started: float | None = None

    def start(self, now: float, gap: float, slack: float = TIMER_SLACK) -> None:
        """Record a start. Timers fire late, so a fast pace may catch up by `slack` seconds."""
        self.before, self.started = self.last, now
        if 0 < gap < 10 * slack:
            now = min(now, max(self.last + gap, now - slack))
        self.last = now

    def take_back(self, started: float) -> None:
        """Undo a start if it is the latest: an earlier one has others spaced after it."""
        if started == self.started:
            self.last, self.started = self.before, None
