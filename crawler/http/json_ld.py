"""The schema.org data that pages embed for search engines."""

import json
import re
from collections.abc import Iterator
from typing import Any

from selectolax.lexbor import LexborHTMLParser

_STRING = r'("(?:[^"\\]|\\.)*+"?)'
_COMMENT = re.compile(_STRING + r"|/\*.*?(?:\*/|\Z)|//[^\n]*|<!--|-->|<!\[CDATA\[|\]\]>", re.DOTALL)
_LAST_COMMA = re.compile(_STRING + r"|,(?=\s*+[\]}])", re.DOTALL)
_ESCAPE = re.compile(r'(\\["\\/bfnrtu])|\\')
_VALUE_START = re.compile(r"[\s;,\ufeff]*")
_DECODER = json.JSONDecoder(strict=False)  # pages put raw line breaks in strings


def read_json_ld(tree: LexborHTMLParser, type: str | None = None) -> list[dict[str, Any]]:
    """The top-level objects, with lists and `@graph` opened; or those of `type`, at any depth."""
    found: list[dict[str, Any]] = []
    for script in tree.css('script[type*="application/ld+json" i]'):
        try:
            for value in _values(script.text()):
                found.extend(_top_level(value) if type is None else _of_type(value, _short(type)))
        except ValueError, RecursionError:
            continue  # one broken block costs no other
    return found


def _values(text: str) -> Iterator[Any]:
    try:
        yield _DECODER.decode(text)
    except ValueError:
        yield from _untidy_values(text)


def _untidy_values(text: str) -> Iterator[Any]:
    """Allows comments, stray commas and backslashes, and several values in a row."""
    for junk in (_COMMENT, _LAST_COMMA, _ESCAPE):
        text = junk.sub(r"\1", text)
    position = 0
    while (gap := _VALUE_START.match(text, position)) and gap.end() < len(text):
        value, position = _DECODER.raw_decode(text, gap.end())
        yield value


def _top_level(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, list):
        for each in value:
            yield from _top_level(each)
    elif isinstance(value, dict):
        if "@graph" not in value or "@type" in value:
            yield value
        yield from _top_level(value.get("@graph"))


def _of_type(value: Any, wanted: str) -> Iterator[dict[str, Any]]:
    if isinstance(value, list):
        for each in value:
            yield from _of_type(each, wanted)
    elif isinstance(value, dict):
        types = value.get("@type")
        if any(_short(name) == wanted for name in (types if isinstance(types, list) else [types])):
            yield value  # and not what it holds: a product's related products are not the page's
        else:
            yield from _of_type(list(value.values()), wanted)


def _short(name: object) -> str:
    """Product, schema:Product and https://schema.org/Product are one type."""
    return re.split("[/:#]", name)[-1].lower() if isinstance(name, str) else ""
