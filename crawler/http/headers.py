"""Header lines as bytes: reads them, makes a Basic login, and converts to and from JSON."""

import base64
import re
from collections import defaultdict
from collections.abc import Iterable
from urllib.parse import unquote_to_bytes

lazy import httpx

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


def as_browsers_heed(lines: Iterable[bytes]) -> list[bytes]:
    """A response's header lines, without those that browsers pass over.

    Those are lines without a proper name, a length beside chunks, and what is said again. Chunks
    become the last coding. Lengths that differ become one that no parser takes.
    """
    fields: list[list[bytes]] = []
    for line in lines:
        if line.startswith((b" ", b"\t")) and fields:
            fields[-1][1] += b" " + line.strip()
        else:
            name, colon, value = line.partition(b":")
            fields.append([name.rstrip() if colon else b"", value.strip()])
    named = [(name, value) for name, value in fields if TOKEN.fullmatch(name.decode("latin-1"))]
    framing = b"content-length", b"transfer-encoding"
    kept = [b"%b: %b" % pair for pair in named if pair[0].lower() not in framing]
    joined = by_lower_name(named)
    lengths, codings = (_listed(joined.get(name, b"")) for name in framing)
    codings = sorted(
        (each for each in codings if each != b"identity"), key=lambda each: each == b"chunked"
    )
    if codings:
        kept.append(b"Transfer-Encoding: " + b", ".join(codings))
    elif lengths:
        kept.append(b"Content-Length: " + b", ".join(lengths))
    return kept


def _listed(value: bytes) -> list[bytes]:
    """The members of a header's list, each once."""
    return list(dict.fromkeys(filter(None, map(bytes.strip, value.lower().split(b",")))))


def basic_login(user: str | None, password: str | None) -> bytes:
    """The Authorization value for a login as it stands in a URL."""
    return b"Basic " + base64.b64encode(unquote_to_bytes(f"{user or ''}:{password or ''}"))


def values(headers: httpx.Headers, lower_name: bytes) -> list[bytes]:
    """Each value of one header, as it came."""
    return [value for name, value in headers.raw if name.lower() == lower_name]


def to_storable(headers: httpx.Headers) -> list[list[str]]:
    """Pairs of Latin-1 text, which has a character for each byte, so that JSON keeps them all."""
    return [[name.decode("latin-1"), value.decode("latin-1")] for name, value in headers.raw]


def from_storable(pairs: Iterable[list[str]]) -> httpx.Headers:
    return httpx.Headers([(name.encode("latin-1"), text.encode("latin-1")) for name, text in pairs])
