import math

import pytest

from crawler.limits.bans import BanTracker


def load(bans, began, answers, gap=0.1):
    for number in range(answers):
        bans.answered(began + number * gap)
    return began + answers * gap


def spell(bans, began, seconds, may_be_outage=False, is_site_wide=True):
    for second in range(seconds):
        bans.refused(began + second + 0.01, began + second, is_site_wide, may_be_outage)
    return began + seconds


def test_the_crawl_comes_back_at_half_the_average_up_to_the_end_of_the_ban():
    bans = BanTracker()
    ended = spell(bans, load(bans, 0, 100), 10)
    assert 2.5 < bans.rate < 2.7  # so far, for a run that ends now
    bans.answered(ended)
    assert bans.rate == pytest.approx(100 / 20 / 2)


@pytest.mark.parametrize(("answers", "seconds"), [(49, 60), (1000, 2)])
def test_an_early_or_a_brief_spell_is_no_ban(answers, seconds):
    bans = BanTracker()
    bans.answered(spell(bans, load(bans, 0, answers), seconds))
    assert bans.rate == math.inf


def test_requests_that_were_refused_together_are_no_spell():
    bans = BanTracker()
    began = load(bans, 0, 100)
    for number in range(8):
        bans.refused(began + 10, began + number, True, False)
    assert bans.rate == math.inf


def test_the_retries_of_a_few_bad_pages_are_no_ban():
    bans = BanTracker()
    bans.answered(spell(bans, load(bans, 0, 100), 10, is_site_wide=False))
    assert bans.rate == math.inf


@pytest.mark.parametrize("seen", [1, 5])
def test_a_ban_goes_on_in_the_next_run(seen):
    first, second = BanTracker(), BanTracker()
    stopped = spell(first, load(first, 0, 100), seen)
    second.restore(first.learnt(origin=stopped), origin=stopped + 500)
    second.answered(spell(second, stopped + 500, 10 - seen))
    assert second.rate == pytest.approx(2.5)


def test_a_ban_whose_end_nobody_saw_is_taken_to_have_lasted_another_minute():
    bans = BanTracker()
    spell(bans, load(bans, 0, 100), 5)
    bans.answered(spell(bans, 24 * 3600, 1))
    assert bans.rate == pytest.approx(100 / 74 / 2, rel=0.01)


def test_what_may_be_an_outage_is_a_ban_the_second_time():
    bans = BanTracker()
    ended = load(bans, spell(bans, load(bans, 0, 100), 10, True), 100)
    assert bans.rate == math.inf
    bans.answered(spell(bans, ended, 10, True))
    assert bans.rate == pytest.approx(2.5)


def test_a_load_begins_anew_after_a_rest_and_leaves_out_our_own_pause():
    bans = BanTracker()
    load(bans, 0, 100)
    began = spell(bans, load(bans, 1000, 100), 5)
    bans.postpone(3600)
    bans.answered(spell(bans, began + 3600, 5))
    assert bans.rate == pytest.approx(2.5)


def test_the_rate_stays_under_the_banned_average_for_a_day():
    bans = BanTracker()
    now = spell(bans, load(bans, 0, 100), 10)
    rates = {}
    while now < 24 * 3600:
        bans.answered(now)
        rates.setdefault(now // 3600, bans.rate)
        now += 1 / bans.rate
    assert rates[1] == pytest.approx(3.75, rel=0.01) and 4.5 < bans.rate < 5
