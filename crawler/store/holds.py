"""Holds back a page's items while it may yet prove to be the wrong page.

A held page has run its callback. Its items wait among the spills, and its final state in `holds`.
It is released when its time is up, or when the job has nothing else to do. Until then, doubts.py
can take it back without a trace.
"""

from collections.abc import Callable

from crawler.store import states
from crawler.store.batch import Counts, Pages
from crawler.store.database import pack
from crawler.store.states import IS_QUEUED, RequestState
from crawler.store.store import Store
from crawler.targets import verdict

_AT_ONCE = 5000  # requests that are released in one step


def hold(store: Store, pages: Pages) -> None:
    """Change the pages that are in doubt, so that committing them holds them.

    One whose items need not wait is held too, but only until the end of this commit, which may
    bring its verdict.
    """
    waits: dict[int, float] = {}
    for request, doubt in pages.doubts:
        waits[request] = max(waits.get(request, 0), verdict.HOLD if doubt.holds else 0)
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


def begin_anew(store: Store) -> None:
    """Give every hold its whole time. No verdict can have come while the job was not running."""
    store.database.execute("UPDATE holds SET until = {now} + ?", verdict.HOLD)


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
        counts.subtract({("open", ""): len(due), ("held", ""): len(due)})
    return requests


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
