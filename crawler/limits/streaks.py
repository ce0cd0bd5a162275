"""Runs of wrong pages: requests for one callback that got none of its pages in between."""

from asyncio import Future
from dataclasses import dataclass, field

from crawler.limits.breaker import LONGEST_RUN, RUN, Fault, ProbePage, Symptom


@dataclass(eq=False)
class Streak:
    """Unlike the circuit breaker's run of failures, it does not end when a probe succeeds."""

    least: int  # the different URLs that make it a run
    began: float  # when its first request was sent
    urls: set[str] = field(default_factory=set)  # the first ones
    sample: ProbePage | None = None  # the page to ask for again, to see if it is still missing
    recheck: Future[None] | None = None  # that request
    is_back: bool = False  # its result
    has_ended: bool = False
    has_unvouched: bool = False  # some were skipped before their callback had any page

    @property
    def is_run(self) -> bool:
        return len(self.urls) >= self.least


class Streaks:
    """One domain's streaks, by callback and symptom."""

    def __init__(self) -> None:
        self.current: dict[tuple[str, Symptom], Streak] = {}
        self._least_missing = RUN

    def add(self, url: str, fault: Fault, page: ProbePage | None) -> Streak:
        least = self._least_missing if fault.symptom is Symptom.MISSING else RUN
        streak = self.current.setdefault((fault.callback, fault.symptom), Streak(least, fault.sent))
        if not streak.is_run:
            streak.urls.add(url)
            streak.sample = page or streak.sample
        return streak

    def end(self, callback: str, sent: float) -> Streak | None:
        """Record a page of this callback. Returns the streak of missing pages that it ends.

        One that was already on its way ends only a streak of gates: those are quicker than pages,
        so that scattered ones come in bunches.
        """
        self.current.pop((callback, Symptom.GATE), None)
        missing = self.current.get((callback, Symptom.MISSING))
        if missing and sent > missing.began:
            missing.has_ended, missing.recheck = True, None  # an earlier one may have met the spell
            return self.current.pop((callback, Symptom.MISSING))
        return None

    def expect_missing(self) -> None:
        """Record that a run of pages is truly missing, so that it takes a longer one next time."""
        self._least_missing = min(2 * self._least_missing, LONGEST_RUN)
