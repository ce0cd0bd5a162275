"""A running crawl at one moment, and its course so far."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from crawler.events import DomainRow, Sampled
from crawler.store.batch import Totals

_MOST_SAMPLES = 600
_RECENT = 10  # samples over which speed is judged


class Sample(NamedTuple):
    seconds: float
    ended: int
    items: int
    lost: int
    queued: int
    open: int


@dataclass(frozen=True)
class Progress:
    seconds: float
    totals: Totals
    domains: list[DomainRow]
    pages_per_second: float
    items_per_second: float

    @property
    def ended(self) -> int:
        return self.totals.done + self.totals.skipped + self.totals.lost + self.totals.held

    @property
    def seconds_left(self) -> float | None:
        """For the requests that are known so far."""
        return self.totals.to_go / self.pages_per_second if self.pages_per_second else None


@dataclass
class Timeline:
    """Evenly spaced samples of a crawl, no more than a fixed number however long it runs."""

    samples: list[Sample] = field(default_factory=list)
    _recent: deque[Sample] = field(default_factory=lambda: deque(maxlen=_RECENT))
    _step: float = 0.0

    def add(self, seconds: float, event: Sampled) -> Progress:
        """Add a sample, and return the progress at that moment."""
        totals, open, rows, behind = event
        domains = [row._replace(held_by=behind or row.held_by) for row in merged(rows)]
        sample = Sample(
            seconds,
            totals.done + totals.lost + totals.held,
            totals.items,
            totals.lost,
            totals.to_go,
            open,
        )
        self._recent.append(sample)
        if not self.samples or seconds - self.samples[-1].seconds >= self._step:
            self.samples.append(sample)
        if len(self.samples) > _MOST_SAMPLES:
            del self.samples[1::2]
            self._step = seconds / len(self.samples)
        first = self._recent[0]
        span = seconds - first.seconds or 1
        speeds = (sample.ended - first.ended) / span, (sample.items - first.items) / span
        return Progress(seconds, totals, domains, *speeds)


def merged(rows: Iterable[DomainRow]) -> list[DomainRow]:
    """One row a domain, of several workers' rows; the busiest first."""
    by_name: dict[str, DomainRow] = {}
    for row in rows:
        if other := by_name.get(row.name):
            sums = row.open + other.open, row.limit + other.limit
            latency, held_by = max(row.latency, other.latency), other.held_by or row.held_by
            rate = row.rate + other.rate
            row = DomainRow(row.name, *sums, latency, row.errors + other.errors, held_by, rate)
        by_name[row.name] = row
    return sorted(by_name.values(), key=lambda row: (-row.open, row.name))
