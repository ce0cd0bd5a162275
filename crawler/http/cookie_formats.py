"""A cookie, and the two forms that it comes in: a Set-Cookie line and a browser's cookies.txt.

Bytes that are not UTF-8 are held as surrogate escapes, so that they go back as they came.
"""

import math
import re
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from typing import Any, NamedTuple

import can_ada
from w3lib.encoding import read_bom
lazy from publicsuffixlist import PublicSuffixList

from crawler.http import urls

LONGEST_COOKIE = 4096
CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DATE_PARTS = {  # RFC 6265, 5.1.1: each word is the first of these that it fits and is missing
    "time": re.compile(r"\d\d?:\d\d?:\d\d?(?!\d)"),
    "day": re.compile(r"\d\d?(?!\d)"),
    "month": re.compile("|".join(_MONTHS)),
    "year": re.compile(r"\d{2,4}(?!\d)"),
}
_FLAGS = {"TRUE": True, "FALSE": False}


class Cookie(NamedTuple):
    domain: str
    path: str
    name: str
    value: str
    host_only: bool = True
    secure: bool = False
    http_only: bool = False
    expires: float = math.inf
    origin: str | None = None  # a cookie set by hand goes to one origin only
    created: float = 0


def from_header(line: bytes, source: can_ada.URL) -> Cookie | None:
    """None for one that a browser would refuse."""
    pair, *rest = line.decode("utf-8", "surrogateescape").split(";")
    name, equals, value = pair.partition("=")
    name, value = (name.strip(" \t"), value.strip(" \t")) if equals else ("", name.strip(" \t"))
    attributes = {k.strip().lower(): v.strip() for k, _, v in (a.partition("=") for a in rest)}
    host, secure = source.hostname, "secure" in attributes
    domain = attributes.get("domain", "").removeprefix(".").lower()
    if domain and (domain not in urls.parents(host) or _suffixes().is_public(domain)):
        if domain != host:
            return None
        domain = ""
    path = attributes.get("path", "")
    if not path.startswith("/"):
        path = source.pathname.rpartition("/")[0] or "/"
    acceptable = (
        0 < len(name) + len(value) <= LONGEST_COOKIE
        and len(path) <= 1024
        and not CONTROL.search(pair)
        and (is_secure(source) or not secure)
        and (secure or not name.lower().startswith(("__secure-", "__host-")))
        and not (name.lower().startswith("__host-") and (domain or path != "/"))
    )
    if not acceptable:
        return None
    flags = not domain, secure, "httponly" in attributes
    return Cookie(domain or host, path, name, value, *flags, _expiry(attributes))


def from_file(data: bytes, filename: str) -> Iterator[Cookie]:
    encoding, mark = read_bom(data)
    text = data.removeprefix(mark or b"").decode(encoding or "utf-8", "surrogateescape")
    for number, line in enumerate(re.split(r"\r*\n|\r", text), 1):
        entry = line.lstrip().removeprefix("#HttpOnly_")
        if entry and not entry.startswith("#"):
            try:
                yield _from_entry(entry, http_only=entry != line.lstrip())
            except ValueError, KeyError:
                raise ValueError(  # without the line itself, which is a secret
                    f"{filename}, line {number}: not a line of a cookies.txt (domain, TRUE or "
                    "FALSE, path, TRUE or FALSE, expiry in seconds, name, value). Export the "
                    "cookies in the Netscape format."
                ) from None


def is_secure(url: can_ada.URL) -> bool:
    host = url.hostname  # browsers trust loopback as they trust https
    loopback = host in ("localhost", "[::1]") or (host.startswith("127.") and urls.is_address(host))
    return url.protocol == "https:" or loopback


def site_of(host: str) -> str:
    """The registrable domain."""
    return host if urls.is_address(host) else _suffixes().privatesuffix(host) or host


def _from_entry(entry: str, http_only: bool) -> Cookie:
    # Between tabs a field may be empty. Pasting turns them into spaces.
    fields = entry.split("\t") if entry.count("\t") >= 5 else entry.split(None, 6)
    domain, wide, path, secure, expires, name, *rest = (field.strip(" ") for field in fields)
    value = "\t".join(rest).strip("\t")
    if CONTROL.search(name + value):
        raise ValueError
    flags = not _FLAGS[wide.upper()], _FLAGS[secure.upper()], http_only
    until = float(expires or 0)  # a session cookie has 0, -1 or nothing
    host = urls.host_as_typed(domain)
    return Cookie(host, path or "/", name, value, *flags, until if until > 0 else math.inf)


def _expiry(attributes: dict[str, str]) -> float:
    if re.fullmatch(r"-?[0-9]+", age := attributes.get("max-age", "")):
        return time.time() + float(age)
    try:
        return _date(attributes.get("expires", "")).timestamp()
    except KeyError, ValueError:
        return math.inf


def _date(text: str) -> datetime:
    parts: dict[str, str] = {}
    for word in re.findall(r"[0-9a-z:]+", text.lower()):
        for part, pattern in _DATE_PARTS.items():
            if part not in parts and (match := pattern.match(word)):
                parts[part] = match[0]
                break
    year, month, day = int(parts["year"]), _MONTHS.index(parts["month"]) + 1, int(parts["day"])
    if len(parts["year"]) == 2:
        year += 1900 if year >= 70 else 2000
    hour, minute, second = map(int, parts["time"].split(":"))
    return datetime(year, month, day, hour, minute, second, tzinfo=UTC)


@cache
def _suffixes() -> Any:
    return PublicSuffixList()
