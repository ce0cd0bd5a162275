"""What a page costs in each database, and the most pages a second that one job can reach.

    python -m tests.benchmarks.database [ROWS ALREADY IN THE JOB]

A job has one writing transaction at a time, so its ceiling is one second over a page's cost.
A page is leased, gives an item of 300 bytes and two links, one of them new, and is marked done.
"""

import json
import statistics
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

from crawler.limits.shares import ShareRequest
from crawler.store.batch import FinishedRequest, ItemRow, Pages
from tests.store.databases import Place, Server
from tests.store.steps import SHOP, joined, link, tell

ITEM = json.dumps({"name": "n" * 60, "price": 12.5, "url": "u" * 60, "description": "d" * 120})
BATCHES = (10, 100, 500)  # pages in a transaction
_QUEUED = 10_000


class Job:
    def __init__(self, place):
        self._worker, self._numbers, self._held = joined(place), count(), []
        tell(self._worker, added=self._links(_QUEUED))

    def exchange(self, size):
        """Commit the pages in hand and lease the next. Returns the seconds in the store."""
        found = self._links(len(self._held)) + [link(n) for n in range(len(self._held))]
        finished = [FinishedRequest(id, "done", None, None, None, None) for id in self._held]
        began = time.perf_counter()
        result = tell(
            self._worker,
            added=found,
            pages=Pages(finished, [ItemRow(id, SHOP, ITEM, 0) for id in self._held]),
            work={SHOP: 0},
            wants={SHOP: size},
            share_requests={SHOP: ShareRequest(8, 8, True, False)},
        )
        seconds = time.perf_counter() - began
        self._held = [row[0] for row in result.leased[SHOP][1]]
        return seconds

    def _links(self, amount):
        return [link(next(self._numbers)) for _ in range(amount)]


def measure(name, place, rows):
    job = Job(place)
    slowest = max(job.exchange(1000) for _ in range(1 + rows // 1000))
    print(f"{name}, {rows:,} pages done; slowest transaction of 1,000 so far {slowest:.2f} s")
    for size in BATCHES:
        job.exchange(size)
        cost = statistics.mean(job.exchange(size) for _ in range(100)) / size
        print(f"  {size:>4} pages at a time: {cost * 1e6:5.0f} µs a page, {1 / cost:6,.0f} pages/s")


if __name__ == "__main__":
    rows = int(sys.argv[1]) if sys.argv[1:] else 100_000
    with tempfile.TemporaryDirectory() as folder, Place(Path(folder)) as place:
        measure("SQLite", place, rows)
    with Server(durable=True) as server, Place(None, server) as place:
        measure("PostgreSQL", place, rows)
