"""Reads `httpx.Headers` as bytes, and converts them to and from JSON."""

import re
from collections import defaultdict
from collections.abc import Iterable

import httpx

RawHeaders = list[tuple[bytes, bytes]]

TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)  # a header's name, or a method


def by_lower_name(lines: RawHeaders) -> dict[bytes, bytes]:
    """Each header's value. Those of one that came several times are joined by commas."""
    joined = {name.lower(): value for name, value in lines}
    if len(joined) == len(lines):
        return joined
    several = defaultdict(list)
    for name, value in lines:
        several[name.lower()].append(value)
    return {name: b", ".join(values) for name, values in several.items()}


def values(headers: httpx.Headers, lower_name: bytes) -> list[bytes]:
    """Each value of one header, as it came."""
    return [value for name, value in headers.raw if name.lower() == lower_name]


def to_storable(headers: httpx.Headers) -> list[list[str]]:
    """Pairs of Latin-1 text, which has a character for each byte, so that JSON keeps them all."""
    return [[name.decode("latin-1"), value.decode("latin-1")] for name, value in headers.raw]


def from_storable(pairs: Iterable[list[str]]) -> httpx.Headers:
    return httpx.Headers([(name.encode("latin-1"), text.encode("latin-1")) for name, text in pairs])
