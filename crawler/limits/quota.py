"""What is left of a quota that the site announces. Open requests count as spent."""

import math
from dataclasses import dataclass

from crawler.limits.headers import Quota

RESET_GRAIN = 1.0  # resets come in whole seconds, so those of one period differ by up to this


@dataclass(slots=True)
class QuotaTracker:
    remaining: float = math.inf
    reset_at: float = -math.inf
    whole: float = math.inf  # the most that a fresh period has been seen to hold

    def update(self, now: float, quota: Quota) -> None:
        known = self.whole if self.whole < math.inf else 0
        self.whole = max(known, quota.remaining + 1)
        reset_at = now + quota.reset
        same_period = now < self.reset_at and reset_at < self.reset_at + RESET_GRAIN
        if same_period:
            # Responses overtake one another, and the lowest count is the latest.
            self.remaining = min(self.remaining, quota.remaining)
            self.reset_at = min(self.reset_at, reset_at)
        else:
            self.remaining, self.reset_at = quota.remaining, reset_at
