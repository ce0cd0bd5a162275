"""Counts the engine's events for the report's `tallies`."""

from collections.abc import Callable

from crawler.errors import Filtered
from crawler.events import AttemptEnded, BreakerChanged, Events
from crawler.frontier import Reschedule
from crawler.limits.breaker import BreakerState
from crawler.reporting.report import FILES_SAVED


class Tallies:
    def __init__(self, tally: Callable[[str], None]) -> None:
        self._tally = tally

    def subscribe(self, events: Events) -> None:
        events.subscribe(AttemptEnded, self._attempt_ended)
        events.subscribe(BreakerChanged, self._breaker_changed)

    def _attempt_ended(self, event: AttemptEnded) -> None:
        attempt, outcome, decision = event
        if attempt.from_cache:
            self._tally("from the cache")
        if attempt.response and attempt.response.file:
            self._tally(FILES_SAVED)
        if outcome.is_refusal and not isinstance(decision, Filtered):
            self._tally("refusals")
        if isinstance(decision, Reschedule) and decision.uses_retry:
            self._tally("retries")

    def _breaker_changed(self, event: BreakerChanged) -> None:
        if event.state is BreakerState.OPEN:
            self._tally(f"met {event.trouble}")
