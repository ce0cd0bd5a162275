"""What the engine announces. The log, the live view and the report learn of a crawl from these.

Listeners run at once, on the event loop, and must not block.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from crawler.frontier import Attempt
    from crawler.limits.breaker import BreakerState
    from crawler.outcomes import Decision, Outcome
    from crawler.store.batch import Totals
    from crawler.store.states import RequestState


class AttemptEnded(NamedTuple):
    """One try is over. The attempt has the request as it was sent and the response as it came."""

    attempt: Attempt
    outcome: Outcome
    decision: Decision


class RequestFailed(NamedTuple):
    """A request is lost or skipped for good. The texts hold no secrets."""

    url: str
    state: RequestState
    cause: str
    detail: str


class BreakerChanged(NamedTuple):
    """A domain that has responded before is found to be down, is given up, or is back."""

    domain: str
    state: BreakerState
    trouble: str  # an outage, or a likely block
    cause: str
    patience: float


class Committed(NamedTuple):
    totals: Totals


class DomainRow(NamedTuple):
    """One busy domain, as one worker sees it."""

    name: str
    open: int
    limit: float
    latency: float
    errors: int
    held_by: str
    rate: float = 0  # the most starts a second, if they are paced


class Sampled(NamedTuple):
    """Where the crawl stands, twice a second. It covers every worker."""

    totals: Totals
    open: int
    domains: list[DomainRow]
    behind: str  # the stage that holds all domains back, if any


class Events:
    def __init__(self) -> None:
        self._listeners: defaultdict[type, list[Callable[[Any], object]]] = defaultdict(list)

    def subscribe[E](self, kind: type[E], listener: Callable[[E], object]) -> None:
        self._listeners[kind].append(listener)

    def emit(self, event: object) -> None:
        for listener in self._listeners[type(event)]:
            listener(event)
