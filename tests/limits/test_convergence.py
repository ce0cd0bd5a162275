"""Whole crawls on a simulated clock."""

import math
from collections import deque

import pytest

from crawler.limits.limiter import Limiter, Signal
from tests.limits.courses import BANNING, LONG, PHP, REAL, SHORT, VERY_FLAKY, WIDE
from tests.limits.simulation import Crawl

LEAST_SHARE = {"rated": 0.9, "strained": 0.9, "told": 0.8}


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("name", SHORT)
def test_a_short_crawl_comes_close_to_the_bound(name, seed):
    result = SHORT[name].run(seed)
    assert result.share > LEAST_SHARE.get(name, 0.85)
    assert result.refused < 0.01
    assert result.latency < 0.3


@pytest.mark.parametrize("name", LONG)
def test_a_long_crawl_settles_on_the_limit(name):
    result = LONG[name].run(seed=1)
    assert result.share > 0.8
    assert result.refused < 0.05


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("name", REAL)
def test_nginx_is_met_with_few_refusals(name, seed):
    result = REAL[name].run(seed)
    assert result.share > 0.85 and result.refused < 0.07


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_small_site_is_not_made_slow(seed):
    result = PHP.run(seed)
    assert result.share > 0.8
    assert max(limit for _, limit in result.trace[100:]) <= 3


@pytest.mark.parametrize("name", [name for name in BANNING if "ban" in name])
def test_a_ban_comes_once_and_not_in_the_next_job(name):
    first, second = Crawl(BANNING[name], 1), Crawl(BANNING[name], 2)
    first.run()
    second.limiter.restore(first.limiter.learnt(), below=True)
    second.run()
    assert (len(first.server.bans), second.server.bans) == (1, [])
    assert second.limiter.held_by(second.now) == "an earlier ban"
    assert second.limiter.rate > first.limiter.rate


@pytest.mark.parametrize("name", ["nginx 10/s, 429", "nginx 10/s, 503"])
def test_the_next_job_starts_just_under_the_limit(name):
    first, second = Crawl(REAL[name], 1), Crawl(REAL[name], 2)
    first.run()
    second.limiter.restore(first.limiter.learnt(), below=True)
    result = second.run()
    assert result.share > 0.85 and len(result.refusals) <= 2


@pytest.mark.parametrize("seed", range(6))
def test_failures_that_slowing_down_does_not_cure_do_not_stall_the_crawl(seed):
    assert VERY_FLAKY.run(seed).share > 0.1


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
