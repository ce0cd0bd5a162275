"""Runs of wrong pages: requests for one callback that got none of its pages in between."""

from array import array
from asyncio import Future
from collections.abc import MutableSequence
from dataclasses import dataclass, field

from crawler.limits.breaker import LONGEST_RUN, RUN, ProbePage, Symptom


@dataclass(eq=False)
class Streak:
    """Unlike the circuit breaker's run of failures, it does not end when a probe succeeds."""

    least: int  # the different URLs that make it a run
    urls: set[str] = field(default_factory=set)  # the first ones
    sample: ProbePage | None = None  # the page to ask for again, to see if it is still missing
    recheck: Future[None] | None = None  # that request
    is_back: bool = False  # its result
    # The requests that were skipped with no page to compare them to. There may be millions.
    unvouched: MutableSequence[int] = field(default_factory=lambda: array("q"))

    @property
    def is_run(self) -> bool:
        return len(self.urls) >= self.least


class Streaks:
    """One domain's streaks, by callback and symptom."""

    def __init__(self) -> None:
        self.current: dict[str, dict[Symptom, Streak]] = {}
        self._least_missing = RUN

    def add(self, callback: str, symptom: Symptom, url: str, page: ProbePage | None) -> Streak:
        least = self._least_missing if symptom is Symptom.MISSING else RUN
        streak = self.current.setdefault(callback, {}).setdefault(symptom, Streak(least))
        if not streak.is_run:
            streak.urls.add(url)
            streak.sample = page or streak.sample
        return streak

    def end(self, callback: str) -> Streak | None:
        """Record a page of this callback. Returns the streak of missing pages that it ends."""
        return self.current.pop(callback, {}).get(Symptom.MISSING)

    def expect_missing(self) -> None:
        """Record that a run of pages is truly missing, so that it takes a longer one next time."""
        self._least_missing = min(2 * self._least_missing, LONGEST_RUN)
