"""Adds new requests to the job, and decides about those whose key it has already.

Such a request is a duplicate, unless it has another callback and one of the two is a start request
or a redirect's target. Then it is stored under the key with " +1", " +2" and so on.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from crawler.store import states
from crawler.store.batch import START_ID, TOO_DEEP, Counts, NewRequest
from crawler.store.database import pack
from crawler.store.keys import callback_of, own_headers
from crawler.store.serializer import fields_in
from crawler.store.states import ALIASES, RequestState
from crawler.store.store import Store

OTHER_CALLBACK = "a duplicate with another callback (`dont_filter` would fetch it)"
OTHER_HEADERS = "a duplicate with other headers (`dont_filter` would fetch it)"

_COLUMNS = (
    "key TEXT, url TEXT, domain TEXT, priority BIGINT, depth INTEGER, parent BIGINT, "
    "recipe TEXT, state TEXT, cause TEXT, detail TEXT"
)


class Holder(NamedTuple):
    """A row that has a key, or one of its numbered forms."""

    id: int
    key: str
    url: str
    state: str
    cause: str | None
    parent: int
    final_url: str | None
    serialized: str | None

    @property
    def callback(self) -> str:
        return callback_in(self.serialized)

    @property
    def is_alias(self) -> bool:
        return self.state in ALIASES


def callback_in(serialized: str | None) -> str:
    fields = fields_in(serialized)
    return callback_of(fields["callback"], fields.get("meta", {}))


def add(store: Store, rows: Sequence[NewRequest], counts: Counts) -> None:
    duplicates = len(rows) - _insert(store, rows, counts)
    for row in _unlike_their_holders(store, rows) if duplicates else ():
        if _replaces_too_deep(store, row, counts):
            duplicates -= 1
        elif placed := _place(store, row):
            duplicates -= _insert(store, [placed], counts)
    counts["tally", "duplicates"] += duplicates


def has_new(store: Store, rows: Sequence[NewRequest]) -> bool:
    """Whether any of these requests would be queued."""
    for row in rows:
        found = holders(store, row.key)
        if _may_stand_beside(row, found) or all(each.cause == TOO_DEEP for each in found):
            return True
    return False


def holders(store: Store, key: str) -> list[Holder]:
    rows = store.database.select(
        "id; key; url; state; cause; parent; landed; recipe",
        "FROM requests WHERE key >= ? AND key < ? ORDER BY id",
        key,
        f"{key} ,",  # the character after "+"
    )
    return [Holder(*row) for row in rows]


def free_key(key: str, taken: Sequence[Holder]) -> str:
    keys = {each.key for each in taken}
    forms = [key, *(f"{key} +{n + 1}" for n in range(len(keys)))]
    return next(form for form in forms if form not in keys)


def owner_state(store: Store, alias: Holder) -> RequestState | None:
    """The state of the request that an alias stands for; None if it has gone back from that URL."""
    [(state, retry_state)] = store.database.select(
        "state; trail", "FROM requests WHERE id = ?", alias.parent
    )
    return RequestState(state) if json.loads(retry_state or "{}").get("url") == alias.url else None


def _insert(store: Store, rows: Sequence[NewRequest], counts: Counts) -> int:
    groups: dict[tuple[str, str], list[NewRequest]] = defaultdict(list)
    for row in rows:
        groups[(row.state, row.cause) if row.cause else ("open", "")].append(row)
    total = 0
    for group, members in groups.items():
        added = store.insert("requests", _COLUMNS, members, "ON CONFLICT (key) DO NOTHING")
        counts[group] += added
        total += added
    return total


def _unlike_their_holders(store: Store, rows: Sequence[NewRequest]) -> list[NewRequest]:
    """The requests to fetch whose keys are held by anything but the very same request."""
    numbers = store.database.select(
        "new.n",
        f"FROM {store.database.unpack('n INTEGER, key TEXT, recipe TEXT')} AS new "
        "CROSS JOIN requests WHERE requests.key = new.key AND (COALESCE(requests.recipe, '') <> "
        f"COALESCE(new.recipe, '') OR {states.is_in(*ALIASES)} OR cause = ?) ORDER BY new.n",
        pack([(n, row.key, row.serialized) for n, row in enumerate(rows) if not row.cause]),
        TOO_DEEP,
    )
    return [rows[n] for (n,) in numbers]


def _replaces_too_deep(store: Store, row: NewRequest, counts: Counts) -> bool:
    if replaced := states.replace_skipped(store.database, row, TOO_DEEP):
        counts.update({(RequestState.SKIPPED, TOO_DEEP): -1, ("open", ""): 1})
    return replaced


def _place(store: Store, row: NewRequest) -> NewRequest | None:
    """What to insert for a request whose key is taken. None for a plain duplicate."""
    found = []
    for each in holders(store, row.key):
        if each.is_alias and not owner_state(store, each):
            store.database.execute("DELETE FROM requests WHERE id = ?", each.id)
        else:
            found.append(each)
    if _may_stand_beside(row, found):
        return row._replace(key=free_key(row.key, found))
    ours, callback = fields_in(row.serialized), callback_in(row.serialized)
    if not (same := next((each for each in found if each.callback == callback), None)):
        return _skipped(row, "callback", OTHER_CALLBACK)
    if same.is_alias and same.parent != row.parent:  # a gate may well link to itself
        states.confirm_alias(store.database, same.id)
    if own_headers(fields_in(same.serialized)["headers"]) != own_headers(ours["headers"]):
        return _skipped(row, "headers", OTHER_HEADERS)
    return None


def _may_stand_beside(row: NewRequest, found: Sequence[Holder]) -> bool:
    callback = callback_in(row.serialized)
    return all(
        each.callback != callback and (each.is_alias or START_ID in (each.parent, row.parent))
        for each in found
    )


def _skipped(row: NewRequest, difference: str, cause: str) -> NewRequest:
    key = f"{row.key} other {difference}"
    return row._replace(
        key=key, domain=None, serialized=None, state=RequestState.SKIPPED, cause=cause
    )
