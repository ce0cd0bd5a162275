"""Of the requests that are redirected to one page, only the first parses it.

An alias row holds that request's claim to the page.
"""

import json
from typing import Any

from crawler.store.batch import RedirectTarget
from crawler.store.serializer import fields_in
from crawler.store.states import FINAL, RequestState
from crawler.store.store import Store


def is_duplicate(store: Store, target: RedirectTarget) -> bool | None:
    """Whether another request has the page. If none has, it is claimed for this one.

    None while the request that got there first may yet reject the page as a captcha.
    """
    select = store.database.select
    if rows := select("id; url; recipe; state; parent", "FROM requests WHERE key = ?", target.key):
        [(known, url, serialized, state, claimant)] = rows
        if state == RequestState.SKIPPED or _use(serialized) != _use(target.serialized):
            return False
        if state != RequestState.ALIAS:
            return bool(known != target.id)
        if claimant == target.id:
            return False
        [(state, retry_state)] = select("state; trail", "FROM requests WHERE id = ?", claimant)
        if json.loads(retry_state or "{}").get("url") == url:  # that request is still there
            return True if state in FINAL else None
    store.insert(
        "requests",
        "parent BIGINT, key TEXT, url TEXT, recipe TEXT, state TEXT",
        [(*target, RequestState.ALIAS)],
        "ON CONFLICT (key) DO UPDATE SET parent = excluded.parent, url = excluded.url",
    )
    return False


def _use(serialized: str | None) -> tuple[Any, Any]:
    """What is done with the page."""
    fields = fields_in(serialized)
    return fields["callback"], fields["cb_kwargs"]
