"""What counts as the same request.

A request's key is mostly its canonical URL itself, so that neighbouring URLs share pages of the
index. Anything else that may change the response is added as a digest.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from crawler.http import headers, urls
from crawler.http.request import Request, options_of

LONGEST_KEY = 300
_TELLING_HEADERS = ("accept", "cookie", "range")  # by the start of their names
# A page's links each have their own, and it does not change what they lead to.
_IDLE_HEADER = "referer"


def key_of(request: Request, row: object = None, is_rendered: bool = False) -> str:
    """The key by which duplicates are known.

    `row` is its row of a URL list. `is_rendered` says that its domain's rule has it rendered.
    """
    return _with_options(urls.canonical(request.url), request, _variant(request, row, is_rendered))


def key_without_variant(request: Request) -> str:
    """The key as job format 1 and cache format 1 have it."""
    return _with_options(urls.canonical(request.url), request, {})


def key_prefix(canonical_url: str) -> str:
    """The start of every key of this URL. Whatever follows it begins with a space."""
    return canonical_url[:LONGEST_KEY]


def row_of(request: Request) -> object:
    """A start request's row of a URL list, if it has one."""
    return options_of(request).get("meta", {}).get("row")


def callback_of(method: str, meta: Mapping[str, Any]) -> str:
    """What tells a request's callback from others. A CrawlSpider's rules share one method."""
    return f"{method} {meta.get('rule')}" if method.startswith("_rule_page") else method


def own_headers(pairs: list[list[str]]) -> tuple[tuple[str, str], ...]:
    """A request's headers, from their stored form, so that they can be compared."""
    lines = ((name.lower(), value) for name, value in pairs)
    return tuple(sorted(line for line in lines if line[0] != _IDLE_HEADER))


def digest(*parts: Any, body: bytes = b"") -> str:
    text = json.dumps(parts, default=repr)
    return hashlib.blake2b(text.encode() + body, digest_size=16).hexdigest()


def _variant(request: Request, row: object, is_rendered: bool) -> dict[str, Any]:
    """Which of a URL's pages the request asks for, or for which row."""
    options = options_of(request)
    if not (row or "headers" in options or "cookies" in options or "#" in request.url):
        return {}
    lines = own_headers(headers.to_storable(request.headers)) if "headers" in options else ()
    has_fragment = "#" in request.url and (request.render or is_rendered)
    parts = {
        "headers": [line for line in lines if line[0].startswith(_TELLING_HEADERS)],
        "cookies": sorted(options.get("cookies", {}).items()),
        "row": repr(row) if row else None,
        "fragment": request.url.partition("#")[2] if has_fragment else None,
    }
    return {name: part for name, part in parts.items() if part}


def _with_options(url: str, request: Request, variant: dict[str, Any]) -> str:
    is_plain = request.method == "GET" and not (
        request.body or request.session or request.render or request.save_to or variant
    )
    if is_plain and len(url) <= LONGEST_KEY:
        return url
    parts: list[Any] = [url, request.method, request.session, bool(request.render), request.save_to]
    if variant:
        parts.append(variant)
    return f"{key_prefix(url)} {digest(*parts, body=request.body)}"
