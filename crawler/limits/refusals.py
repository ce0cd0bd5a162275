"""What a refusal calls for: a smaller window, a wait, or nothing.

Refusals of requests that were already on their way are ignored. Refusals with no page between
them mean that the site wants time, so they lengthen a wait and leave the window alone.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Self

from crawler.limits.classifier import FailureClassifier
from crawler.limits.window import GENTLE_SIZE, CongestionWindow

FIRST_WAIT, LONGEST_WAIT = 0.05, 60.0
LONGEST_DOUBTFUL_WAIT = 0.5  # a long run of those is an outage or bad pages, and no limit


@dataclass(slots=True)
class RefusalController:
    window: CongestionWindow = field(default_factory=CongestionWindow)
    classifier: FailureClassifier = field(default_factory=FailureClassifier)
    before_doubtful: CongestionWindow | None = None  # to return to if slowing down is no cure
    reacted_at: float = -math.inf

    @classmethod
    def new(cls, is_gentle: bool) -> Self:
        """A gentle start has a small window, and expects no failures by chance."""
        if not is_gentle:
            return cls()
        return cls(CongestionWindow(GENTLE_SIZE), FailureClassifier(never_by_chance=True))

    @property
    def shut_out(self) -> bool:
        """Whether the site keeps refusing, so that one request at a time is enough to ask."""
        window = self.window
        is_long = window.wait > 2 * FIRST_WAIT or window.size < GENTLE_SIZE
        return is_long and not window.pages

    def served(self) -> None:
        """Count a page that was asked for since the last cut."""
        self.window.pages += 1
        self.classifier.page()
        if self.classifier.is_settled:
            self.before_doubtful = None

    def refused(
        self, now: float, sent: float, load: int, in_use: float, latency: float, pause: float
    ) -> float:
        """Return the seconds to wait. `pause` is the response's Retry-After."""
        window = self.window
        window.refusals += 1
        if sent <= self.reacted_at:
            return 0.0
        self.reacted_at = now
        if window.pages or window.cut_at == -math.inf:
            window.refused(now, sent, load, in_use, latency, pause)
        else:
            first = FIRST_WAIT * (2 if window.size < GENTLE_SIZE else 1)  # it costs little there
            window.wait = min(max(first, window.gap, 2 * window.wait), LONGEST_WAIT)
        return window.wait

    def doubtful(self, now: float, sent: float, load: int, in_use: float, latency: float) -> float:
        """The same for a failure that may be no refusal at all."""
        window, classifier = self.window, self.classifier
        if sent <= self.reacted_at or not classifier.failed():
            window.refusals += 1
            return 0.0
        self.before_doubtful = self.before_doubtful or replace(window)
        if classifier.futile(window):
            self.window, self.before_doubtful = self.before_doubtful, None
            return 0.0
        if window.refused_size:
            in_use *= 1 - classifier.recent  # the size passed the limit while we were making sure
        wait = self.refused(now, sent, load, in_use, latency, 0.0)
        window.wait = min(wait, LONGEST_DOUBTFUL_WAIT)
        return window.wait
