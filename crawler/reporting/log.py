"""Writes the engine's events to the log."""

import logging
from collections import Counter

from crawler.events import AttemptEnded, BreakerChanged, Events, RequestFailed
from crawler.limits.breaker import BreakerState
from crawler.store.states import RequestState

logger = logging.getLogger("crawler")

_WARNINGS_FOR_A_CAUSE = 3  # the rest are in the summary and in `crawler failures`


class EventLog:
    def __init__(self) -> None:
        self._causes: Counter[str] = Counter()

    def subscribe(self, events: Events) -> None:
        events.subscribe(AttemptEnded, self._attempt_ended)
        events.subscribe(RequestFailed, self._request_failed)
        events.subscribe(BreakerChanged, self._breaker_changed)

    def _attempt_ended(self, event: AttemptEnded) -> None:
        if response := event.attempt.response:
            logger.debug("%r", response)

    def _request_failed(self, event: RequestFailed) -> None:
        """Warn of the first few losses of each cause, the very first with its detail."""
        url, state, cause, detail = event
        self._causes[cause] += 1
        is_loud = state is RequestState.LOST and self._causes[cause] <= _WARNINGS_FOR_A_CAUSE
        message = f"{state.title()} {url}: {cause}"
        if self._causes[cause] == 1:
            message = f"{message}\n{detail}".rstrip()
        logger.log(logging.WARNING if is_loud else logging.DEBUG, "%s", message)

    def _breaker_changed(self, event: BreakerChanged) -> None:
        domain, state, trouble, cause, patience = event
        if state is BreakerState.OPEN:
            logger.warning(
                "%s: %s (%s). Probing gently for up to %d s.", domain, trouble, cause, patience
            )
        elif state is BreakerState.GIVEN_UP:
            logger.warning("%s: given up: %s.", domain, cause)
        else:
            logger.info("%s is answering again.", domain)
