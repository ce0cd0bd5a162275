"""Questions about a job, for reports and commands. None of them changes anything."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from crawler.http import urls
from crawler.store import metadata
from crawler.store.batch import START_ID
from crawler.store.database import is_among, pack_values
from crawler.store.keys import key_prefix
from crawler.store.states import ALIASES, FINAL, IS_QUEUED, RequestState, is_in
from crawler.store.store import Store

_COLUMNS = (
    "id; url; state; cause; detail; "
    "(SELECT COALESCE(landed, url) FROM requests WHERE id = r.parent); landed; trail; parent"
)


@dataclass(frozen=True)
class RequestRecord:
    """What the job knows of one request."""

    id: int
    url: str
    state: RequestState
    cause: str | None
    detail: str | None
    referrer: str | None
    final_url: str | None
    retry_state: str | None
    parent: int | None

    @property
    def redirects(self) -> list[str]:
        stored = json.loads(self.retry_state or "{}")
        return [*stored["history"][1:], stored["url"]] if stored.get("history") else []

    @property
    def restarts(self) -> int:
        return int(json.loads(self.retry_state or "{}").get("restarts", 0))

    @property
    def retries(self) -> int:
        stored = json.loads(self.retry_state or "{}")
        return int(stored.get("failures", 0) + stored.get("refusals", 0))


@dataclass(frozen=True)
class RejectedItem:
    state: str
    cause: str
    detail: str
    item: str
    url: str | None


def counts(store: Store) -> defaultdict[str, dict[str, int]]:
    found: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for kind, name, n in store.database.select(
        "kind; name; n", "FROM counts ORDER BY n DESC, name"
    ):
        found[kind][name] = n
    return found


def is_lone_start(store: Store, request: int) -> bool | None:
    """Whether start() has given no other request than this one. None while it still may."""
    has_ended = has_started(store)
    others = "FROM requests WHERE parent = ? AND id <> ? LIMIT 1"
    return False if store.database.select("1", others, START_ID, request) else has_ended or None


def has_started(store: Store) -> bool:
    """Whether the spider's start() has run to its end."""
    [(state,)] = store.database.select("state", "FROM requests WHERE key = 'start'")
    return state not in (RequestState.QUEUED, RequestState.LEASED)


def with_cause(
    store: Store, state: RequestState, cause: str, most: int | None = None
) -> Iterator[RequestRecord]:
    """The requests that ended in this state for this cause, or the first `most` of them."""
    which = f"cause IS NOT NULL AND cause = ? AND {is_in(state)}"
    if state is RequestState.SKIPPED and cause == store.get(metadata.UNFETCHED_CAUSE):
        which = f"({which} OR {IS_QUEUED})"
    last = 0
    while records := _records(
        store, f"{which} AND id > ? ORDER BY id LIMIT ?", cause, last, most or 1000
    ):
        yield from records
        if most:
            return
        last = records[-1].id


def reject_causes(store: Store) -> list[tuple[str, str, int, str]]:
    """The state, cause and number of rejected items, with a page that gave one."""
    rows = store.database.select(
        "state; cause; n; COALESCE((SELECT url FROM requests WHERE id = first), '')",
        "FROM (SELECT state, cause, COUNT(*) AS n, MIN(request) AS first FROM rejects "
        "GROUP BY state, cause) AS causes ORDER BY n DESC",
    )
    return [(state, cause, n, url) for state, cause, n, url in rows]


def rejected_items(store: Store) -> Iterator[RejectedItem]:
    others = "state; cause; detail; (SELECT url FROM requests WHERE id = rejects.request)"
    for rows in store.batches("rejects", "item", others, "TRUE"):
        for _, item, state, cause, detail, url in rows:
            yield RejectedItem(state, cause, detail, item, url)


def records_of(store: Store, url: str) -> list[RequestRecord]:
    """Every request for this URL, whatever its method or session, or that was redirected to it."""
    key = key_prefix(urls.canonical(url))
    records = _records(store, "key >= ? AND key < ? ORDER BY id LIMIT 50", key, key + "!")
    return [record(store, each.parent or 0) if each.state in ALIASES else each for each in records]


def record(store: Store, request: int) -> RequestRecord:
    return _records(store, "id = ?", request)[0]


def records_by_id(store: Store, requests: Collection[int]) -> list[RequestRecord]:
    return _records(store, f"{is_among(store.database, 'id')} ORDER BY id", pack_values(requests))


def restarts_of(store: Store, requests: Collection[int]) -> dict[int, int]:
    """How often each of these requests began anew. Those still open are left out."""
    return {r.id: r.restarts for r in records_by_id(store, requests) if r.state in FINAL}


def item_count(store: Store, request: int) -> int:
    return int(store.database.select("COUNT(*)", "FROM items WHERE request = ?", request)[0][0])


def _records(store: Store, where: str, *parameters: object) -> list[RequestRecord]:
    rows = store.database.select(_COLUMNS, f"FROM requests AS r WHERE {where}", *parameters)
    records = [RequestRecord(id, url, RequestState(state), *rest) for id, url, state, *rest in rows]
    if cause := store.get(metadata.UNFETCHED_CAUSE):
        return [
            replace(each, state=RequestState.SKIPPED, cause=cause)
            if each.state is RequestState.QUEUED
            else each
            for each in records
        ]
    return records
