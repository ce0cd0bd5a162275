"""Questions about a job, for reports and commands. None of them changes anything."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from crawler.http import urls
from crawler.store.recipes import key_prefix
from crawler.store.store import Store

_COLUMNS = (
    "id; url; state; cause; detail; "
    "(SELECT COALESCE(landed, url) FROM requests WHERE id = r.parent); landed; trail; parent"
)


@dataclass(frozen=True)
class Story:
    """What the job knows of one request."""

    id: int
    url: str
    state: str
    cause: str | None
    detail: str | None
    referrer: str | None
    landed: str | None
    trail: str | None
    parent: int | None

    @property
    def redirects(self) -> list[str]:
        trail = json.loads(self.trail or "{}")
        return [*trail["history"][1:], trail["url"]] if trail.get("history") else []

    @property
    def retries(self) -> int:
        trail = json.loads(self.trail or "{}")
        return int(trail.get("failures", 0) + trail.get("refusals", 0))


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


def has_started(store: Store) -> bool:
    """Whether the spider's start() has run to its end."""
    [(state,)] = store.database.select("state", "FROM requests WHERE key = 'start'")
    return state not in ("queued", "leased")


def with_cause(store: Store, cause: str, most: int | None = None) -> Iterator[Story]:
    which = "cause IS NOT NULL AND cause = ?"
    if cause == store.fact("rest"):
        which = "(cause = ? OR state = 'queued')"
    last = 0
    while stories := _stories(
        store, f"{which} AND id > ? ORDER BY id LIMIT ?", cause, last, most or 1000
    ):
        yield from stories
        if most:
            return
        last = stories[-1].id


def reject_causes(store: Store) -> list[tuple[str, str, int, str]]:
    """The state, cause and number of rejected items, with a page that gave one."""
    rows = store.database.select(
        "state; cause; n; COALESCE((SELECT url FROM requests WHERE id = first), '')",
        "FROM (SELECT state, cause, COUNT(*) AS n, MIN(request) AS first FROM rejects "
        "GROUP BY state, cause) AS causes ORDER BY n DESC",
    )
    return [(state, cause, n, url) for state, cause, n, url in rows]


def rejected_items(store: Store) -> Iterator[RejectedItem]:
    last = 0
    while rows := store.database.select(
        "id; state; cause; detail; item; (SELECT url FROM requests WHERE id = rejects.request)",
        "FROM rejects WHERE id > ? ORDER BY id LIMIT 200",
        last,
    ):
        yield from (RejectedItem(*row[1:]) for row in rows)
        last = rows[-1][0]


def stories_of(store: Store, url: str) -> list[Story]:
    """Every request for this URL, whatever its method or session, or that was redirected to it."""
    key = key_prefix(urls.canonical(url))
    stories = _stories(store, "key >= ? AND key < ? ORDER BY id LIMIT 50", key, key + "!")
    return [story(store, each.parent or 0) if each.state == "alias" else each for each in stories]


def story(store: Store, request: int) -> Story:
    return _stories(store, "id = ?", request)[0]


def item_count(store: Store, request: int) -> int:
    return int(store.database.select("COUNT(*)", "FROM items WHERE request = ?", request)[0][0])


def _stories(store: Store, where: str, *parameters: object) -> list[Story]:
    rows = store.database.select(_COLUMNS, f"FROM requests AS r WHERE {where}", *parameters)
    stories, rest = (Story(*row) for row in rows), store.fact("rest")
    return [
        replace(each, state="skipped", cause=rest) if rest and each.state == "queued" else each
        for each in stories
    ]
