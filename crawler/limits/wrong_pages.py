"""What a domain's gates and missing pages add up to, for each callback."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from cachetools import FIFOCache

from crawler.limits.breaker import RUN

_LONGEST_RUN = 20  # of missing pages, before one is asked for again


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
    sample: int = 0  # a request from the longest run, where a spell is likeliest


class WrongPages:
    def __init__(self) -> None:
        self.is_unreliable = False  # the site has said "not found" of pages that it has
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
            gaps.sample = request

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

    def take_sample(self, callback: str) -> int | None:
        """A request to send again, after a run of missing pages or twice as many scattered ones.

        That finds a spell that was over before a probe saw it, and one bad server among several.
        """
        runs = self._gaps[callback].runs if callback in self._gaps else Counter()
        if runs.total() < 2 * self._run and max(runs.values(), default=0) < self._run:
            return None
        self._run = min(2 * self._run, _LONGEST_RUN)
        return self._gaps.pop(callback).sample
