"""Brings a job that an earlier release has stored to the present format."""

import json

from crawler.http import headers
from crawler.http.request import Request
from crawler.limits.breaker import ANY_PAGE
from crawler.store import keys, schema, states, values
from crawler.store.shared_state import Shared
from crawler.store.store import Store

_KEYED = ("method", "body", "session", "save_to", "cookies")


def upgrade(store: Store) -> None:
    """Call it before anything crawls in the job. Reading a job needs no upgrade."""
    with store.database.transaction():
        if schema.version(store.database) == 1:
            schema.add_format_2(store.database)
            _give_variants_their_keys(store)
            _lose_block_pages(store)
            states.doubt_aliases(store.database)  # it does not say how their redirects came about
            _keep_probe_pages(store)
            store.recount()


def _give_variants_their_keys(store: Store) -> None:
    """Format 1 left headers, cookies, a list's row and a rendered fragment out of the key."""
    for rows in store.batches("requests", "recipe", "key; url; depth", "recipe IS NOT NULL"):
        changed = []
        for id, serialized, key, url, depth in rows:
            request, row = _keyed_parts(url, json.loads(serialized))
            old = keys.key_without_variant(request)
            new = keys.key_of(request, None if depth else row)
            if new != old and key.startswith(old):
                changed.append((id, new + key.removeprefix(old)))
        states.set_column(store.database, "key TEXT", changed)


def _keyed_parts(url: str, fields: dict[str, object]) -> tuple[Request, object]:
    """A request with what its key is made of, and its row. It needs none of the user's classes."""
    request = Request(url, render=bool(fields.get("render")))
    for name in fields.keys() & _KEYED:
        setattr(request, name, values.decode(fields[name]))
    if "headers" in fields:
        request.headers = headers.from_storable(values.decode(fields["headers"]))
    try:
        return request, values.decode(fields.get("meta", {})).get("row")
    except LookupError:  # a class in its meta is gone, so it cannot be fetched either
        return request, None


def _lose_block_pages(store: Store) -> None:
    """Format 1 left it to the job's end to count the first pages of a block as lost."""
    for (page,) in store.database.select("name", "FROM notes WHERE kind = 'block'"):
        states.lose_redirected(store.database, "redirected to a block page", page)


def _keep_probe_pages(store: Store) -> None:
    """Format 1 has one page to probe for each domain, and not one for each callback."""
    for domain, text in store.all_shared(Shared.DOMAIN):
        if url := (state := json.loads(text)).pop("canary"):
            state["probe_pages"] = {ANY_PAGE: [url, None]}
            store.share({(Shared.DOMAIN, domain): json.dumps(state)})
