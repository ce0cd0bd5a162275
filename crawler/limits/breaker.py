"""A domain's circuit breaker. After a run of failures, a probe tells an outage from bad pages.

    CLOSED --a run of failures--> PROBING --the probe fails too--> OPEN --patience--> GIVEN_UP

The probe asks for a page that has worked before. A success closes the breaker. While it is not
closed, the site is sent only single probes, further and further apart.

Any response shows that a site is no longer down. But a site that gives wrong pages does respond,
and its home page may go on working, so there only a page of the same callback counts.
"""

import math
from enum import Enum, auto
from typing import NamedTuple

RUN = 5  # different URLs that fail with no success between them
LONGEST_RUN = 50  # the run doubles, up to this, each time that a probe succeeds
FIRST_CONTACT = 12.0  # seconds for a host that has never responded

# The kinds of success, besides a page of one callback, which goes by that callback's name.
_ANY_RESPONSE, ANY_PAGE = "a response", "a page"


class ProbePage(NamedTuple):
    url: str
    serialized: str | None
    is_doubted: bool = False  # a redirect has led there, so it may be a gate
    # After redirects: the first URL, its serialized request, and where that one led.
    first: tuple[str, str | None, str] | None = None
    leads_to: str | None = None  # where it is expected to redirect to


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
    MISSING = auto()  # a 404, a 410 or a catch-all
    GATE = auto()
    CAPTCHA = auto()  # only a callback can see it, so a probe page proves nothing


class Fault(NamedTuple):
    """One failure. Times are monotonic seconds."""

    sent: float
    ended: float
    symptom: Symptom
    cause: str = ""
    callback: str = ""
    at_first_url: bool = False  # it went wrong there, and not where a redirect rightly led


