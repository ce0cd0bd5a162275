"""Gates, held pages and shorter ways, between two workers and in either database."""

import json

import pytest

from crawler.store import queries
from crawler.store.batch import TOO_DEEP, UNSAMPLED, Doubt, RedirectTarget, Totals
from crawler.store.doubts import WRONG_ITEMS
from crawler.targets import verdict
from crawler.targets.verdict import Verdict
from tests.store.steps import SHOP, joined, lease, link, pages, start, tell


def doubt(request, name="wait"):
    return Doubt((name,), holds=True, source=str(request))


def arrive(worker, request, name="wait"):
    target = RedirectTarget(0, name, f"https://{SHOP}/{name}", None, doubt(request, name))
    return tell(worker, redirect_targets=[target]).verdicts[target]


def finish(worker, request, held=None, state="done", cause=None):
    page = pages([request], state, cause)
    page.doubts = [(request, held or doubt(request))]
    return tell(worker, pages=page)


def test_held_items_come_when_the_job_has_nothing_else_to_do(one, two):
    start(one, "a", "b")
    a, b = lease(one, 1)["a"], lease(two, 1)["b"]
    assert finish(one, a).totals == Totals(open=2, held=1)
    assert tell(two, pages=pages([b])).totals == Totals(done=2, items=2)


def test_held_items_come_when_the_job_closes(one):
    start(one, "a", "b")
    finish(one, lease(one, 1)["a"])
    closing = pages([])
    closing.closing = ("enough", False)
    assert tell(one, pages=closing).totals == Totals(open=1, done=1, items=1)


def test_a_gate_takes_back_what_another_worker_holds_or_is_still_scraping(one, two):
    start(one, *"abc")
    ours, c = lease(one, 2), lease(two, 1)["c"]
    assert [arrive(one, request) for request in ours.values()] == [Verdict.PAGE] * 2
    finish(one, ours["a"])
    assert arrive(two, c) is Verdict.GATE
    assert finish(one, ours["b"]).totals == Totals(open=3)
    assert ("work", SHOP, "0") in tell(two).shared and lease(two) == ours


def test_items_from_a_gate_that_was_known_too_late_are_a_loss_of_their_own(one, monkeypatch):
    monkeypatch.setattr(verdict, "HOLD", 0)
    start(one, "a", "b")
    a = lease(one, 1)["a"]
    assert finish(one, a).totals == Totals(open=1, done=1, items=1)
    assert tell(one, gates=["wait"]).totals == Totals(open=2, lost=1, items=1)
    assert queries.counts(one.store)["lost"] == {WRONG_ITEMS: 1}
    assert not any(one.store.earlier_items(a))


@pytest.mark.parametrize(("count", "again"), [(4, 0), (5, 5)])
def test_a_run_of_missing_pages_that_a_stop_left_unsampled_goes_again(place, one, count, again):
    start(one, *range(count))
    for request in lease(one).values():
        finish(one, request, Doubt((f"{UNSAMPLED}x",), holds=False), "skipped", "HTTP 404")
    one.leave()
    resumed = joined(place)
    assert len(lease(resumed)) == resumed.store.totals().open == again


def test_a_shorter_way_is_passed_on_to_what_was_too_deep(place):
    worker = joined(place, max_depth=3)
    near, far, beyond = link("near"), link("far")._replace(depth=3), link("beyond")
    tell(worker, added=[near, far])
    ids = lease(worker)
    beyond = beyond._replace(depth=4, state="skipped", cause=TOO_DEEP)
    tell(worker, added=[beyond], links=[(ids["far"], beyond.key)])
    assert tell(worker, links=[(ids["near"], far.key)]).totals == Totals(open=4)
    [row] = tell(worker, wants={SHOP: 9}).leased[SHOP].rows
    assert (row[1], row[4]) == (beyond.url, 2)


def test_a_start_request_blocks_no_other_callback_but_a_link_does(one):
    def linked(callback):
        return link("a")._replace(parent=9, serialized=json.dumps({"callback": callback}))

    result = tell(one, added=[link("a"), linked("parse"), linked("x"), linked("x"), linked("y")])
    assert result.totals == Totals(open=3, skipped=1)
    assert queries.counts(one.store)["tally"] == {"duplicates": 2}
