"""Decides whether doubtful failures are refusals: bare 503s, closed connections, some 403s.

They are when they come much thicker than is usual for the site. Where the first ones of a gentle
start come together, as from a limiter, each later one is. That holds only for as long as slowing
down may still cure them.
"""

import math
from dataclasses import dataclass

from crawler.limits.window import CongestionWindow

MOST_BY_CHANCE = 0.25  # a larger share of responses is not put down to chance
FLAKY, MOST_IF_FLAKY = 0.15, 0.45  # the usual share and that one, once slowing down has not helped
LONG_MEMORY, SHORT_MEMORY = 100, 32  # responses
TOGETHER = 3  # failures with fewer pages between them
CURED_AFTER = 12  # pages in a row
FUTILE_AFTER = 20  # cuts and waits without a cure
FAR_BELOW = 3
EXCUSED_FOR = 2000  # responses


@dataclass(slots=True)
class FailureClassifier:
    never_by_chance: bool = False  # until the site shows otherwise
    refusing: bool = False
    failures: int = 0
    recent: float = 0.0  # share of responses that have failed
    usual: float = 0.05  # and that share when we are below any limit
    most_by_chance: float = MOST_BY_CHANCE
    learning: float = math.inf  # responses from which `usual` may still be learnt
    excess: float = 0.0  # failures beyond what chance explains
    clean_run: int = 0
    uncured: int = 0
    grazed: float = 0.0  # the largest window that was cut for failures with pages between them
    excused: int = 0

    @property
    def is_settled(self) -> bool:
        """Whether the cuts so far will never be found futile."""
        return not (self.uncured or self.never_by_chance or self.grazed)

    def page(self) -> None:
        self.refusing = False
        self.clean_run += 1
        if self.clean_run == CURED_AFTER:
            self.uncured = 0
        if self.failures == 1 and self.clean_run == TOGETHER:
            self.never_by_chance = False
        if self.excess or self.excused or self.usual > 0.001:  # most sites never fail
            self._count(failed=False)

    def failed(self) -> bool:
        """Count a failure, and say whether it is a refusal."""
        self.clean_run = 0
        self.failures += 1
        if self.never_by_chance:
            self.refusing = self.failures > 1
            return self.refusing
        self._count(failed=True)
        if self.excess > min(3 + 60 * self.usual, 7):
            self.refusing = True
            self.usual /= 2  # some of what seemed usual was this limit drawing near
        if self.refusing:
            # Only just after slowing down can we be sure that failures are not our doing.
            self.excess, self.learning = 0.0, LONG_MEMORY
        return self.refusing

    def futile(self, window: CongestionWindow) -> bool:
        """Count one more attempt at a cure, and say whether slowing down has proved to be none.

        A window that only grazes a limit is near that limit. So if failures go on far below it,
        they come by chance; unless hardly any pages get through, as when the limit has fallen.
        """
        self.uncured += 1
        size = window.size
        if window.pages >= TOGETHER and not window.wait and self.failures > 2:
            self.grazed = max(self.grazed, size)
        elif not self.never_by_chance:
            self.grazed = 0.0
        if self.uncured > FUTILE_AFTER:
            self.excused = EXCUSED_FOR
        elif size < self.grazed / FAR_BELOW:
            self.usual, self.most_by_chance = FLAKY, MOST_IF_FLAKY
        else:
            return False
        self.never_by_chance, self.refusing, self.uncured, self.grazed = False, False, 0, 0.0
        return True

    def learnt(self) -> dict[str, float]:
        return {"never_by_chance": 1.0} if self.never_by_chance and self.failures > 1 else {}

    def restore(self, learnt: dict[str, float]) -> None:
        if learnt.get("never_by_chance"):
            self.never_by_chance, self.failures = True, 2

    def _count(self, failed: bool) -> None:
        if self.excused:
            self.excused -= 1
            return
        by_chance = min(0.04 + 2.5 * self.usual, self.most_by_chance)
        failures = 1 if failed else 0
        self.excess = max(0.0, self.excess + failures - by_chance)
        self.recent += (failures - self.recent) / SHORT_MEMORY
        if self.learning and not self.refusing:
            self.learning -= 1
            self.usual += (failures - self.usual) / LONG_MEMORY
