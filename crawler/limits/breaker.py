"""A domain's circuit breaker. After a run of failures, a probe tells an outage from bad pages.

    CLOSED --a run of failures--> PROBING --the probe fails too--> OPEN --patience--> GIVEN_UP

The probe asks for a page that has worked before. Any success closes the breaker. While it is not
closed, the site is sent only single probes, further and further apart.
"""

import math
from enum import Enum, auto

RUN = 5  # different URLs that fail with no success between them
LONGEST_RUN = 50  # the run doubles, up to this, each time that a probe succeeds
FIRST_CONTACT = 12.0  # seconds for a host that has never responded

ProbePage = tuple[str, str | None]  # a URL and its serialized request


class BreakerState(Enum):
    CLOSED = auto()
    PROBING = auto()
    OPEN = auto()
    GIVEN_UP = auto()


class Symptom(Enum):
    """The kinds of failure that may be the whole site's."""

    ERROR = auto()  # no response, or a server error
    REFUSAL = auto()  # the site asks us to slow down
    FORBIDDEN = auto()
    REDIRECT = auto()  # to where the last redirect went
    CAPTCHA = auto()  # only a callback can see it, so a probe page proves nothing


class CircuitBreaker:
    """Times are monotonic seconds, and `sent` is when the request in question was sent."""

    def __init__(self, patience: float) -> None:
        self.state = BreakerState.CLOSED
        self.has_responded = False
        self.probe_page: ProbePage | None = None
        self.fallback_page: ProbePage | None = None  # robots.txt, where only POSTs have worked
        self.cause = ""
        self.probe_at = -math.inf
        self._patience = patience
        self._symptom = Symptom.ERROR
        self._failing: set[str] = set()
        self._run = RUN
        self._failing_since = self._last_success = self._last_refusal = -math.inf
        self._probes = 0
        self._redirect_target = ""

    @property
    def blocked(self) -> bool:
        """Whether the latest failure looks like a block, rather than an outage."""
        return self._symptom in (Symptom.FORBIDDEN, Symptom.REDIRECT, Symptom.CAPTCHA)

    @property
    def trouble(self) -> str:
        return "a likely block" if self.blocked else "an outage"

    @property
    def block_page(self) -> str:
        """The page that a block sends every request to, if it is that kind."""
        return self._redirect_target if self._symptom is Symptom.REDIRECT else ""

    @property
    def has_probe_page(self) -> bool:
        return self._page_to_probe is not None and self._symptom is not Symptom.CAPTCHA

    def succeeded(self, sent: float, url: str, probe_page: ProbePage | None = None) -> None:
        """Record a success, unless it is only the page that requests are being redirected to."""
        if self._redirect_target and url.partition("?")[0] == self._redirect_target:
            return
        self.probe_page = probe_page or self.probe_page
        if sent > self._last_success:
            self._last_success = sent
        if sent >= self._failing_since and self.state is not BreakerState.GIVEN_UP:
            self._close(RUN)

    def probe_succeeded(self, sent: float) -> None:
        self._last_success = max(self._last_success, sent)
        if self.state is not BreakerState.GIVEN_UP:
            self._close(min(self._run * 2, LONGEST_RUN))

    def probe_failed(self, now: float, sent: float, cause: str, symptom: Symptom) -> None:
        if self.state is BreakerState.PROBING:
            self.state = BreakerState.OPEN
        self.failed(now, sent, "", cause, symptom)

    def failed(self, now: float, sent: float, url: str, cause: str, symptom: Symptom) -> None:
        if sent < self._last_success or self.state is BreakerState.GIVEN_UP:
            return
        if symptom is Symptom.REFUSAL:
            if sent < self._last_refusal:
                return  # a burst of refusals counts once here; the limiter deals with it
            self._last_refusal = now
        if not self._failing:
            self._failing_since = sent
        self.cause, self._symptom = cause, symptom
        if len(self._failing) < LONGEST_RUN:
            self._failing.add(url)
        waited = now - self._failing_since
        if not self.has_responded and waited > min(FIRST_CONTACT, self._patience):
            self.give_up(cause)
        elif self.state is BreakerState.OPEN and waited > self._patience:
            self.give_up(
                f"{'blocked' if self.blocked else 'down'} for longer than `patience`: {cause}"
            )
        elif len(self._failing) >= self._run:
            self.start_probing(now)

    def repeats_redirect(self, target: str) -> bool:
        """Record a redirect. True if it goes where the one before it went, with no page between."""
        if self.probe_page is None:
            return False
        last, self._redirect_target = self._redirect_target, target.partition("?")[0]
        return last == self._redirect_target

    def start_probing(self, now: float) -> None:
        if self.state is BreakerState.CLOSED:
            self.state = BreakerState.PROBING if self.has_probe_page else BreakerState.OPEN
            self._probes = 0
            self.probe_at = now if self.has_probe_page else now + 0.5

    def next_probe(self, now: float, queue_is_empty: bool) -> ProbePage | None:
        """Count a probe, and return the page to ask for. None: send a queued request instead.

        The two alternate, since the probe page may have gone for reasons of its own. With no page
        known to work the failures may be the pages' own, so the gaps stay short.
        """
        turn, self._probes = self._probes, self._probes + 1
        self.probe_at = now + min(0.5 * 1.6 ** min(turn, 10), 15 if self._page_to_probe else 1)
        is_its_turn = self.state is BreakerState.PROBING or turn % 2 == 0 or queue_is_empty
        return self._page_to_probe if self.has_probe_page and is_its_turn else None

    def give_up(self, cause: str) -> None:
        self.state, self.cause = BreakerState.GIVEN_UP, cause

    def site_at_fault(self, sent: float) -> bool | None:
        """Whether a failure was the whole site's; None until a probe or another page has told."""
        if (
            self._page_to_probe is None
            or self._last_success >= sent
            or self.state is BreakerState.GIVEN_UP
        ):
            return False
        return True if self.state is BreakerState.OPEN else None

    @property
    def _page_to_probe(self) -> ProbePage | None:
        return self.probe_page or (self.fallback_page if self._symptom is Symptom.ERROR else None)

    def _close(self, run: int) -> None:
        self.state, self._run, self._redirect_target = BreakerState.CLOSED, run, ""
        self._failing_since = self.probe_at = -math.inf
        self._failing.clear()
