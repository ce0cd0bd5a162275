"""The scheduler on a simulated clock, with dicts for a store."""

import heapq
import math
import random
from collections import Counter, defaultdict
from itertools import count, pairwise

import pytest

from crawler.frontier import QueueEntry, purposes
from crawler.frontier import scheduler as module
from crawler.frontier.scheduler import Scheduler
from crawler.limits.limiter import Signal
from crawler.settings import load_settings


@pytest.fixture
def scheduler_with(tmp_path):
    return lambda **settings: Scheduler(load_settings(tmp_path, settings))


def simulate(scheduler, entries, rng):
    """Returns each start as (time, entry, open requests in all, open requests on its domain)."""
    stored, starts, open_requests, order, now = defaultdict(list), [], [], count(), 0.0
    for entry in sorted(entries, key=lambda entry: -entry.priority):
        name = scheduler.domain_of(entry.host)
        stored[name].append(entry)
        scheduler.notice(name, entry.priority, now)
    while True:
        while wants := scheduler.wants(now):
            for name, wanted in wants.items():
                leased, stored[name] = stored[name][:wanted], stored[name][wanted:]
                for entry in leased:
                    scheduler.add(entry, now)
                scheduler.fill(scheduler.domain(name), leased, len(leased) == wanted, now)
        while attempt := scheduler.pop(now):
            heapq.heappush(open_requests, (now + rng.uniform(0.01, 0.3), next(order), attempt))
            starts.append((now, attempt.entry, scheduler.open, attempt.domain.limiter.open))
        if scheduler.short:
            continue
        now = min(scheduler.next_due(), open_requests[0][0] if open_requests else math.inf)
        if now == math.inf:
            return starts
        while open_requests and open_requests[0][0] <= now:
            attempt = heapq.heappop(open_requests)[2]
            scheduler.release(attempt, now, Signal.OK)
            scheduler.remove(attempt.entry, now)


@pytest.mark.parametrize("seed", range(20))
def test_everything_goes_once_in_order_and_within_every_limit(scheduler_with, seed):
    rng = random.Random(seed)
    rules = {
        f"site{n}.test": {"concurrency": rng.randint(1, 9), "delay": rng.choice([0, 0, 0.05, 60])}
        for n in range(6)
    }
    total = rng.randint(1, 30)
    entries = [
        QueueEntry(
            f"http://{rng.choice(['', 'www.'])}{rng.choice(list(rules))}/{n}",
            priority=rng.randint(-3, 3),
        )
        for n in range(600)
    ]
    starts = simulate(scheduler_with(concurrency=total, domains=rules), entries, rng)
    assert Counter(entry for _, entry, _, _ in starts) == Counter(entries)
    assert max(in_all for _, _, in_all, _ in starts) <= total
    for name, rule in rules.items():
        own = [start for start in starts if start[1].domain.name == name]
        assert max(start[3] for start in own) <= rule["concurrency"]
        for before, after in pairwise(own):
            assert after[0] - before[0] >= rule["delay"] - 0.003
            assert after[1].priority <= before[1].priority


def test_a_slow_domain_costs_the_others_nothing(scheduler_with):
    slow = [QueueEntry(f"http://slow.test/{n}", priority=9) for n in range(100)]
    quick = [QueueEntry(f"http://quick.test/{n}") for n in range(100)]
    scheduler = scheduler_with(concurrency=2, domains={"slow.test": {"rate": "1/min"}})
    starts = simulate(scheduler, slow + quick, random.Random(0))
    assert max(time for time, entry, _, _ in starts if entry in quick) < 15


def test_only_so_many_domains_are_in_memory(scheduler_with, monkeypatch):
    monkeypatch.setattr(module, "MOST_DOMAINS", 10)
    monkeypatch.setattr(module, "MOST_IDLE_DOMAINS", 5)
    scheduler = scheduler_with()
    entries = [QueueEntry(f"http://site{n % 200}.test/{n}") for n in range(600)]
    starts = simulate(scheduler, entries, random.Random(0))
    assert len(starts) == 600 and max(in_all for _, _, in_all, _ in starts) <= 30
    assert sum(scheduler.find(f"site{n}.test") is not None for n in range(200)) == 5


def test_when_behind_only_awaited_requests_go(scheduler_with):
    scheduler = scheduler_with()
    page, awaited = (
        QueueEntry("http://a.test/", priority=99),
        QueueEntry("http://a.test/", purpose=purposes.AWAITED),
    )
    for entry in (page, awaited):
        scheduler.add(entry, 0)
    scheduler.fill(page.domain, [], False, 0)
    assert scheduler.pop(0, urgent_only=True).entry is awaited
    assert scheduler.pop(1, urgent_only=True) is None
    assert scheduler.pop(1).entry is page


@pytest.mark.parametrize(
    ("bound", "value", "serialized"),
    [("MOST_ENTRIES", 100, None), ("MOST_BYTES", 10**5, "x" * 1000)],
)
def test_waiting_retries_cannot_fill_the_memory(
    scheduler_with, monkeypatch, bound, value, serialized
):
    monkeypatch.setattr(module, bound, value)
    scheduler = scheduler_with()
    scheduler.notice("a.test", 0, 0)
    for _ in range(50):
        wanted = scheduler.wants(0).get("a.test", 0)
        leased = [QueueEntry("http://a.test/", serialized) for _ in range(wanted)]
        for entry in leased:
            scheduler.add(entry, 0, after=60)
        scheduler.fill(scheduler.domain("a.test"), leased, True, 0)
    assert 99 <= scheduler.entries <= 150


def test_a_remembered_limit_knows_its_neighbours(scheduler_with):
    earlier, scheduler = scheduler_with().domain("a.test"), scheduler_with()
    for sent, signal in enumerate([Signal.OK, Signal.REFUSED]):
        earlier.limiter.start(sent)
        earlier.limiter.finish(sent + 0.1, sent, signal)
    earlier.join_neighbours(7)
    scheduler.domain("a.test").learn(earlier.lesson(0), 0, is_from_other_job=True)
    assert scheduler.domain("b.test").join_neighbours(7).among.has_limit
    assert not scheduler.domain("c.test").join_neighbours(8).among.has_limit


@pytest.mark.parametrize(("domains", "wanted"), [(1, 38), (4, 8), (100, None)])
def test_domains_with_large_requests_divide_the_memory(scheduler_with, domains, wanted):
    scheduler = scheduler_with(adaptive=False)
    for number in range(domains):
        entry = QueueEntry(f"http://site{number}.test/", "x" * 200_000)
        scheduler.add(entry, 0)
        scheduler.fill(entry.domain, [entry], True, 0)
    assert scheduler.wants(0).get("site0.test") == wanted
