import json
import math
import random
from itertools import pairwise

import pytest

from crawler.limits.headers import Quota
from crawler.limits.limiter import Limiter, Signal
from tests.limits.courses import SHORT
from tests.limits.simulation import Crawl


def fill(limiter, now):
    """Start all that may start now, and say how many that was."""
    before = limiter.open
    while limiter.ready_at() <= now:
        limiter.start(now)
    return limiter.open - before


def one_by_one(limiter, signals, now=0.0, latency=0.01):
    """Send each request as soon as it may go, and return the times."""
    times = []
    for signal in signals:
        sent = max(now, limiter.ready_at()) + 0.0001
        limiter.start(sent)
        now = sent + latency
        limiter.finish(now, sent, signal)
        times.append(sent)
    return times


def after_crawling(name):
    crawl = Crawl(SHORT[name], seed=0)
    crawl.run()
    return crawl.limiter, crawl.now


def hasty(ceiling):
    """A limiter that starts at once with this many, as a worker's does under a raised budget."""
    limiter = Limiter(500)
    limiter.ceiling = ceiling
    return limiter


def test_the_default_ceiling_is_reached_gently():
    limiter, now, at_once = Limiter(8), 0.0, []
    while now < 2:
        at_once.append(fill(limiter, now) and limiter.open)
        for _ in range(limiter.open if len(at_once) % 20 == 0 else 0):
            limiter.finish(now, now - 0.095, Signal.OK)
        now += 0.005
    peaks = [max(at_once[start : start + 20]) for start in range(0, 400, 20)]
    assert peaks[:5] == [1] * 5 and peaks[-1] == 8
    assert limiter.held_by(now) != "the site's latency" and not limiter.learnt()


def test_a_page_that_hangs_does_not_hold_up_a_gentle_start():
    limiter = Limiter(8)
    assert [fill(limiter, now / 4) for now in range(6)] == [1, 0, 1, 0, 1, 0]


def test_a_start_that_another_run_has_made_is_not_made_again():
    limiter = Limiter(8)
    limiter.skip_start(0.1)
    assert fill(limiter, 0) == 2


def test_a_large_ceiling_is_ramped_up_to():
    limiter = Limiter(500)
    assert fill(limiter, 0) == 8
    assert limiter.held_by(0) == "ramping up"


def test_a_crawl_of_only_files_ramps_up_too():
    limiter = Limiter(32)
    for _ in range(fill(limiter, 0)):
        limiter.finish(5, 0, Signal.OTHER)
    assert fill(limiter, 5) == 32


def test_a_window_that_is_not_used_does_not_grow():
    limiter = Limiter(500)
    one_by_one(limiter, [Signal.OK] * 500, latency=0.1)
    assert limiter.limit < 16


def test_without_adapting_only_the_ceiling_and_retry_after_hold():
    limiter = Limiter(500, adaptive=False)
    assert fill(limiter, 0) == 500
    limiter.finish(1, 0, Signal.REFUSED)
    limiter.halve()
    assert (fill(limiter, 1), limiter.limit) == (1, 500)
    limiter.finish(2, 1, Signal.REFUSED, wait=30)
    assert limiter.ready_at() == limiter.paused_until == 32
    assert limiter.held_by(3) == "the site's Retry-After"


def test_the_ceiling_may_change_at_any_time():
    limiter = hasty(2)
    fill(limiter, 0)
    limiter.ceiling = 0
    limiter.finish(0.1, 0, Signal.OK)
    limiter.finish(0.1, 0, Signal.REFUSED)
    assert limiter.ready_at() == math.inf
    limiter.ceiling = 2
    assert fill(limiter, 0.2) == 2


def test_an_interval_spaces_starts_and_saves_up_nothing():
    limiter = Limiter(8, interval=2)
    assert fill(limiter, 0) == 1
    assert (limiter.ready_at(), limiter.held_by(1)) == (2, "your rate")
    assert fill(limiter, 100) == 1
    assert limiter.ready_at() == 102


def test_a_new_interval_applies_to_the_next_start():
    limiter = Limiter(8)
    limiter.start(10)
    limiter.interval = 0.5
    assert limiter.ready_at() == 10.5


def test_a_fast_rate_is_reached_with_late_timers():
    limiter, rng = Limiter(10_000, interval=0.001, adaptive=False), random.Random(0)
    now = 0.0
    while now < 5:
        assert fill(limiter, now) <= 3
        now = limiter.ready_at() + rng.uniform(0.0001, 0.0015)
    assert limiter.open == pytest.approx(5000, abs=4)


def test_a_request_that_was_not_sent_gives_its_time_back():
    limiter = Limiter(8, interval=2)
    times = one_by_one(limiter, [Signal.OK] + [Signal.UNSENT] * 50 + [Signal.OK] * 2)
    assert 2 <= times[1] < times[-2] < 3
    assert times[-1] - times[-2] >= 2


def test_giving_time_back_never_crowds_a_later_start():
    limiter = Limiter(8, interval=2)
    limiter.start(0)
    limiter.start(2)
    limiter.finish(2.1, 0, Signal.UNSENT)
    assert limiter.ready_at() == 4


