"""What workers settle through the store: their shares of each domain, and what they have learnt."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping

from crawler.limits.limiter import SAME_MOMENT
from crawler.limits.shares import Share, ShareRequest, grant
from crawler.store.batch import WriteBatch
from crawler.store.database import Row, is_among, pack, pack_values
from crawler.store.shared_state import Shared
from crawler.store.store import Store

_HEARD = (Shared.WORK, Shared.DOMAIN, Shared.COOKIE, Shared.PASSWORD, Shared.CRASHES)


def negotiate(
    store: Store, token: int, requests: Mapping[str, ShareRequest | None]
) -> dict[str, int]:
    """The slots that this worker may use on each domain that it asks for."""
    if not requests:
        return {}
    asked = is_among(store.database, "domain", "TEXT")
    shares: dict[str, list[Share]] = defaultdict(list)
    for domain, *share in store.database.select(
        "domain; worker; slots; divisible; urgent",
        f"FROM shares WHERE {asked}",
        pack_values(requests),
    ):
        shares[domain].append(Share(*share))
    granted, changed = {}, []
    for domain, request in requests.items():
        if request is not None:
            granted[domain] = grant(token, request, shares[domain])
            held = request.share(token, granted[domain])
            if held not in shares[domain]:  # rewriting all, ten times a second, would bloat
                changed.append((domain, *map(int, held)))
    store.insert(
        "shares",
        "domain TEXT, worker BIGINT, slots INTEGER, divisible INTEGER, urgent INTEGER",
        changed,
        "ON CONFLICT (domain, worker) DO UPDATE SET "
        "slots = excluded.slots, divisible = excluded.divisible, urgent = excluded.urgent",
    )
    if given_back := [(domain,) for domain in requests if domain not in granted]:
        store.database.execute(
            f"DELETE FROM shares WHERE worker = ? AND {asked}", token, pack(given_back)
        )
    return granted


def merge_shared(store: Store, token: int, batch: WriteBatch, tick: int) -> tuple[list[Row], int]:
    """What other workers have shared since `tick`, and the latest tick.

    It is merged into the batch, so that our values hide none of theirs from a third worker.
    """
    ours = batch.shared
    ours |= {(Shared.WORK, name): str(best) for name, best in batch.work.items()}
    rows = store.database.select(
        "kind; name; value; worker; tick", "FROM notes WHERE tick > ? ORDER BY tick", tick
    )
    heard: list[Row] = []
    for kind, name, value, worker, _ in rows:
        if worker == token or kind not in _HEARD:
            continue
        if (kind, name) in ours:
            if kind not in (Shared.WORK, Shared.DOMAIN):  # the later one wins, and that is ours
                continue
            ours[kind, name] = _merged(kind, ours[kind, name] or value, value)
        heard.append((kind, name, value))
    return heard, rows[-1][-1] if rows else tick


def _merged(kind: str, ours: str, theirs: str) -> str:
    """Keep the higher priority of work, the later of each time and lesson, and each probe page."""
    if kind == Shared.WORK:
        return max(ours, theirs, key=int)
    own, other = json.loads(ours), json.loads(theirs)
    times = (name for name, value in other.items() if isinstance(value, int | float))
    if other.get("pushed_at", -math.inf) > own["pushed_at"] + SAME_MOMENT:
        own["learnt"] = other["learnt"]
    own["probe_pages"] = other.get("probe_pages", {}) | own.get("probe_pages", {})
    return json.dumps(own | {name: max(own.get(name) or 0, other[name]) for name in times})
