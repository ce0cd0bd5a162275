"""Cookies by RFC 6265, one jar for each session. Values go back byte for byte as they came."""

import json
import math
import os
import threading
import time
from collections.abc import Iterable
from functools import cache
from http.cookiejar import http2time  # type: ignore[attr-defined]
from pathlib import Path
from typing import Any, NamedTuple

import can_ada

from crawler.http import urls

MOST_COOKIES = 100_000
MOST_FOR_A_DOMAIN = 3_000
LONGEST_COOKIE = 4096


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


class CookieJars:
    """A spider's `self.cookies`. Safe to use from plain and async callbacks alike."""

    def __init__(self) -> None:
        # (session, domain) -> path -> name; the domain set longest ago comes first
        self._jars: dict[tuple[str, str], dict[str, dict[str, Cookie]]] = {}
        self._count = 0
        self._changes: dict[str, str | None] = {}
        self._lock = threading.RLock()

    def __bool__(self) -> bool:
        return bool(self._jars)

    def get(self, url: str, session: str | None = None) -> dict[str, str]:
        """The cookies that a request for this URL would carry."""
        return {cookie.name: cookie.value for cookie in reversed(self.matching(url, session))}

    def set(self, url: str, name: str, value: str, session: str | None = None) -> None:
        """Set a cookie for every path of this URL's origin."""
        if ";" in name + value or "=" in name or not (name + value).isprintable():
            raise ValueError(f"The cookie {name!r} holds a semicolon or a control character.")
        target = can_ada.parse(url)
        self.put(Cookie(target.hostname, "/", name, value, origin=target.origin), session)

    def load(self, path: str | os.PathLike[str], session: str | None = None) -> None:
        """Read a browser's cookies.txt."""
        for number, line in enumerate(Path(path).read_text("utf-8-sig").splitlines(), 1):
            entry = line.lstrip().removeprefix("#HttpOnly_")
            if not entry or entry.startswith("#"):
                continue
            try:
                domain, wide, cookie_path, secure, expires, name, *value = entry.split(None, 6)
                until = float(expires) or math.inf
            except ValueError:
                raise ValueError(f"{path}, line {number}: not a line of a cookies.txt.") from None
            flags = wide.upper() != "TRUE", secure.upper() == "TRUE", entry != line.lstrip()
            host, text = domain.lstrip(".").lower(), "".join(value).strip()
            self.put(Cookie(host, cookie_path, name, text, *flags, until), session)

    def header(self, url: str, session: str | None) -> bytes:
        pairs = (f"{c.name}={c.value}" if c.name else c.value for c in self.matching(url, session))
        return "; ".join(pairs).encode("utf-8", "surrogateescape")

    def receive(self, url: str, lines: Iterable[bytes], session: str | None) -> None:
        target = can_ada.parse(url)
        for line in lines:
            if cookie := _parse(line.decode("utf-8", "surrogateescape"), target):
                self.put(cookie, session)

    def matching(self, url: str, session: str | None) -> list[Cookie]:
        target, now = can_ada.parse(url), time.time()
        host, secure = target.hostname, _is_secure(target)
        with self._lock:
            cookies = [
                cookie
                for domain in urls.parents(host)
                if (paths := self._jars.get((session or "", domain)))
                for path in _paths(target.pathname)
                for cookie in paths.get(path, {}).values()
                if cookie.expires > now
                and (domain == host or not cookie.host_only)
                and (secure or not cookie.secure)
                and (cookie.origin is None or cookie.origin == target.origin)
            ]
        return sorted(cookies, key=lambda cookie: (-len(cookie.path), cookie.created))

    def put(self, cookie: Cookie, session: str | None) -> None:
        place = (session or "", cookie.domain, cookie.path, cookie.name)
        with self._lock:
            old = self._jars.get(place[:2], {}).get(cookie.path, {}).get(cookie.name)
            cookie = cookie._replace(created=old.created if old else time.time())
            if cookie != old and (old or cookie.expires > time.time()):
                self._change(place, cookie if cookie.expires > time.time() else None)
                if not old:
                    self._make_room(place[:2])

    def take_changes(self) -> dict[str, str | None]:
        """What to store since the last call. None stands for a cookie that is gone."""
        with self._lock:
            changes, self._changes = self._changes, {}
        return changes

    def restore(self, name: str, stored: str | None) -> None:
        with self._lock:
            self._changes.pop(name, None)
            self._place(tuple(json.loads(name)), Cookie(*json.loads(stored)) if stored else None)

    def _change(self, place: tuple[str, ...], cookie: Cookie | None) -> None:
        self._place(place, cookie)
        self._changes[json.dumps(place)] = json.dumps(cookie) if cookie else None

    def _place(self, place: tuple[str, ...], cookie: Cookie | None) -> None:
        session, domain, path, name = place
        paths = self._jars.pop((session, domain), {})
        named = paths.setdefault(path, {})
        self._count += bool(cookie) - (name in named)
        if cookie:
            named[name] = cookie
        elif named.pop(name, None) is None or not named:
            paths = {path: named for path, named in paths.items() if named}
        if paths:
            self._jars[session, domain] = paths

    def _make_room(self, jar: tuple[str, str]) -> None:
        if self._count > MOST_COOKIES:
            jar = next(iter(self._jars))
        elif sum(map(len, self._jars[jar].values())) <= MOST_FOR_A_DOMAIN:
            return
        path, named = next(iter(self._jars[jar].items()))
        self._change((*jar, path, next(iter(named))), None)


