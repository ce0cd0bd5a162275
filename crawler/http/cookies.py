"""Cookies by RFC 6265, one jar for each session. Values go back byte for byte as they came."""

import json
import os
import threading
import time
from collections.abc import Iterable
from pathlib import Path

import can_ada

from crawler.http import urls
from crawler.http.cookie_formats import CONTROL, Cookie, from_file, from_header, is_secure

MOST_COOKIES = 100_000
MOST_FOR_A_DOMAIN = 3_000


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
        if ";" in name + value or "=" in name or CONTROL.search(name + value):
            raise ValueError(f"The cookie {name!r} holds a semicolon or a control character.")
        target = can_ada.parse(url)
        self.put(Cookie(target.hostname, "/", name, value, origin=target.origin), session)

    def load(self, path: str | os.PathLike[str], session: str | None = None) -> None:
        """Read a browser's cookies.txt."""
        cookies = list(from_file(Path(path).expanduser().read_bytes(), os.fspath(path)))
        if not cookies:
            raise ValueError(f"{path} holds no cookies. Export them again.")
        for cookie in cookies:
            self.put(cookie, session)

    def header(self, url: str, session: str | None) -> bytes:
        pairs = (f"{c.name}={c.value}" if c.name else c.value for c in self.matching(url, session))
        return "; ".join(pairs).encode("utf-8", "surrogateescape")

    def receive(self, url: str, lines: Iterable[bytes], session: str | None) -> None:
        target = can_ada.parse(url)
        for line in lines:
            if cookie := from_header(line, target):
                self.put(cookie, session)

    def matching(self, url: str, session: str | None) -> list[Cookie]:
        target, now = can_ada.parse(url), time.time()
        host, secure = target.hostname, is_secure(target)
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

    def put(self, cookie: Cookie, session: str | None, by_script: bool = False) -> None:
        """One that has expired deletes its namesake."""
        place, now = (session or "", cookie.domain, cookie.path, cookie.name), time.time()
        with self._lock:
            old = self._jars.get(place[:2], {}).get(cookie.path, {}).get(cookie.name)
            if by_script and old and old.http_only:
                return
            cookie = cookie._replace(created=old.created if old else now)
            if cookie != old and (old or cookie.expires > now):
                self._change(place, cookie if cookie.expires > now else None)
                if not old:
                    self._evict_if_full(place[:2], now)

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
        if name in named:
            self._count -= 1
        if cookie:
            named[name] = cookie
            self._count += 1
        elif named.pop(name, None) is None or not named:
            paths = {path: named for path, named in paths.items() if named}
        if paths:
            self._jars[session, domain] = paths

    def _evict_if_full(self, jar: tuple[str, str], now: float) -> None:
        if self._count > MOST_COOKIES:
            jar = next(iter(self._jars))
        elif sum(map(len, self._jars[jar].values())) <= MOST_FOR_A_DOMAIN:
            return
        # A login is mostly the oldest cookie, so what looks like one goes last.
        cookies = (cookie for named in self._jars[jar].values() for cookie in named.values())
        least = min(cookies, key=lambda c: (c.expires > now, c.http_only, c.path == "/", c.created))
        self._change((*jar, least.path, least.name), None)


def _paths(path: str) -> set[str]:
    """Every cookie path that matches this one."""
    slashes = [n for n, character in enumerate(path) if character == "/"]
    return {path, *(path[:n] for n in slashes), *(path[: n + 1] for n in slashes)}
