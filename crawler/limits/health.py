"""Is it the page or the site? A run of failures is blamed on neither until a probe has told.

    WELL --a run of failures--> CHECKING --the canary fails too--> DOWN --patience--> GIVEN_UP

The canary is a page that answered before. Any success leads back to WELL. While a site is not
well, it is sent only single probes, further and further apart.
"""

import math
from enum import Enum, auto

RUN = 5  # different URLs that fail with no success between them
LONGEST_RUN = 50  # the run doubles, up to this, each time that the site turns out to be well
FIRST_CONTACT = 12.0  # seconds for a host that has never answered

Page = tuple[str, str | None]  # a URL and its recipe


class State(Enum):
    WELL = auto()
    CHECKING = auto()
    DOWN = auto()
    GIVEN_UP = auto()


class Symptom(Enum):
    ERROR = auto()  # no answer, or a 5xx
    REFUSAL = auto()  # 429
    FORBIDDEN = auto()  # 403
    DIVERTED = auto()  # a redirect to where the last one went
    CAPTCHA = auto()  # only a callback can see it, so a canary proves nothing


class Health:
    def __init__(self, patience: float) -> None:
        self.state = State.WELL
        self.answered = False
        self.canary: Page | None = None
        self.spare: Page | None = None  # for a site that has only been posted to: its robots.txt
        self.cause = ""
        self.probe_at = -math.inf
        self._patience = patience
        self._symptom = Symptom.ERROR
        self._failing: set[str] = set()
        self._run = RUN
        self._began = self._proven = self._refused = -math.inf
        self._probes = 0
        self._landing = ""

    @property
    def blocked(self) -> bool:
        return self._symptom in (Symptom.FORBIDDEN, Symptom.DIVERTED, Symptom.CAPTCHA)

    @property
    def landing_of_block(self) -> str:
        """The page that a block sends every request to, if it is that kind."""
        return self._landing if self._symptom is Symptom.DIVERTED else ""

    def succeeded(self, sent: float, url: str, canary: Page | None = None) -> None:
        if self._landing and url.partition("?")[0] == self._landing:
            return  # a login page that answers is no good news
        self.canary = canary or self.canary
        if sent > self._proven:
            self._proven = sent
        if sent >= self._began and self.state is not State.GIVEN_UP:
            self._recover(RUN)

    def canary_answered(self, sent: float) -> None:
        self._proven = max(self._proven, sent)
        if self.state is not State.GIVEN_UP:
            self._recover(min(self._run * 2, LONGEST_RUN))

    def canary_failed(self, now: float, sent: float, cause: str, symptom: Symptom) -> None:
        if self.state is State.CHECKING:
            self.state = State.DOWN
        self.failed(now, sent, "", cause, symptom)

    def failed(self, now: float, sent: float, url: str, cause: str, symptom: Symptom) -> None:
        if sent < self._proven or self.state is State.GIVEN_UP:
            return
        if symptom is Symptom.REFUSAL:
            if sent < self._refused:
                return  # a burst of refusals is the limiter's business, and counts once
            self._refused = now
        if not self._failing:
            self._began = sent
        self.cause, self._symptom = cause, symptom
        if len(self._failing) < LONGEST_RUN:
            self._failing.add(url)
        waited = now - self._began
        if not self.answered and waited > min(FIRST_CONTACT, self._patience):
            self.give_up(cause)
        elif self.state is State.DOWN and waited > self._patience:
            self.give_up(
                f"{'blocked' if self.blocked else 'down'} for longer than `patience`: {cause}"
            )
        elif len(self._failing) >= self._run:
            self.check(now)

    def diverted(self, target: str) -> bool:
        """Note a redirect. True if it goes where the one before it went, with no page between."""
        if self.canary is None:
            return False
        last, self._landing = self._landing, target.partition("?")[0]
        return last == self._landing

    def check(self, now: float) -> None:
        if self.state is State.WELL:
            self.state = State.CHECKING if self.has_canary else State.DOWN
            self._probes = 0
            self.probe_at = now if self.has_canary else now + 0.5

    def probe(self, now: float, nothing_else: bool) -> Page | None:
        """Take a turn to probe. Returns the canary, or None where a queued request should go."""
        turn, self._probes = self._probes, self._probes + 1
        # With no page known to work, the failures may be the pages' own: keep moving.
        self.probe_at = now + min(0.5 * 1.6 ** min(turn, 10), 15 if self._canary else 1)
        # The canary may have died of its own causes, so it takes turns with the queue.
        canary_turn = self.state is State.CHECKING or turn % 2 == 0 or nothing_else
        return self._canary if self.has_canary and canary_turn else None

    def give_up(self, cause: str) -> None:
        self.state, self.cause = State.GIVEN_UP, cause

    def site_at_fault(self, sent: float) -> bool | None:
        """The verdict on a failure, or None while there is none."""
        if self._canary is None or self._proven >= sent or self.state is State.GIVEN_UP:
            return False
        return True if self.state is State.DOWN else None

    @property
    def has_canary(self) -> bool:
        return self._canary is not None and self._symptom is not Symptom.CAPTCHA

    @property
    def _canary(self) -> Page | None:
        return self.canary or (self.spare if self._symptom is Symptom.ERROR else None)

    def _recover(self, run: int) -> None:
        self.state, self._run, self._landing = State.WELL, run, ""
        self._began = self.probe_at = -math.inf
        self._failing.clear()
