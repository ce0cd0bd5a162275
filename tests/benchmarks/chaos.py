"""Three workers on PostgreSQL are killed, frozen and cut off. Each item must come out once.

python -m tests.benchmarks.chaos [SEED]
"""

import random
import signal
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from crawler.store.worker import LEASE
from tests.project import Project
from tests.runner.shop import joined, senders, write_shop
from tests.site import Site, anchors, until
from tests.store.databases import Server

CONCURRENCY = 6
_FANOUT = 20
_AFTERMATH = 1.5  # seconds for which the site may still be busy with requests that were cut off


@dataclass
class Outcome:
    codes: list[int]
    stored: int
    distinct: int
    written: int
    fetched: int
    peak: int  # outside the faults
    peak_in_faults: int
    judged: int  # requests outside the faults
    freed_after: float  # seconds until the frozen worker's requests were back in the queue

    def is_right(self, items):
        exact = self.stored == self.distinct == self.written == items
        return exact and self.codes == [0, 0, 0] and self.peak <= CONCURRENCY


class Chaos:
    def __init__(self, project, server, items, lease, seed):
        self.project, self.server, self.items = project, server, items
        self.chance, self.faults, self.latency = random.Random(seed), [], 0.0
        self.site = Site({...: self._page})
        write_shop(project, [self.site / "0"], workers=3, lease=lease, concurrency=CONCURRENCY)
        self.workers = [self._start() for _ in range(3)]

    def run(self, kills, latency):
        """`latency` must make the crawl outlast the faults."""
        self.latency = latency
        until(lambda: len(senders(self.site.visits())) == 3, 60)
        faults = [*[self._kill] * kills, self._freeze, self._restart]
        self.chance.shuffle(faults)
        for fault in faults:
            time.sleep(self.chance.uniform(0, kills / 2))
            assert len(self.site.log) < self.items, "the crawl has ended before the faults"
            fault(self.chance.randrange(3))
        self.latency = 0.002
        codes = [self.project.wait(worker, 300).code for worker in self.workers]
        return self._outcome(codes)

    def _kill(self, number):
        self.workers[number].kill()
        self.workers[number] = self._start()
        until(lambda: self.workers[number].pid in joined(self.project), 60)

    def _freeze(self, number):
        """Until every worker that is silent has been dismissed."""
        worker, mark = self.workers[number], len(self.site.visits())
        until(lambda: worker.pid in senders(self.site.visits()[mark:]), 60)
        worker.send_signal(signal.SIGSTOP)
        began = time.monotonic()
        silent = "SELECT 1 FROM crawler_shop.workers WHERE seen < {}"
        while self.server.query(silent.format(time.time() - (time.monotonic() - began) + 0.2)):
            assert time.monotonic() < began + 60, "the frozen worker keeps its requests"
            time.sleep(0.1)
        self.freed_after = time.monotonic() - began
        self._note_fault(time.monotonic())
        worker.send_signal(signal.SIGCONT)

    def _restart(self, _):
        began = time.monotonic()
        self.server.restart(crash=True)
        self._note_fault(began)

    def _note_fault(self, began):
        self.faults.append((began, time.monotonic() + _AFTERMATH))

    def _start(self):
        return self.project.start_crawl("--store", self.server.url, "-L", "error")

    def _page(self, visit):
        time.sleep(self.latency)
        first = int(visit.path[1:]) * _FANOUT + 1
        return "<p>page" + anchors(*range(first, min(first + _FANOUT, self.items)))

    def _outcome(self, codes):
        [(stored, distinct)] = self.server.query(
            "SELECT COUNT(*), COUNT(DISTINCT data ->> 'url') FROM crawler_shop.items"
        )
        visits, written = self.site.log, len(self.project.items())
        calm = [v.at_once for v in visits if not any(a <= v.time <= b for a, b in self.faults)]
        peaks = max(calm), max(visit.at_once for visit in visits)
        fetched = len(self.site.visits())
        return Outcome(
            codes, stored, distinct, written, fetched, *peaks, len(calm), self.freed_after
        )


def run(project, server, items=20_000, kills=6, lease=LEASE, latency=0.03, seed=0):
    chaos = Chaos(project, server, items, lease, seed)
    try:
        return chaos.run(kills, latency)
    finally:
        project.close()
        chaos.site.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Server(durable=True) as server:
        (root := Path(folder, "project")).mkdir()
        outcome = run(Project(root), server, seed=int(sys.argv[1]) if sys.argv[1:] else 0)
    print(outcome)
    sys.exit(not outcome.is_right(20_000))