def test_refusals_of_requests_sent_together_cut_once():
    limiter = hasty(8)
    fill(limiter, 0)
    limiter.finish(0.1, 0, Signal.OK)
    for _ in range(7):
        limiter.finish(0.1, 0, Signal.REFUSED)
    assert (limiter.limit, limiter.held_by(0.1)) == (4, "the site's refusals")


@pytest.mark.parametrize("pages_before", [0, 5])
def test_a_lone_refusal_does_not_stall_a_small_crawl(pages_before):
    signals = [Signal.OK] * pages_before + [Signal.REFUSED] + [Signal.OK] * 20
    assert one_by_one(Limiter(8), signals)[-1] < 0.5


def test_refusals_in_a_row_mean_longer_waits_up_to_a_minute():
    limiter = hasty(8)
    times = one_by_one(limiter, [Signal.OK] + [Signal.REFUSED] * 20)
    waits = [round(later - earlier, 1) for earlier, later in pairwise(times)]
    assert waits == sorted(waits)
    assert waits[-1] == 60
    assert limiter.limit == 4
    assert fill(limiter, times[-1] + 100) == 1
    assert limiter.ready_at() == math.inf


def test_a_captcha_counts_as_a_refusal_and_not_as_a_page():
    limiter, now = hasty(8), 0.0
    for _ in range(10):
        (sent,) = one_by_one(limiter, [Signal.OK], now)
        now = sent + 0.02
        limiter.refused(now, sent)
    assert 4 <= limiter.limit < 4.5
    assert limiter.paused_until > now + 10


def test_the_kind_of_refusal_that_has_cut_the_limit_is_named():
    limiter = hasty(8)
    (sent,) = one_by_one(limiter, [Signal.OK])
    limiter.failures_name = "captchas"
    limiter.refused(0.02, sent)
    limiter.failures_name = "503s"
    one_by_one(limiter, [Signal.OK, Signal.DOUBTFUL, Signal.OK], 0.02)
    assert limiter.held_by(1) == "the site's captchas"


def test_stray_503s_are_no_refusals():
    limiter = Limiter(8)
    one_by_one(limiter, ([Signal.OK] * 9 + [Signal.DOUBTFUL]) * 50)
    assert (limiter.refusing, limiter.limit) == (False, 8)


def test_503s_that_slowing_down_does_not_cure_stop_counting():
    limiter = hasty(8)
    times = one_by_one(limiter, [Signal.OK] * 5 + [Signal.DOUBTFUL] * 12)
    assert (limiter.refusing, limiter.limit) == (True, 4)
    times = one_by_one(limiter, [Signal.DOUBTFUL] * 100, times[-1] + 0.01)
    assert (limiter.refusing, limiter.limit) == (False, 8)
    assert times[-1] < 12


def test_a_quota_counts_open_requests_and_pauses_at_its_end():
    limiter = hasty(8)
    limiter.start(0)
    limiter.quota(1, Quota(remaining=50, reset=10))
    limiter.quota(1, Quota(remaining=3, reset=10))
    limiter.quota(1, Quota(remaining=5, reset=10))  # overtaken on the way
    assert fill(limiter, 1) == 2
    assert (limiter.ready_at(), limiter.held_by(1)) == (11, "the site's quota")
    limiter.quota(2, Quota(remaining=0, reset=9))
    assert limiter.paused_until == 11
    assert fill(limiter, 11) == 5


def test_a_pause_is_never_shortened():
    limiter = Limiter(8)
    limiter.pause(10)
    limiter.pause(5)
    assert limiter.ready_at() == 10


def test_halving_lasts():
    limiter = hasty(8)
    times = one_by_one(limiter, [Signal.OK] * 10)
    limiter.halve()
    assert limiter.limit == 4
    one_by_one(limiter, [Signal.OK] * 500, times[-1] + 1)
    assert limiter.limit < 4.5


@pytest.mark.parametrize(
    ("course", "cause"),
    [
        ("capped", "the site's refusals"),
        ("rated", "the site's refusals"),
        ("strained", "the site's latency"),
    ],
)
def test_what_was_learnt_survives_a_restart(course, cause):
    limiter, now = after_crawling(course)
    resumed = Limiter(500)
    resumed.restore(json.loads(json.dumps(limiter.learnt(), allow_nan=False)))
    assert resumed.limit == pytest.approx(limiter.limit)
    assert resumed.held_by(0) == limiter.held_by(now) == cause


@pytest.mark.parametrize("seed", range(30))
def test_no_sequence_of_events_jams_it(seed):
    rng, limiter, now, sent = random.Random(seed), Limiter(8), 0.0, []
    weights = [rng.random() ** 2 for _ in Signal]
    for _ in range(1000):
        now += rng.choice([0, 0, 0.001, 0.1, 30])
        limiter.ceiling = rng.choice([0, 1, 8, 500]) if rng.random() < 0.05 else limiter.ceiling
        if limiter.ready_at() <= now and rng.random() < 0.7:
            limiter.start(now)
            sent.append(now)
        elif sent:
            (signal,) = rng.choices(list(Signal), weights)
            limiter.finish(now, sent.pop(rng.randrange(len(sent))), signal)
        elif rng.random() < 0.05:
            limiter.halve()
        if limiter.ceiling and not sent:
            assert limiter.ready_at() <= now + 60
        Limiter(8).restore(json.loads(json.dumps(limiter.learnt(), allow_nan=False)))
