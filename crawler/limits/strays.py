"""Whether bare 503s are refusals: only when they come much thicker than usual, and only for as
long as slowing down may still cure them.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

MOST_STRAYS = 0.25  # a larger share of answers is never put down to chance
MEMORY = 100  # answers over which the usual share is taken
CURED_AFTER = 12  # pages in a row
FUTILE_AFTER = 20  # refusals without a cure
EXCUSED_FOR = 2000  # answers


@dataclass(slots=True)
class Strays:
    refusing: bool = False
    usual: float = 0.05
    recent: float = 0.0
    excess: float = 0.0  # recent 503s beyond what chance explains
    clean_run: int = 0
    uncured: int = 0
    excused: int = 0
    learning: float = math.inf

    def page(self) -> None:
        self._count(0)
        self.clean_run += 1
        if self.clean_run == CURED_AFTER:
            self.uncured = 0

    def unavailable(self) -> None:
        self._count(1)
        self.clean_run = 0

    def futile(self) -> bool:
        """Count one more attempt to cure them. After too many they are an outage or bad pages."""
        self.uncured += 1
        if self.uncured <= FUTILE_AFTER:
            return False
        self.refusing, self.excess, self.uncured, self.excused = False, 0.0, 0, EXCUSED_FOR
        return True

    def _count(self, failed: int) -> None:
        if self.excused:
            self.excused -= 1
            return
        self.recent += (failed - self.recent) / 32
        by_chance = min(0.04 + 2.5 * self.usual, MOST_STRAYS)
        alarm = min(3 + 60 * self.usual, 7)
        self.excess = min(max(0.0, self.excess + failed - by_chance), alarm + 1)
        self.refusing = self.excess > alarm or (self.refusing and bool(failed))
        if self.refusing:
            self.learning = MEMORY
        elif self.learning:
            self.learning -= 1
            self.usual += (failed - self.usual) / MEMORY
