"""The steps on a whole job, in either database."""

import json
from pathlib import Path

import pytest

from crawler.errors import UsageError
from crawler.store import admission, metadata, queries
from crawler.store.batch import ItemRow, Pages, Reject, Totals
from crawler.store.closing import conclude, requeue_lost
from crawler.store.database import LeaseLost
from crawler.store.metadata import Key
from crawler.store.states import RequestState
from tests.store.steps import SHOP, joined, lease, link, pages, start, tell

AWKWARD = "100% ? {now} '; \\ \" é 😀 \n"


@pytest.fixture
def worker(place):
    return joined(place)


@pytest.fixture
def store(place):
    return place.open()


def test_text_comes_back_as_it_went_in(worker, store):
    item = json.dumps({"z": AWKWARD + "\0\ud800", AWKWARD: 10**30, "\0": 1.0})
    store.put(Key(AWKWARD), [AWKWARD])
    tell(
        worker,
        pages=Pages(items=[ItemRow(1, SHOP, item, 0)]),
        shared={("cookie", AWKWARD): AWKWARD},
    )
    assert store.items_after(0) == [item]
    assert (store.get(Key(AWKWARD)), store.shared("cookie", AWKWARD)) == ([AWKWARD], AWKWARD)


def test_a_job_in_a_later_format_is_refused(place, store):
    store.put(Key("format"), 99)
    with pytest.raises(UsageError, match="Upgrade crawler"):
        place.open()


def test_closing_early_skips_what_is_open_and_shuts_out_late_commits(worker, store):
    start(worker, *"abc")
    held = lease(worker, 1)
    tell(worker, pages=Pages(closing=("enough", False)))
    conclude(store)
    with pytest.raises(LeaseLost):
        tell(worker, pages=pages(held.values()))
    assert store.totals() == Totals(skipped=3)
    assert queries.counts(store)["skipped"] == {"closed early: enough": 3}


def test_what_closing_has_skipped_stays_skipped(worker, store):
    def states():
        return [each.state for n in "abc" for each in queries.records_of(store, link(n).url)]

    start(worker, *"abc")
    lost = pages(lease(worker, 1).values(), "lost", "HTTP 500")
    lost.closing = ("enough", False)
    tell(worker, pages=lost)
    for _ in range(2):  # as after a crash between concluding and finishing
        conclude(store)
        assert store.totals() == Totals(lost=1, skipped=2)
    assert states() == ["lost", "skipped", "skipped"]
    skipped = [
        each.url for each in queries.with_cause(store, RequestState.SKIPPED, "closed early: enough")
    ]
    assert skipped == [link("b").url, link("c").url]
    assert requeue_lost(store, lambda domain: False) == 1
    assert states() == ["queued", "skipped", "skipped"]
    assert store.totals() == Totals(open=1, skipped=2)


def test_a_retry_opens_the_job_again_and_running_workers_hear_of_it(worker, store):
    start(worker, "a")
    held = lease(worker)
    tell(worker, pages=pages(held.values(), "lost", "HTTP 500"))
    store.finish()
    assert store.get(metadata.FINISHED)
    assert requeue_lost(store, lambda domain: False) == 1
    store.finish()
    assert not store.get(metadata.FINISHED)
    assert tell(worker).shared == [("work", SHOP, "0")]
    assert lease(worker) == held


@pytest.mark.parametrize(
    ("serialized", "domain_is_idempotent", "requeued"),
    [
        ({"method": "POST"}, False, 0),
        ({"method": "LOCK"}, False, 0),
        ({"method": "POST", "meta": {"idempotent": True}}, False, 0),
        ({"method": "POST", "idempotent": True}, False, 1),
        ({"method": "POST"}, True, 1),
        ({"method": "PUT"}, False, 1),
        ({"meta": {"method": "POST"}}, False, 1),
    ],
)
def test_only_what_may_be_repeated_is_requeued_unasked(
    worker, store, serialized, domain_is_idempotent, requeued
):
    tell(
        worker, added=[link("a")._replace(serialized=json.dumps(serialized, separators=(",", ":")))]
    )
    tell(worker, pages=pages(lease(worker).values(), "lost", "HTTP 500"))
    assert requeue_lost(store, lambda domain: domain_is_idempotent) == requeued
    assert store.totals().lost == 1 - requeued


def test_closing_before_start_has_ended_leaves_nothing_open(worker, store):
    tell(worker, added=[link("a")], pages=Pages(closing=("enough", False)))
    conclude(store)
    assert store.totals() == Totals(skipped=1)


def test_every_process_adds_its_faults(place, store):
    store.add_faults(["a", "b"])
    place.open().add_faults(["b", "c"])
    assert store.get(metadata.FAULTS) == ["a", "b", "c"]


def test_the_record_of_a_request(worker, store):
    assert not queries.has_started(store)
    start(worker, "a", "ab")
    id, url = lease(worker, 1)["a"], link("a").url
    lost = pages([id], "lost", "no price")
    lost.rejects.append(Reject(id, "lost", "no price", "detail", "{}"))
    tell(worker, pages=lost)
    [record] = queries.records_of(store, url)
    assert queries.has_started(store)
    assert (record.state, record.referrer, queries.item_count(store, id)) == ("lost", "start()", 0)
    assert list(queries.with_cause(store, RequestState.LOST, "no price")) == [record]
    assert queries.reject_causes(store) == [("lost", "no price", 1, url)]
    assert [each.url for each in queries.rejected_items(store)] == [url]


def test_a_cause_that_is_both_lost_and_skipped_lists_each_request_once(worker, store):
    start(worker, "a", "b")
    for state in (RequestState.LOST, RequestState.SKIPPED):
        tell(worker, pages=pages(lease(worker, 1).values(), state, "HTTP 404"))
    assert [
        [each.url for each in queries.with_cause(store, state, "HTTP 404")]
        for state in (RequestState.LOST, RequestState.SKIPPED)
    ] == [[link("a").url], [link("b").url]]


def test_only_one_file_changes_a_requests_state():
    sources = Path(queries.__file__).parents[1].rglob("*.py")
    assert [path.name for path in sources if "UPDATE requests" in path.read_text()] == ["states.py"]


def test_which_keys_are_new(worker, store):
    start(worker, "a", "b")
    known = [link("a"), link("b")]
    assert not admission.has_new(store, known) and admission.has_new(store, [*known, link("c")])
    assert admission.has_new(store, [link("a")._replace(serialized='{"callback": "other"}')])
