"""Reads `httpx.Headers` as bytes, and converts them to and from JSON."""

import re
from collections.abc import Iterable

import httpx

TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)  # a header's name, or a method


def values(headers: httpx.Headers, lower_name: bytes) -> list[bytes]:
    """Each value of one header, as it came."""
    return [value for name, value in headers.raw if name.lower() == lower_name]


def text(headers: httpx.Headers, lower_name: bytes) -> str:
    """A header whose value is ASCII by the standard; empty if it is missing."""
    return b", ".join(values(headers, lower_name)).decode("latin-1")


def to_storable(headers: httpx.Headers) -> list[list[str]]:
    """Pairs of Latin-1 text, which has a character for each byte, so that JSON keeps them all."""
    return [[name.decode("latin-1"), value.decode("latin-1")] for name, value in headers.raw]


def from_storable(pairs: Iterable[list[str]]) -> httpx.Headers:
    return httpx.Headers([(name.encode("latin-1"), text.encode("latin-1")) for name, text in pairs])
