"""What a domain's gates and missing pages add up to, for each callback."""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field

from cachetools import FIFOCache

from crawler.limits.breaker import LONGEST_RUN, RUN

_SAMPLE = 3  # requests; a spell takes pages that are truly gone too


@dataclass(eq=False)
class GateRun:
    """URLs that met a gate with no page between them. A probe that succeeds does not end it."""

    urls: set[str] = field(default_factory=set)  # the first ones
    _by_page: FIFOCache[str | None, GateRun] = field(default_factory=lambda: FIFOCache(256))

    def add(self, url: str) -> None:
        if not self.is_long:
            self.urls.add(url)

    def from_page(self, referrer: str | None) -> GateRun:
        """The part of it that one page links to."""
        return self._by_page.setdefault(referrer, GateRun())

    @property
    def is_long(self) -> bool:
        return len(self.urls) >= RUN


@dataclass
class _Gaps:
    """The missing pages since one was last asked for again."""

    runs: Counter[float] = field(default_factory=Counter)  # by when each began
    # Requests from the longest run, where a spell is likeliest.
    sample: deque[int] = field(default_factory=lambda: deque(maxlen=_SAMPLE))


class WrongPages:
    def __init__(self) -> None:
        self.is_unreliable = False  # the site has said "not found" of pages that it has
        self.limits_by_gate = False  # a page that met a gate has come later, with no login
        self._gates: defaultdict[str, GateRun] = defaultdict(GateRun)
        self._gaps: defaultdict[str, _Gaps] = defaultdict(_Gaps)
        self._missing_since: dict[str, float] = {}  # when the present run's first was sent
        self._run = RUN

    @property
    def has_any(self) -> bool:
        return bool(self._gates or self._gaps or self._missing_since)

    def gates(self, callback: str) -> GateRun:
        return self._gates[callback]

    def run_of_missing(self, callback: str, sent: float) -> float:
        """Call it as a page is found missing. Returns its run, for `add_missing`."""
        return self._missing_since.setdefault(callback, sent)

    def add_missing(self, callback: str, request: int, run: float) -> None:
        """Count a missing page that no probe has put down to an outage."""
        gaps = self._gaps[callback]
        gaps.runs[run] += 1
        if gaps.runs[run] == max(gaps.runs.values()):
            gaps.sample.append(request)

    def add_page(self, callback: str, sent: float) -> None:
        """End the callback's runs. A page that was already on its way ends only that of gates.

        Gates are quicker than pages, so that scattered ones come in bunches.
        """
        self._gates.pop(callback, None)
        if sent > self._missing_since.get(callback, sent):
            del self._missing_since[callback]

    def is_first_run(self, callback: str) -> bool:
        """Whether the missing pages so far have just become a run."""
        return self._gaps[callback].runs.total() == RUN

    def take_sample(self, callback: str) -> list[int]:
        """Requests to send again, after a run of missing pages or twice as many scattered ones.

        That finds a spell that was over before a probe saw it, and one bad server among several.
        """
        runs = self._gaps[callback].runs if callback in self._gaps else Counter()
        if runs.total() < 2 * self._run and max(runs.values(), default=0) < self._run:
            return []
        self._run = min(2 * self._run, LONGEST_RUN)
        return list(self._gaps.pop(callback).sample)
