"""Changes to how requests have ended, made while no engine runs: as a job closes or reopens."""

from collections.abc import Callable, Iterator

from crawler.http.request import is_repeatable
from crawler.store.recipes import fields_in
from crawler.store.store import Store, pack

MANY_LANDINGS = 10  # so many start URLs on one page did not get what they asked for
_LOST = "cause IS NOT NULL AND state = 'lost' AND domain IS NOT NULL"


def conclude(store: Store) -> None:
    """Give a final state to what an early close left open, and to pages that never came."""
    with store.database.transaction():
        if _lose_false_landings(store):
            _recount(store)
        if closing := store.fact("closing"):
            _skip_the_rest(store, f"closed early: {closing[0]}")


def requeue_lost(store: Store, is_idempotent: Callable[[str], bool]) -> int:
    """Queue lost requests again, from their first URLs.

    One that must not be sent twice stays lost, unless its domain `is_idempotent`.
    """
    run, unpack = store.database.execute, store.database.unpack
    with store.database.transaction():
        if not store.totals().lost:
            return 0
        if rest := store.fact("rest"):  # or they would be fetched too
            run("UPDATE requests SET state = 'skipped', cause = ? WHERE state = 'queued'", rest)
            run("DELETE FROM facts WHERE name = 'rest'")
        lost = f"{_LOST} AND id NOT IN (SELECT id FROM {unpack('id BIGINT')} AS kept)"
        kept = pack(list(_sent_once(store, is_idempotent)))
        run(f"DELETE FROM rejects WHERE request IN (SELECT id FROM requests WHERE {lost})", kept)
        store.announce(lost, kept)
        requeued = run(
            "UPDATE requests SET state = 'queued', trail = ?, "
            f"landed = NULL, cause = NULL, detail = NULL WHERE {lost}",
            '{"rerun": true}',
            kept,
        )
        if requeued:
            run("DELETE FROM facts WHERE name IN ('finished', 'closing', 'faults')")
            _recount(store)
    return requeued


def _sent_once(store: Store, is_idempotent: Callable[[str], bool]) -> Iterator[tuple[int]]:
    last = 0
    while rows := store.database.select(
        "id; domain; recipe",
        f"FROM requests WHERE {_LOST} AND recipe IS NOT NULL AND id > ? ORDER BY id LIMIT 500",
        last,
    ):
        for last, domain, recipe in rows:
            fields = fields_in(recipe)
            if not is_repeatable(fields["method"], fields["idempotent"] or is_idempotent(domain)):
                yield (last,)


def _skip_the_rest(store: Store, cause: str) -> None:
    """One fact stands for all the queued rows: there may be millions to rewrite."""
    for worker in store.workers():  # so that nothing is added behind the outputs
        store.dismiss(worker)
    starts = store.database.execute(
        "UPDATE requests SET state = 'started' WHERE key = 'start' AND state = 'queued'"
    )
    left = store.totals().open
    store.count({("skipped", cause): left - starts, ("open", ""): -left})
    store.set_facts({"rest": cause})


def _lose_false_landings(store: Store) -> int:
    run = store.database.execute
    lost = run(
        "UPDATE requests SET state = 'lost', detail = landed, "
        "cause = 'many start URLs redirect to one page' "
        "WHERE state IN ('done', 'skipped') AND id IN (SELECT id FROM "
        "(SELECT id, COUNT(*) OVER (PARTITION BY landed) AS n FROM requests "
        "WHERE landed IS NOT NULL AND depth = 0) AS landings WHERE n >= ?)",
        MANY_LANDINGS,
    )
    for page, _ in store.notes("block"):  # the first few got there before it was known
        lost += run(
            "UPDATE requests SET state = 'lost', detail = landed, "
            "cause = 'redirected to a block page' WHERE state IN ('done', 'skipped') "
            "AND SUBSTR(landed || CAST(? AS TEXT), 1, ?) = ?",
            *("?", len(page) + 1, page + "?"),
        )
    return lost


def _recount(store: Store) -> None:
    store.database.execute("DELETE FROM counts WHERE kind IN ('open', 'done', 'skipped', 'lost')")
    store.database.execute(
        "INSERT INTO counts SELECT "
        "CASE WHEN state IN ('done', 'skipped', 'lost') THEN state ELSE 'open' END, "
        "COALESCE(cause, ''), COUNT(*) FROM requests "
        "WHERE state NOT IN ('alias', 'started') GROUP BY 1, 2"
    )
