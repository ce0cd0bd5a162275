"""Short cuts for `httpx.Headers`, on the path that every request takes.

httpx checks each header's type as it is added, and before a look-up tries which encoding fits them
all. These functions work on its list of (name, lower-case name, value) instead.
"""

import re
from collections.abc import Iterable

import httpx

TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)  # a header's name, or a method


def from_raw(pairs: Iterable[tuple[bytes, bytes]]) -> httpx.Headers:
    headers = object.__new__(httpx.Headers)
    headers._list = [(name, name.lower(), value) for name, value in pairs]
    headers._encoding = None
    return headers


def values(headers: httpx.Headers, lower_name: bytes) -> list[bytes]:
    return [value for _, name, value in headers._list if name == lower_name]


def text(headers: httpx.Headers, lower_name: bytes) -> str:
    """A header whose value is ASCII by the standard; empty if it is missing."""
    return b", ".join(values(headers, lower_name)).decode("latin-1")


def names(headers: httpx.Headers) -> bytes:
    """All of them in lower case, to search in."""
    return b" ".join([name for _, name, _ in headers._list])


def to_storable(headers: httpx.Headers) -> list[list[str]]:
    """Latin-1 has a character for each byte, so JSON keeps them all."""
    return [[name.decode("latin-1"), value.decode("latin-1")] for name, value in headers.raw]


def from_storable(pairs: Iterable[list[str]]) -> httpx.Headers:
    return from_raw((name.encode("latin-1"), value.encode("latin-1")) for name, value in pairs)
