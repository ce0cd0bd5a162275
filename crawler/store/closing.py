"""Settles a job's requests as it closes, and opens the lost ones again for a retry."""

import json
from collections.abc import Callable, Iterator

from crawler.http.request import is_repeatable
from crawler.store import metadata, states, values
from crawler.store.database import is_among, pack
from crawler.store.serializer import fields_in
from crawler.store.shared_state import Shared
from crawler.store.states import RequestState
from crawler.store.store import Store

_RETRIABLE = f"cause IS NOT NULL AND {states.is_in(RequestState.LOST)} AND domain IS NOT NULL"


def conclude(store: Store) -> None:
    """Give a final state to what an early close left open, and forget what no run will need."""
    with store.database.transaction():
        if closing := store.get(metadata.CLOSING):
            _skip_the_rest(store, f"closed early: {closing.reason}")
        if store.shared(Shared.JOB, "proxy") and not store.totals().lost:  # or a retry needs them
            _forget_proxy_passwords(store)


def requeue_lost(store: Store, is_idempotent: Callable[[str], bool]) -> int:
    """Queue lost requests again, from their first URLs, and return how many.

    One that must not be sent twice stays lost, unless its domain `is_idempotent`.
    """
    database = store.database
    with database.transaction():
        if not store.totals().lost:
            return 0
        if cause := store.get(metadata.UNFETCHED_CAUSE):  # or they would be fetched too
            states.skip_queued(database, cause)
            store.delete(metadata.UNFETCHED_CAUSE)
        lost = f"{_RETRIABLE} AND NOT {is_among(database, 'id')}"
        kept = pack(list(_unrepeatable(store, is_idempotent)))
        for table in ("rejects", "doubts"):
            database.execute(
                f"DELETE FROM {table} WHERE request IN (SELECT id FROM requests WHERE {lost})", kept
            )
        store.announce(lost, kept)
        if requeued := states.requeue(database, lost, kept):
            store.delete(metadata.FINISHED, metadata.CLOSING, metadata.FAULTS)
            store.recount()
    return requeued


def _unrepeatable(store: Store, is_idempotent: Callable[[str], bool]) -> Iterator[tuple[int]]:
    condition = f"{_RETRIABLE} AND recipe IS NOT NULL"
    for rows in store.batches("requests", "recipe", "domain", condition):
        for id, serialized, domain in rows:
            fields = fields_in(serialized)
            if not is_repeatable(fields["method"], fields["idempotent"] or is_idempotent(domain)):
                yield (id,)


def _skip_the_rest(store: Store, cause: str) -> None:
    """Count the queued requests as skipped, without rewriting them: there may be millions."""
    for worker in store.workers():  # so that nothing is added behind the outputs
        store.dismiss(worker)
    starts = states.skip_start(store.database)
    left = store.totals().open
    store.count({(RequestState.SKIPPED, cause): left - starts, ("open", ""): -left})
    store.put(metadata.UNFETCHED_CAUSE, cause)


def _forget_proxy_passwords(store: Store) -> None:
    for rows in store.batches("requests", "recipe", "trail", "recipe LIKE ?", '%"proxy":%@%'):
        recipes = [(id, _without_proxy_password(serialized)) for id, serialized, _ in rows]
        states.set_column(store.database, "recipe TEXT", recipes)
        # The retry state holds the request as it was redirected.
        trails = [(id, json.dumps(json.loads(t) | {"recipe": None})) for id, _, t in rows if t]
        states.set_column(store.database, "trail TEXT", trails)


def _without_proxy_password(serialized: str) -> str:
    fields = json.loads(serialized)
    if "proxy" in fields:
        scheme, separator, rest = fields["proxy"].partition("://")
        address = (rest or scheme).rpartition("@")[2]
        fields["proxy"] = f"{scheme}://{address}" if separator else address
    return values.compact(fields)
