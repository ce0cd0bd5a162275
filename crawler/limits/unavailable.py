"""Decides whether 503s without a Retry-After are refusals.

They are only when they come much thicker than is usual for the site, and only for as long as
slowing down may still cure them.
"""

import math
from dataclasses import dataclass

MOST_BY_CHANCE = 0.25  # a larger share of responses is never put down to chance
LONG_MEMORY, SHORT_MEMORY = 100, 32  # responses
CURED_AFTER = 12  # pages in a row
FUTILE_AFTER = 20  # cuts and waits without a cure
EXCUSED_FOR = 2000  # responses


@dataclass(slots=True)
class UnavailableClassifier:
    refusing: bool = False
    recent: float = 0.0  # share of responses that were 503s
    usual: float = 0.05  # and that share when we are below any limit
    learning: float = math.inf  # responses from which `usual` may still be learnt
    excess: float = 0.0  # 503s beyond what chance explains
    clean_run: int = 0
    uncured: int = 0
    excused: int = 0

    def page(self) -> None:
        self.refusing = False
        self.clean_run += 1
        if self.clean_run == CURED_AFTER:
            self.uncured = 0
        if self.excess or self.excused or self.usual > 0.001:  # most sites never send one
            self._count(failed=False)

    def unavailable(self) -> bool:
        """Count a 503, and say whether it is a refusal."""
        self.clean_run = 0
        self._count(failed=True)
        if self.excess > min(3 + 60 * self.usual, 7):
            self.refusing = True
            self.usual /= 2  # some of what seemed usual was this limit drawing near
        if self.refusing:
            # Only just after slowing down can we be sure that the 503s are not our doing.
            self.excess, self.learning = 0.0, LONG_MEMORY
        return self.refusing

    def futile(self) -> bool:
        """Count one more attempt at a cure. After too many, it is an outage or bad pages."""
        self.uncured += 1
        if self.uncured <= FUTILE_AFTER:
            return False
        self.refusing, self.uncured, self.excused = False, 0, EXCUSED_FOR
        return True

    def _count(self, failed: bool) -> None:
        if self.excused:
            self.excused -= 1
            return
        by_chance = min(0.04 + 2.5 * self.usual, MOST_BY_CHANCE)
        failures = 1 if failed else 0
        self.excess = max(0.0, self.excess + failures - by_chance)
        self.recent += (failures - self.recent) / SHORT_MEMORY
        if self.learning and not self.refusing:
            self.learning -= 1
            self.usual += (failures - self.usual) / LONG_MEMORY
