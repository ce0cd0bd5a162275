"""Holds back the pages that redirects have led to, until they can no longer prove to be gates.

A held page has run its callback. Its items wait among the spills, and its final state in `holds`.
It is released when its time is up, or when the job has nothing else to do. If its target proves to
be a gate, the request is queued again from its first URL, even after that. So is a request that was
skipped as missing in what proves to have been an outage.
"""

import json
from collections import Counter
from collections.abc import Callable, Collection

from crawler.limits.breaker import RUN
from crawler.store import queries, states
from crawler.store.batch import UNSAMPLED, Pages
from crawler.store.database import pack
from crawler.store.states import IS_QUEUED, RequestState, is_in
from crawler.store.store import Store
from crawler.targets import verdict

WRONG_ITEMS = "its items were written before the page proved to be a gate"
_AT_ONCE = 5000  # requests that are released in one step

Counts = Counter[tuple[str, str]]


def hold(store: Store, pages: Pages) -> None:
    """Change the pages that are in doubt, so that committing them holds them."""
    waits: dict[int, float] = {}
    for request, doubt in pages.doubts:
        waits[request] = max(waits.get(request, 0), verdict.HOLD if doubt.holds else 0)
    names = [(request, name) for request, doubt in pages.doubts for name in doubt.names]
    store.insert("doubts", "request BIGINT, target TEXT", names, "ON CONFLICT DO NOTHING")
    store.database.execute(
        "INSERT INTO holds SELECT request, {now} + wait, state FROM "
        f"{store.database.unpack('request BIGINT, wait REAL, state TEXT')} AS new",
        pack([(row.id, waits[row.id], row.state) for row in pages.finished if row.id in waits]),
    )
    store.spill([item for item in pages.items if item.request in waits])
    pages.items = [item for item in pages.items if item.request not in waits]
    pages.spilled = [request for request in pages.spilled if request not in waits]
    pages.finished = [
        row._replace(state=RequestState.HELD) if row.id in waits else row for row in pages.finished
    ]


def resume(store: Store) -> None:
    """Begin every hold anew, and fetch again each run of missing pages that was left in doubt.

    No verdict can have come while the job was not running.
    """
    store.database.execute("UPDATE holds SET until = {now} + ?", verdict.HOLD)
    counts: Counts = Counter()
    runs = f"FROM doubts WHERE target LIKE ? GROUP BY target HAVING COUNT(*) >= {RUN}"
    for (name,) in store.database.select("target", runs, f"{UNSAMPLED}%"):
        settle(store, name, True, counts)
    store.count(counts)


def settle(store: Store, name: str, is_wrong: bool, counts: Counts) -> list[int]:
    """Drop a doubt about missing pages. Returns the requests that are queued again.

    What an errback has made of one stands, once it is no longer held.
    """
    is_undone = is_in(RequestState.HELD, RequestState.SKIPPED)
    which = f"target = ? AND EXISTS (SELECT 1 FROM requests WHERE id = request AND {is_undone})"
    requests = _take_back(store, counts, which, name) if is_wrong else []
    store.database.execute("DELETE FROM doubts WHERE target = ?", name)
    return requests


def release(
    store: Store, counts: Counts, is_closing: bool, wanted: Callable[[], int | None]
) -> list[int]:
    """End the next holds that are due, and return their requests, whose spills are now items.

    `wanted` says how many more items the job's limit allows.
    """
    database = store.database
    if not database.select("1", "FROM holds LIMIT 1"):
        return []
    is_ending = is_closing or _is_all_held(store) or _has_enough(store, wanted())
    due = database.select(
        "request; holds.state; (SELECT cause FROM requests WHERE id = request)",
        f"FROM holds WHERE until <= {{now}} + ? ORDER BY until, request LIMIT {_AT_ONCE}",
        10**9 if is_ending else 0,
    )
    requests = [request for request, _, _ in due]
    if due:
        states.end_holds(database, [(request, state) for request, state, _ in due])
        store.delete_of(requests, "holds")
        counts.update((state, cause or "") for _, state, cause in due)
        counts["open", ""] -= len(due)
    return requests


def declare_gates(store: Store, names: Collection[str], counts: Counts) -> list[int]:
    """Record that these targets are gates. Returns the requests that are queued again."""
    rows = [(name,) for name in names]
    if not store.insert("gates", "target TEXT", rows, "ON CONFLICT DO NOTHING"):
        return []
    named = f"target IN (SELECT name FROM {store.database.unpack('name TEXT')} AS new)"
    return _take_back(store, counts, named, pack(rows))


def take_back_from_gates(store: Store, requests: Collection[int], counts: Counts) -> list[int]:
    """Queue again those of these requests whose targets became gates while their callbacks ran."""
    which = (
        f"request IN (SELECT id FROM {store.database.unpack('id BIGINT')} AS new) "
        "AND EXISTS (SELECT 1 FROM gates WHERE gates.target = doubts.target)"
    )
    return _take_back(store, counts, which, pack([(id,) for id in requests]))


def _take_back(store: Store, counts: Counts, condition: str, parameter: str) -> list[int]:
    rows = store.database.select("request", f"FROM doubts WHERE {condition}", parameter)
    records = queries.records_by_id(store, {id for (id,) in rows})
    for record in records:
        if record.state is not RequestState.HELD:
            counts[record.state, record.cause or ""] -= 1
            counts["open", ""] += 1
            _disown_items(store, record, counts)
    requests = [record.id for record in records]
    if records:
        store.delete_of(requests, "spills", "rejects", "holds", "doubts")
        states.queue_again(
            store.database,
            [
                (r.id, json.dumps({"rerun": True, "rechecked": True, "refusals": r.retries + 1}))
                for r in records
            ],
        )
    return requests


def _disown_items(store: Store, record: queries.RequestRecord, counts: Counts) -> None:
    """Put the items that a gate gave down to a loss of their own, which no retry can mend."""
    if not queries.item_count(store, record.id):
        return
    key = f"wrong {record.id} {record.retries}"
    store.insert(
        "requests",
        "key TEXT, url TEXT, parent BIGINT, state TEXT, cause TEXT, landed TEXT",
        [
            (
                key,
                record.url,
                record.parent,
                RequestState.LOST,
                WRONG_ITEMS,
                record.final_url,
            )
        ],
    )
    store.database.execute(
        "UPDATE items SET request = (SELECT id FROM requests WHERE key = ?) WHERE request = ?",
        key,
        record.id,
    )
    counts[RequestState.LOST, WRONG_ITEMS] += 1


def _is_all_held(store: Store) -> bool:
    return not any(
        store.database.select("1", f"FROM requests WHERE {condition} LIMIT 1")
        for condition in ("worker IS NOT NULL", IS_QUEUED)
    )


def _has_enough(store: Store, wanted: int | None) -> bool:
    """Whether the held items would reach the limit, with more pages than one gate could give."""
    if wanted is None:
        return False
    [(pages, items)] = store.database.select(
        "COUNT(DISTINCT request); COUNT(*)",
        "FROM spills WHERE request IN (SELECT request FROM holds)",
    )
    return bool(items >= wanted and pages >= verdict.GATE_SOURCES)
