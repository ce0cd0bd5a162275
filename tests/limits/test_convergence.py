"""Whole crawls on a simulated clock."""

import math
from collections import deque

import pytest

from crawler.limits.limiter import Limiter, Signal
from tests.limits.courses import LONG, SHORT, WIDE

LEAST_SHARE = {"rated": 0.9, "strained": 0.9, "told": 0.8}


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("name", SHORT)
def test_a_short_crawl_comes_close_to_the_bound(name, seed):
    result = SHORT[name].run(seed)
    assert result.share > LEAST_SHARE.get(name, 0.85)
    assert result.refused < 0.01
    assert result.latency < 0.3


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("name", LONG)
def test_a_long_crawl_settles_on_the_limit(name, seed):
    result = LONG[name].run(seed)
    assert result.share > 0.8
    assert result.refused < 0.05


def test_the_ramp_costs_a_wide_crawl_little():
    assert WIDE.run(1).share > 0.97


def test_a_site_that_weakens_is_not_buried():
    result = LONG["capacity 200, 40, 200"].run(1)
    while_weak = [limit for moment, limit in result.trace if 35 < moment < 50]
    assert max(while_weak) < 10  # four keep it busy


def test_an_announced_quota_is_hardly_ever_overrun():
    assert LONG["100 a 10 s window, announced"].run(1).refused < 0.005


@pytest.mark.parametrize("cpu_per_page", [0.0001, 0.0005, 0.002])
def test_our_own_busy_loop_is_not_taken_for_a_limit(cpu_per_page):
    limiter, answers, now, limits = Limiter(64), deque(), 0.0, []
    while now < 4:
        # One turn of the loop handles the answers that wait, 16 at most, and then sends.
        turn = min(len(answers), 16)
        now += max(turn * cpu_per_page, 0.001)
        for _ in range(turn):
            limiter.finish(now, answers.popleft(), Signal.OK, lag=turn * cpu_per_page)
        while limiter.ready_at() <= now:
            limiter.start(now)
            answers.append(now)
        if now > 1.5:
            limits.append(limiter.open)
    assert set(limits) == {64}
    assert limiter.ready_at() == math.inf
    assert limiter.learnt() == {}
