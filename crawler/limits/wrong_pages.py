"""What a domain's gates and missing pages add up to, for each callback."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from crawler.limits.breaker import RUN, ProbePage

_LONGEST_RUN = 20  # of missing pages, before one is asked for again


@dataclass(eq=False)
class GateRun:
    """URLs that met a gate with no page between them. A probe that succeeds does not end it."""

    urls: set[str] = field(default_factory=set)

    @property
    def is_long(self) -> bool:
        return len(self.urls) >= RUN


@dataclass
class _Gaps:
    """The missing pages since one was last asked for again."""

    runs: Counter[float] = field(default_factory=Counter)  # by when each began
    sample: ProbePage | None = None  # from the longest run, where a spell is likeliest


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

    def add_gate(self, callback: str, url: str) -> GateRun:
        run = self._gates[callback]
        if not run.is_long:
            run.urls.add(url)
        return run

    def run_of_missing(self, callback: str, sent: float) -> float:
        """Call it as a page is found missing. Returns its run, for `add_missing`."""
        return self._missing_since.setdefault(callback, sent)

    def add_missing(self, callback: str, page: ProbePage, run: float) -> None:
        """Count a missing page that no probe has put down to an outage."""
        gaps = self._gaps[callback]
        gaps.runs[run] += 1
        if gaps.runs[run] == max(gaps.runs.values()):
            gaps.sample = page

    def add_page(self, callback: str, sent: float) -> None:
        """End the callback's runs. A page that was already on its way ends only that of gates.

        Gates are quicker than pages, so that scattered ones come in bunches.
        """
        self._gates.pop(callback, None)
        if sent > self._missing_since.get(callback, sent):
            del self._missing_since[callback]

    def take_sample(self, callback: str) -> ProbePage | None:
        """A missing page to ask for again, after a run of them or twice as many scattered ones.

        That finds a spell that was over before a probe saw it, and one bad server among several.
        """
        runs = self._gaps[callback].runs if callback in self._gaps else Counter()
        if runs.total() < 2 * self._run and max(runs.values(), default=0) < self._run:
            return None
        return self._gaps.pop(callback).sample

    def expect_gaps(self) -> None:
        """Record that a sample is truly missing, so that the next one is taken later."""
        self._run = min(2 * self._run, _LONGEST_RUN)
