"""A site on loopback that answers from a dict, byte for byte as told, and remembers its visits."""

import socket
import struct
import threading
import time
from dataclasses import dataclass


@dataclass
class Visit:
    time: float
    method: str
    path: str
    headers: dict
    body: bytes
    at_once: int  # requests open at that moment, this one included
    connection: int


class Hangup(bytes):
    """Bytes after which the connection is closed."""


class Reset(Hangup):
    """Bytes after which the connection is reset."""


class Stray(bytes):
    """Bytes that a second response follows, which nobody has asked for."""


def reply(body="", status=200, *lines, **headers):
    """`reply("<p>hi", 200, set_cookie="a=1")`. Whole header lines may follow the status."""
    kind = "text/html; charset=utf-8" if isinstance(body, str) else "text/html"
    data = body.encode() if isinstance(body, str) else body
    fields = {"content_type": kind, "content_length": len(data)} | headers
    head = [f"{name.replace('_', '-').title()}: {value}" for name, value in fields.items()]
    return "\r\n".join([f"HTTP/1.1 {status} -", *head, *lines, "\r\n"]).encode("latin-1") + data


def status(code, **headers):
    return reply("", code, **headers)


def moved(location, code=302, **headers):
    return status(code, location=location, **headers)


def anchors(*paths):
    return "".join(f'<a href="{path}">link</a>' for path in paths)


def after(seconds, page="<p>ok"):
    def delayed(visit):
        time.sleep(seconds)
        return page

    return delayed


def until(condition, seconds=30):
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.005)
    return result


def settled(measure, quiet=0.4):
    """The value of `measure()` once it has stopped changing: how far a held-back crawl gets."""
    value, since = measure(), time.monotonic()
    while time.monotonic() - since < quiet:
        time.sleep(0.01)
        if (latest := measure()) != value:
            value, since = latest, time.monotonic()
    return value


class Site:
    """A page is HTML text, raw bytes, a function of the visit (which may yield chunks), or a list
    of these for successive visits, the last of which stays. The path `...` stands for any other,
    except robots.txt."""

    def __init__(self, pages, host="127.0.0.1", tls=None):
        self.pages, self.host, self.log = pages, host, []
        self._tls, self._lock, self._open, self._counts = tls, threading.Lock(), 0, {}
        self._listener = socket.create_server((host, 0), backlog=1024)
        self.port = self._listener.getsockname()[1]
        self.url = f"{'https' if tls else 'http'}://{host}:{self.port}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __truediv__(self, path):
        return f"{self.url}/{path}"

    def visits(self, path=None):
        """Those of one path, or all but robots.txt's."""
        return [v for v in self.log if (v.path == path if path else v.path != "/robots.txt")]

    @property
    def paths(self):
        return sorted(visit.path for visit in self.visits())

    @property
    def peak(self):
        return max(visit.at_once for visit in self.visits())

    def close(self):
        if self._listener.fileno() != -1:
            self._listener.shutdown(socket.SHUT_RDWR)
            self._listener.close()

    def _accept(self):
        number = 0
        while True:
            try:
                connection, _ = self._listener.accept()
            except OSError:
                return
            number += 1
            threading.Thread(target=self._talk, args=(connection, number), daemon=True).start()

    def _talk(self, connection, number):
        try:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._tls:
                connection = self._tls.wrap_socket(connection, server_side=True)
            with connection, connection.makefile("rb") as stream:
                while (first := stream.readline()) and self._serve(
                    first, stream, connection, number
                ):
                    pass
        except OSError:
            connection.close()  # crawls hang up on purpose

    def _serve(self, first, stream, connection, number):
        method, path, _ = first.decode("latin-1").split(" ")
        lines = iter(lambda: stream.readline().decode("latin-1").rstrip("\r\n"), "")
        headers = {k.lower(): v.strip(" ") for k, _, v in (line.partition(":") for line in lines)}
        body = stream.read(int(headers.get("content-length", 0)))
        with self._lock:
            self._open += 1
            earlier = self._counts[path] = self._counts.get(path, -1) + 1
            self.log.append(
                visit := Visit(time.monotonic(), method, path, headers, body, self._open, number)
            )
        try:
            page = self._page(visit, earlier)
        finally:
            with self._lock:
                self._open -= 1
        for chunk in [page] if isinstance(page, bytes) else page:
            connection.sendall(chunk)
        if isinstance(page, Reset | Stray):
            time.sleep(0.1)  # so that what follows arrives on its own
        if isinstance(page, Reset):
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        elif isinstance(page, Stray):
            connection.sendall(reply("<p>stray"))
        return isinstance(page, bytes) and not isinstance(page, Hangup)

    def _page(self, visit, earlier):
        other = status(404) if visit.path == "/robots.txt" else self.pages.get(..., status(404))
        page = self.pages.get(visit.path, other)
        if isinstance(page, list):
            page = page[min(earlier, len(page) - 1)]
        if callable(page):
            page = page(visit)
        return reply(page) if isinstance(page, str) else page
