"""Keeps each request's depth that of the shortest way to it, for `max_depth`.

A page may be reached by a long way first. So the links between requests are stored, and a shorter
way is passed on along them, with no page fetched again.
"""

from collections.abc import Mapping, Sequence

from crawler.store import states
from crawler.store.batch import START_ID, TOO_DEEP, Counts, RedirectTarget
from crawler.store.database import Row, pack
from crawler.store.states import ALIASES, RequestState
from crawler.store.store import Store
from crawler.targets.verdict import Verdict


def add_links(
    store: Store, links: Sequence[tuple[int, str]], max_depth: int, counts: Counts
) -> list[int]:
    """Store links, each from a request to a key. Returns the requests that are now within reach."""
    database = store.database
    database.execute(
        "INSERT INTO links SELECT new.source, linked.id "
        f"FROM {database.unpack('source BIGINT, key TEXT')} AS new CROSS JOIN requests AS keyed "
        "CROSS JOIN requests AS linked WHERE keyed.key = new.key AND linked.id = "
        f"CASE WHEN keyed.{states.is_in(*ALIASES)} THEN keyed.parent ELSE keyed.id END "
        # No page can shorten the way to a request at depth 1.
        f"AND linked.depth > CASE new.source WHEN {START_ID} THEN 0 ELSE 1 END "
        "ON CONFLICT DO NOTHING",
        pack(links),
    )
    changed, within_reach = {source for source, _ in links}, set()
    while nearer := _shorten(store, changed):
        changed = {id for id, _, _ in nearer}
        within_reach |= {
            id for id, depth, cause in nearer if cause == TOO_DEEP and depth <= max_depth
        }
    database.execute("DELETE FROM links WHERE source = ?", START_ID)  # which gets no nearer
    states.queue_again(database, [(id, None) for id in within_reach])
    counts[RequestState.SKIPPED, TOO_DEEP] -= len(within_reach)
    counts["open", ""] += len(within_reach)
    return list(within_reach)


def links_through(
    store: Store, verdicts: Mapping[RedirectTarget, Verdict | None]
) -> list[tuple[int, str]]:
    """The links that lead, by a redirect, to a page that another request has."""
    return [
        (store.database.select("parent", "FROM requests WHERE id = ?", target.id)[0][0], target.key)
        for target, verdict in verdicts.items()
        if target.id and verdict in (Verdict.DUPLICATE, Verdict.CLAIMED)
    ]


def _shorten(store: Store, sources: set[int]) -> list[Row]:
    """Lower the depth of what these requests link to. Returns each id, new depth and cause."""
    database = store.database
    depth = f"CASE page.id WHEN {START_ID} THEN 0 ELSE page.depth + 1 END"
    nearer = database.select(
        f"linked.id; MIN({depth}); linked.cause",
        f"FROM {database.unpack('id BIGINT')} AS new CROSS JOIN requests AS page "
        "CROSS JOIN links CROSS JOIN requests AS linked "
        "WHERE page.id = new.id AND links.source = page.id AND linked.id = links.target "
        f"AND linked.depth > {depth} GROUP BY linked.id, linked.cause",
        pack([(id,) for id in sources]),
    )
    if nearer:
        states.set_column(database, "depth INTEGER", nearer)
    return nearer