class CircuitBreaker:
    def __init__(self, patience: float) -> None:
        self.state = BreakerState.CLOSED
        self.has_responded = False
        self.probe_pages: dict[str, ProbePage] = {}  # the latest, by kind of success
        self.fallback_page: ProbePage | None = None  # robots.txt, where only POSTs have worked
        self.cause = ""
        self.probe_at = self.probing_since = -math.inf
        self._patience = patience
        self._fault = Fault(0, 0, Symptom.ERROR)  # the latest
        self._failing: set[str] = set()
        self._run = self._run_of_missing = RUN
        self._last_success: dict[str, float] = {}  # when it was sent, by kind
        self._failing_since = self._last_refusal = self._outage_ended = -math.inf
        self._probes, self._stood_still = 0, 0.0

    @property
    def blocked(self) -> bool:
        """Whether the latest failure looks like a block, rather than an outage."""
        return self._fault.symptom in (Symptom.FORBIDDEN, Symptom.GATE, Symptom.CAPTCHA)

    @property
    def is_site_wide(self) -> bool:
        """Whether the latest failures are the site's. Refusals are too sparse to wait for a run."""
        is_refused = self._fault.symptom is Symptom.REFUSAL and len(self._failing) > RUN // 2
        return is_refused or self.state is BreakerState.OPEN

    @property
    def is_forbidden(self) -> bool:
        """Whether a page that has worked is getting 403s too."""
        is_open = self.state is BreakerState.OPEN
        return is_open and self.has_pages and self._fault.symptom is Symptom.FORBIDDEN

    @property
    def trouble(self) -> str:
        return "a likely block" if self.blocked else "an outage"

    @property
    def has_pages(self) -> bool:
        return ANY_PAGE in self.probe_pages

    def probe_page(self, fault: Fault) -> ProbePage | None:
        """The page whose answer would show whether the site is at fault for this failure."""
        page = self._page_like(fault)
        if page and page.first and fault.at_first_url:
            url, serialized, target = page.first
            return ProbePage(url, serialized, leads_to=target)
        return page

    def _page_like(self, fault: Fault) -> ProbePage | None:
        page = self.probe_pages.get(ANY_PAGE)
        match fault.symptom:
            case Symptom.CAPTCHA:
                return None
            case Symptom.GATE:
                return self.probe_pages.get(fault.callback)
            case Symptom.MISSING:
                return self.probe_pages.get(fault.callback, page)
            case Symptom.ERROR:
                return page or self.fallback_page
        return page

    def succeeded(
        self, sent: float, callback: str | None = None, page: ProbePage | None = None
    ) -> None:
        """Record a response, or a page of this callback. `page` is how to ask for it again."""
        kinds = [_ANY_RESPONSE] if callback is None else [_ANY_RESPONSE, ANY_PAGE, callback]
        self._record_success(sent, kinds)
        if page:
            for kind in kinds[1:]:
                if not page.is_doubted or self.probe_pages.get(kind, page).is_doubted:
                    self.probe_pages[kind] = page
        if self._failing or self.state is not BreakerState.CLOSED:
            is_proof = sent >= self._failing_since and self._proof(self._fault) in kinds
            if is_proof and self.state is not BreakerState.GIVEN_UP:
                self._close(sent, RUN)
        else:
            self._run = RUN

    def forget_doubted(self) -> None:
        """Stop probing with pages that redirects have led to: one of them may be a gate."""
        self.probe_pages = {k: page for k, page in self.probe_pages.items() if not page.is_doubted}

    def probe_succeeded(self, sent: float, url: str) -> None:
        kinds = [
            kind
            for kind, page in self.probe_pages.items()
            if page.url == url or (page.first and page.first[0] == url)
        ]
        self._record_success(sent, [_ANY_RESPONSE, ANY_PAGE, *kinds])
        if self._fault.symptom is Symptom.MISSING:  # a site with many gaps will have more
            self._run_of_missing = min(2 * self._run_of_missing, LONGEST_RUN)
        if self.state is not BreakerState.GIVEN_UP:
            self._close(sent, min(2 * self._run, LONGEST_RUN))

    def probe_failed(self, fault: Fault) -> None:
        if self.state is BreakerState.PROBING:
            self.state = BreakerState.OPEN
        # A probe follows no redirect, so the failure that led to it knows more about where to.
        cause = self._fault.cause if fault.symptom is Symptom.GATE else fault.cause
        self.failed(
            "",
            self._fault._replace(
                sent=fault.sent, ended=fault.ended, symptom=fault.symptom, cause=cause
            ),
        )

    def failed(self, url: str, fault: Fault) -> None:
        if fault.sent < self._succeeded_at(fault) or self.state is BreakerState.GIVEN_UP:
            return
        if fault.symptom is Symptom.REFUSAL:
            if fault.sent < self._last_refusal:
                return  # a burst of refusals counts once here; the limiter deals with it
            self._last_refusal = fault.ended
        if not self._failing:
            self._failing_since, self._stood_still = fault.sent, 0.0
        self.cause, self._fault = fault.cause, fault
        if len(self._failing) < LONGEST_RUN:
            self._failing.add(url)
        waited = fault.ended - self._failing_since - self._stood_still
        run = max(self._run, self._run_of_missing if fault.symptom is Symptom.MISSING else 0)
        if not self.has_responded and waited > min(FIRST_CONTACT, self._patience):
            self.give_up(fault.cause)
        elif self.state is BreakerState.OPEN and waited > self._patience:
            how = "blocked" if self.blocked else "down"
            self.give_up(f"{how} for longer than `patience`: {fault.cause}")
        elif len(self._failing) >= run:
            self.start_probing(fault.ended, fault)

    def start_probing(self, now: float, fault: Fault) -> None:
        """Find out whether the site is at fault for this failure, unless that is under way."""
        if self.state is BreakerState.CLOSED:
            self._fault, self._probes, page = fault, 0, self.probe_page(fault)
            self.state = BreakerState.PROBING if page else BreakerState.OPEN
            self.probing_since, self.probe_at = now, now if page else now + 0.5

    def next_probe(self, now: float, queue_is_empty: bool) -> ProbePage | None:
        """Count a probe, and return the page to ask for. None: send a queued request instead.

        The two alternate, since the probe page may have gone for reasons of its own. With no page
        known to work the failures may be the pages' own, so the gaps stay short.
        """
        turn, self._probes = self._probes, self._probes + 1
        longest = 15 if self._can_compare(self._fault) else 1
        self.probe_at = now + min(0.5 * 1.6 ** min(turn, 10), longest)
        page = self.probe_page(self._fault)
        if self.state is BreakerState.PROBING and not page:  # a later failure has no probe page
            self.state = BreakerState.OPEN
        is_its_turn = self.state is BreakerState.PROBING or turn % 2 == 0 or queue_is_empty
        return page if is_its_turn else None

    def probe_redirected(self, now: float) -> None:
        """Let a queued request that serves as a probe follow its redirect at once."""
        if self.state is BreakerState.OPEN and self._probes:
            self._probes, self.probe_at = self._probes - 1, now

    def postpone(self, seconds: float) -> None:
        """Leave out of the present outage a time for which our own process has stood still."""
        self._stood_still += seconds

    def give_up(self, cause: str) -> None:
        self.state, self.cause = BreakerState.GIVEN_UP, cause

    def site_at_fault(self, fault: Fault) -> bool | None:
        """Whether a failure was the whole site's; None until a probe or another page has told."""
        if self.state is BreakerState.GIVEN_UP or not self._can_compare(fault):
            return False
        # Requests overtake each other, so a page that was on its way meanwhile proves little. That
        # matters where a failure is not retried.
        since = fault.sent if fault.symptom is not Symptom.MISSING else fault.ended
        if fault.sent < self._outage_ended:
            return True
        if self._succeeded_at(fault) >= since:
            return False
        return True if self.state is BreakerState.OPEN else None

    def _can_compare(self, fault: Fault) -> bool:
        return self.has_pages or self.probe_page(fault) is not None

    def _proof(self, fault: Fault) -> str:
        """The kind of success that shows such a failure to be the page's own."""
        if fault.symptom in (Symptom.MISSING, Symptom.GATE):
            return fault.callback if fault.callback in self.probe_pages else ANY_PAGE
        return ANY_PAGE if fault.symptom is Symptom.CAPTCHA else _ANY_RESPONSE

    def _succeeded_at(self, fault: Fault) -> float:
        return self._last_success.get(self._proof(fault), -math.inf)

    def _record_success(self, sent: float, kinds: list[str]) -> None:
        for kind in kinds:
            if sent > self._last_success.get(kind, -math.inf):
                self._last_success[kind] = sent

    def _close(self, sent: float, run: int) -> None:
        if self.state is BreakerState.OPEN:
            self._outage_ended = sent
        self.state, self._run = BreakerState.CLOSED, run
        self._failing_since = self.probe_at = -math.inf
        self._failing.clear()