def _parse(line: str, target: can_ada.URL) -> Cookie | None:
    pair, *rest = line.split(";")
    name, equals, value = pair.partition("=")
    name, value = (name.strip(" \t"), value.strip(" \t")) if equals else ("", name.strip(" \t"))
    attributes = {k.strip().lower(): v.strip() for k, _, v in (a.partition("=") for a in rest)}
    host, secure = target.hostname, "secure" in attributes
    domain = attributes.get("domain", "").removeprefix(".").lower()
    if domain and (domain not in urls.parents(host) or _suffixes().is_public(domain)):
        if domain != host:
            return None
        domain = ""
    path = attributes.get("path", "")
    if not path.startswith("/"):
        path = target.pathname.rpartition("/")[0] or "/"
    acceptable = (
        0 < len(name) + len(value) <= LONGEST_COOKIE
        and len(path) <= 1024
        and not any(character < " " or character == "\x7f" for character in pair.replace("\t", ""))
        and (_is_secure(target) or not secure)
        and (secure or not name.lower().startswith(("__secure-", "__host-")))
        and not (name.lower().startswith("__host-") and (domain or path != "/"))
    )
    flags = not domain, secure, "httponly" in attributes
    return (
        Cookie(domain or host, path, name, value, *flags, _expiry(attributes))
        if acceptable
        else None
    )


def _expiry(attributes: dict[str, str]) -> float:
    age = attributes.get("max-age", "")
    if age.isascii() and age.removeprefix("-").isdigit():
        return time.time() + float(age)
    try:
        date = http2time(attributes.get("expires", ""))
    except ValueError:
        date = None
    return math.inf if date is None else float(date)


def _is_secure(target: can_ada.URL) -> bool:
    host = target.hostname  # browsers trust loopback as they trust https
    loopback = host in ("localhost", "[::1]") or (host.startswith("127.") and host[-1].isdigit())
    return target.protocol == "https:" or loopback


def _paths(path: str) -> set[str]:
    """Every cookie path that matches this one."""
    slashes = [n for n, character in enumerate(path) if character == "/"]
    return {path, *(path[:n] for n in slashes), *(path[: n + 1] for n in slashes)}


def site_of(host: str) -> str:
    """The registrable domain."""
    is_address = host.rpartition(".")[2].isdigit()
    return host if is_address else _suffixes().privatesuffix(host) or host


@cache
def _suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()
