"""Takes back requests that have ended, once they prove to have got the wrong page.

A doubt is a name that such requests are filed under: that of a redirect's target, which may be a
gate, or that of a domain's missing pages, which may have been an outage. A request that is taken
back is queued again from its first URL.
"""

import json
from collections import Counter
from collections.abc import Collection

from crawler.limits.breaker import RUN
from crawler.store import queries, states
from crawler.store.batch import UNSAMPLED, Counts, Doubt, MissingSample
from crawler.store.database import is_among, pack_values
from crawler.store.states import RequestState, is_in
from crawler.store.store import Store

WRONG_ITEMS = "its items were written before the page proved to be a gate"
_KEPT = ("misses", "shared_target")  # of a retry state

# What an errback has made of a missing page stands, once it is no longer held.
_IS_UNWRITTEN = (
    "EXISTS (SELECT 1 FROM requests WHERE id = request AND "
    f"{is_in(RequestState.HELD, RequestState.SKIPPED)})"
)


def add(store: Store, doubts: Collection[tuple[int, Doubt]], counts: Counts) -> list[int]:
    """File requests under their doubts. Like the others here, it returns those that are taken back.

    A target may have become a gate while the request's callback ran.
    """
    rows = [(request, name) for request, doubt in doubts for name in doubt.names]
    store.insert("doubts", "request BIGINT, target TEXT", rows, "ON CONFLICT DO NOTHING")
    is_gate = "EXISTS (SELECT 1 FROM gates WHERE gates.target = doubts.target)"
    which = f"{is_among(store.database, 'request')} AND {is_gate}"
    return _take_back(store, counts, which, pack_values({request for request, _ in doubts}))


def declare_gates(store: Store, names: Collection[str], counts: Counts) -> list[int]:
    if not store.insert("gates", "target TEXT", [(n,) for n in names], "ON CONFLICT DO NOTHING"):
        return []
    return _take_back(store, counts, is_among(store.database, "target", "TEXT"), pack_values(names))


def retry_missing(store: Store, name: str, counts: Counts) -> list[int]:
    return _take_back(store, counts, f"target = ? AND {_IS_UNWRITTEN}", name)


def take_sample(store: Store, sample: MissingSample, counts: Counts) -> list[int]:
    store.database.execute("DELETE FROM doubts WHERE target = ?", sample.stands_for)
    which = f"{is_among(store.database, 'request')} AND {_IS_UNWRITTEN}"
    return _take_back(store, counts, which, pack_values(sample.requests))


def retry_unsampled(store: Store) -> None:
    """Take back each run of missing pages that a stopped worker had yet to take a sample of."""
    counts: Counts = Counter()
    runs = f"FROM doubts WHERE target LIKE ? GROUP BY target HAVING COUNT(*) >= {RUN}"
    for (name,) in store.database.select("target", runs, f"{UNSAMPLED}%"):
        retry_missing(store, name, counts)
    store.count(counts)


def _take_back(store: Store, counts: Counts, condition: str, parameter: object) -> list[int]:
    rows = store.database.select("request", f"FROM doubts WHERE {condition}", parameter)
    if not rows:
        return []
    records = queries.records_by_id(store, {id for (id,) in rows})
    again = []
    for record in records:
        if record.state is RequestState.HELD:
            counts["held", ""] -= 1
        else:
            counts[record.state, record.cause or ""] -= 1
            counts["open", ""] += 1
        if record.state in (RequestState.DONE, RequestState.LOST):
            _disown_items(store, record, counts)
        earlier = json.loads(record.retry_state or "{}")
        retry_state = {name: earlier[name] for name in _KEPT if name in earlier}
        retry_state |= {"rerun": True, "restarts": record.restarts + 1}
        again.append((record.id, json.dumps(retry_state)))
    requests = [record.id for record in records]
    store.delete_of(requests, "spills", "rejects", "holds", "doubts")
    states.queue_again(store.database, again)
    return requests


def _disown_items(store: Store, record: queries.RequestRecord, counts: Counts) -> None:
    """Put the items that a gate gave down to a loss of their own, which no retry can mend."""
    if not queries.item_count(store, record.id):
        return
    key = f"wrong {record.id} {record.restarts}"
    row = key, record.url, record.parent, RequestState.LOST, WRONG_ITEMS, record.final_url
    columns = "key TEXT, url TEXT, parent BIGINT, state TEXT, cause TEXT, landed TEXT"
    store.insert("requests", columns, [row])
    store.database.execute(
        "UPDATE items SET request = (SELECT id FROM requests WHERE key = ?) WHERE request = ?",
        key,
        record.id,
    )
    counts[RequestState.LOST, WRONG_ITEMS] += 1
