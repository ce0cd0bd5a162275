"""Of the requests that end on one page, only the first parses it. An alias row holds its claim."""

import json
from typing import Any

from crawler.store.changes import Landing
from crawler.store.recipes import fields_in
from crawler.store.store import Store


def is_duplicate(store: Store, landing: Landing) -> bool | None:
    """None while the request that landed there first may yet reject the page as a captcha."""
    select = store.database.select
    rows = select("id; url; recipe; state; parent", "FROM requests WHERE key = ?", landing.key)
    if rows:
        [(known, url, recipe, state, parent)] = rows
        if state == "skipped" or _use(recipe) != _use(landing.recipe):
            return False
        if state != "alias" or parent == landing.id:
            return bool(state != "alias" and known != landing.id)
        [(state, trail)] = select("state; trail", "FROM requests WHERE id = ?", parent)
        if json.loads(trail or "{}").get("url") == url:  # that request is still there
            return True if state in ("done", "skipped", "lost") else None
    store.insert(
        "requests",
        "parent BIGINT, key TEXT, url TEXT, recipe TEXT, state TEXT",
        [(*landing, "alias")],
        "ON CONFLICT (key) DO UPDATE SET parent = excluded.parent, url = excluded.url",
    )
    return False


def _use(recipe: str | None) -> tuple[Any, Any]:
    """What is done with the page."""
    fields = fields_in(recipe)
    return fields["callback"], fields["cb_kwargs"]
