"""What workers may count on, in either database."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from crawler.frontier import Domain
from crawler.limits.neighbours import Neighbourhood
from crawler.limits.shares import ShareRequest
from crawler.settings import DomainSettings
from crawler.store import queries, tokens
from crawler.store.batch import (
    START,
    FinishedRequest,
    ItemRow,
    Pages,
    RedirectTarget,
    RequestUpdate,
    Totals,
)
from crawler.store.database import LeaseLost
from crawler.store.states import UNKNOWN_OUTCOME
from crawler.targets.verdict import Verdict
from tests.store.steps import SHOP, fall_silent, joined, lease, link, pages, start, tell


def test_requests_are_leased_once_by_priority_and_then_in_order(one, two):
    tell(one, added=[link("a"), link("b"), link("c", 5), link("a")])
    assert list(lease(one, 2)) == ["c", "a"]
    assert list(lease(two)) == ["b"]
    assert queries.counts(one.store)["tally"] == {"duplicates": 1}


def test_start_runs_in_one_worker_and_keeps_the_job_open(one, two):
    assert len(tell(one, wants={START: 1}).leased[START][1]) == 1
    result = tell(two, wants={START: 1})
    assert (result.leased[START][1], result.totals.open) == ([], 1)
    one.leave()
    assert tell(two).shared == [("work", START, "0")]
    assert start(two).totals == Totals()


def test_a_page_commits_whole_or_not_at_all(one):
    start(one, "a")
    page = pages(lease(one).values())
    page.items.append(ItemRow(page.finished[0].id, SHOP, "no JSON", 1))
    with pytest.raises(Exception, match=r"refused|Expecting value"):
        tell(one, added=[link("b")], pages=page)
    assert (tell(one).totals, lease(one), one.store.items_after(0)) == (Totals(open=1), {}, [])


def test_a_silent_workers_requests_go_to_another_and_it_cannot_commit_them(one, two):
    start(one, "a")
    held = lease(one)
    fall_silent(one)
    assert ("work", SHOP, "0") in tell(two).shared
    assert lease(two) == held
    with pytest.raises(LeaseLost):
        tell(one, pages=pages(held.values()))
    assert tell(two, pages=pages(held.values())).totals == Totals(done=1, items=1)


def test_a_sign_of_life_keeps_a_lease_but_does_not_bring_one_back(one, two):
    fall_silent(one)
    one.keep_lease()
    tell(two)
    assert one.token in two.store.workers()
    fall_silent(one)
    tell(two)
    one.keep_lease()
    assert two.store.workers() == [two.token]


def test_a_dead_process_is_dismissed_under_its_later_tokens_too(one, two):
    first, one.token = one.token, tokens.after(one.token)
    one.join()
    tokens.dismiss_process(two.store, first)
    assert two.store.workers() == [two.token]


def test_a_post_that_a_dead_worker_may_have_sent_is_not_sent_again(one, two):
    start(one, "pay")
    id = lease(one)["pay"]
    tell(one, updated={id: RequestUpdate(id, "sending", SHOP, None)})
    fall_silent(one)
    assert tell(two).totals == Totals(lost=1)
    assert queries.record(two.store, id).cause == UNKNOWN_OUTCOME


def test_spills_are_published_with_their_page_and_die_with_their_worker(one, two):
    start(one, "a")
    id = lease(one)["a"]
    tell(one, spills=[(id, SHOP, '{"try": 1}')])
    one.leave()
    lease(two)
    assert tell(two, spills=[(id, SHOP, '{"try": 2}')]).totals.items == 0
    tell(two, pages=Pages(pages([id]).finished, spilled=[id]))
    assert two.store.items_after(0) == ['{"try": 2}']


def test_the_limit_is_exact_across_workers_and_nothing_is_leased_after_it(place):
    one, two = joined(place, limit=3), joined(place, limit=3)
    start(one, *"abcde")
    ours, theirs = lease(one, 2), lease(two, 2)
    assert not tell(one, pages=pages(ours.values())).closing
    result = tell(two, pages=pages(theirs.values()), wants={SHOP: 1})
    assert (result.closing, result.totals.items, result.leased) == (True, 3, {})


def test_workers_at_the_same_moment_number_the_items_without_gaps(place, one):
    def work(worker):
        while held := lease(worker, 7):
            tell(worker, pages=pages(held.values()))

    start(one, *range(200))
    with ThreadPoolExecutor() as threads:
        list(threads.map(work, [joined(place) for _ in range(3)]))
    columns = "COUNT(*); MAX(id); COUNT(DISTINCT request)"
    assert list(one.store.database.select(columns, "FROM items")[0]) == [200, 200, 200]


def test_one_request_gets_a_redirects_target(one, two):
    start(one, "a", "b")
    a, b = lease(one, 1)["a"], lease(two, 1)["b"]
    target = link("target")
    first, second = (RedirectTarget(each, target.key, target.url, "{}") for each in (a, b))
    retry_state = json.dumps({"url": target.url})
    moved = {a: RequestUpdate(a, "leased", target.domain, retry_state)}
    assert tell(one, updated=moved, redirect_targets=[first]).verdicts == {first: Verdict.PAGE}
    assert tell(two, redirect_targets=[second]).verdicts == {second: None}
    tell(one, pages=Pages([FinishedRequest(a, "done", retry_state, target.url, None, None)]))
    assert tell(two, redirect_targets=[second]).verdicts == {second: Verdict.DUPLICATE}


def test_slots_pass_on_only_once_they_are_out_of_use(one, two):
    def share(worker, in_use):
        return tell(worker, share_requests={SHOP: ShareRequest(8, in_use, True, False)}).shares[
            SHOP
        ]

    assert [share(one, 0), share(two, 0), share(one, 8), share(two, 0)] == [8, 0, 4, 0]
    assert [share(one, 4), share(two, 0)] == [4, 4]
    tell(one, share_requests={SHOP: None})
    assert share(two, 4) == 8


@pytest.mark.parametrize(("pause", "last_start", "ready_at"), [(900, 0, 900), (0, 900, 905)])
def test_a_wait_reaches_a_third_worker_though_a_second_writes_over_it(
    place, one, two, pause, last_start, ready_at
):
    three = joined(place)
    first, second, third = (
        Domain(SHOP, DomainSettings(delay=5), 8, Neighbourhood) for _ in range(3)
    )
    first.limiter.pause(pause)
    first.last_start, second.last_start = last_start, 0
    tell(one, shared={("domain", SHOP): first.saved_state(0)}, work={SHOP: 7})
    tell(two, shared={("domain", SHOP): second.saved_state(0)}, work={SHOP: 0})
    heard = {kind: value for kind, _, value in tell(three).shared}
    third.restore(heard["domain"], 0)
    assert (third.ready_at(), heard["work"]) == (ready_at, "7")
    assert tell(three).shared == []


def test_workers_that_set_one_cookie_agree_on_the_later_value(one, two):
    tell(one, shared={("cookie", "session"): "earlier"})
    assert tell(two, shared={("cookie", "session"): "later"}).shared == []
    assert tell(one).shared == [("cookie", "session", "later")]


def test_one_worker_logs_in_and_another_takes_over_if_it_dies(one, two):
    def claim(worker):
        return worker.claim("login", "", lambda login: "number" in login)

    assert claim(one) is None
    assert claim(two)["by"] == one.token
    fall_silent(one)
    assert claim(two) is None
    tell(two, shared={("login", ""): '{"number": 1}'})
    assert claim(one) == {"number": 1}
    two.leave()
    assert two.store.shared("login", "") is None


def test_a_lease_is_bounded_in_bytes_and_says_that_there_is_more(one):
    sizes = [10, 10, 3_000_000, 3_000_000, 3_000_000, 9_000_000, 10]
    tell(one, added=[link(n)._replace(serialized="x" * size) for n, size in enumerate(sizes)])
    leases = [tell(one, wants={SHOP: 100}).leased[SHOP] for _ in range(4)]
    assert [(len(each.rows), each.more) for each in leases] == [
        (4, True),
        (1, True),
        (1, True),
        (1, False),
    ]
    assert [len(row[2]) for each in leases for row in each.rows] == sizes


def test_spills_and_the_log_are_read_in_bounded_batches(one, monkeypatch):
    start(one, "a")
    id = lease(one)["a"]
    items = ["{}"] * 3000 + [json.dumps({"n": n, "text": "x" * 300_000}) for n in range(30)]
    tell(one, spills=[ItemRow(id, SHOP, item, n) for n, item in enumerate(items)])
    sizes, select = [], one.store.database.select

    def measured(*query):
        rows = select(*query)
        sizes.append(len(str(rows)))
        return rows

    monkeypatch.setattr(one.store.database, "select", measured)
    tell(one, pages=Pages(pages([id]).finished, spilled=[id]))
    logged = []
    while batch := one.store.items_after(len(logged)):
        logged += batch
    assert logged == items and [*one.store.earlier_items(id)] == [*enumerate(items)]
    assert max(sizes) < 2_100_000
