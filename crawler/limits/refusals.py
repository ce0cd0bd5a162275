"""What a refusal calls for: a smaller window, a wait, or nothing.

Refusals of requests that were already on their way are ignored. Refusals with no page between
them mean that the site wants time, so they lengthen a wait and leave the window alone.
"""

import math
from dataclasses import dataclass, field, replace

from crawler.limits.unavailable import UnavailableClassifier
from crawler.limits.window import CongestionWindow

FIRST_WAIT, LONGEST_WAIT = 0.05, 60.0
LONGEST_503_WAIT = 0.5  # a long run of 503s is an outage or bad pages, and no limit to wait out


@dataclass(slots=True)
class RefusalController:
    window: CongestionWindow = field(default_factory=CongestionWindow)
    classifier: UnavailableClassifier = field(default_factory=UnavailableClassifier)
    before_503s: CongestionWindow | None = None  # to return to if slowing down does not cure them
    reacted_at: float = -math.inf

    @property
    def shut_out(self) -> bool:
        """Whether the site keeps refusing, so that one request at a time is enough to ask."""
        return self.window.wait > 2 * FIRST_WAIT and not self.window.pages

    def served(self) -> None:
        """Count a page that was asked for since the last cut."""
        self.window.pages += 1
        self.classifier.page()
        if not self.classifier.uncured:
            self.before_503s = None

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
            window.wait = min(max(FIRST_WAIT, window.gap, 2 * window.wait), LONGEST_WAIT)
        return window.wait

    def unavailable(
        self, now: float, sent: float, load: int, in_use: float, latency: float
    ) -> float:
        """The same for a bare 503, which may be no refusal at all."""
        window, classifier = self.window, self.classifier
        if sent <= self.reacted_at or not classifier.unavailable():
            window.refusals += 1
            return 0.0
        self.before_503s = self.before_503s or replace(window)
        if classifier.futile():
            self.window, self.before_503s = self.before_503s, None
            return 0.0
        if window.refused_size:
            in_use *= 1 - classifier.recent  # the size passed the limit while we were making sure
        window.wait = min(self.refused(now, sent, load, in_use, latency, 0.0), LONGEST_503_WAIT)
        return window.wait
