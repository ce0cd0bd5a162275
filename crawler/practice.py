"""A small shop on loopback to practise on. Like a real one it is slow, flaky and rate limited."""

import contextlib
import re
import threading
import time
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PRODUCTS, PER_PAGE = 300, 20
LATENCY = 0.08
RATE, BURST = 40, 10  # requests a second; above that it answers 429
_PORT = 8473  # the same each time, so that a crawl of it can be resumed

_QUALITIES = ["Oak", "Copper", "Linen", "Slate", "Amber", "Nordic", "Pocket"]
_THINGS = ["lamp", "kettle", "stool", "rucksack", "clock", "teapot", "mirror", "radio", "vase"]


@cache
def practice_shop() -> str:
    """Open the shop, for as long as this process lives, and return its URL."""
    try:
        shop = _Shop(_PORT)
    except OSError:
        shop = _Shop(0)
    threading.Thread(target=shop.serve_forever, name="practice-shop", daemon=True).start()
    return f"http://127.0.0.1:{shop.server_port}/"


def page(path: str) -> str | None:
    match = re.fullmatch(r"/(?:(page|product)/(\d{1,6}))?", path)
    number = int(match[2] or 1) if match else 0
    if match and match[1] == "product" and 1 <= number <= PRODUCTS:
        stock = f"{number % 9} in stock" if number % 9 else "Sold out"
        return (
            f"<title>{_name(number)}</title><article><h1>{_name(number)}</h1>"
            f'<p class="price">${number * 731 % 150_000 / 100 + 5:,.2f}</p>'
            f'<p class="stock">{stock}</p></article><a href="/">All products</a>'
        )
    if match and match[1] != "product" and 1 <= number <= PRODUCTS // PER_PAGE:
        shown = range((number - 1) * PER_PAGE + 1, number * PER_PAGE + 1)
        cards = "".join(f'<li class="product"><a href="/product/{n}">{_name(n)}</a>' for n in shown)
        more = f'<a class="next" href="/page/{number + 1}">Next</a>' if shown[-1] < PRODUCTS else ""
        return f"<title>The practice shop</title><h1>Page {number}</h1><ul>{cards}</ul>{more}"
    return None


def _name(number: int) -> str:
    return f"{_QUALITIES[number % len(_QUALITIES)]} {_THINGS[number % len(_THINGS)]} no. {number}"


class _Shop(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Visit)
        self._lock = threading.Lock()
        self._tokens, self._counted = float(BURST), time.monotonic()
        self._failed: set[str] = set()

    def trouble(self, path: str) -> int | None:
        with self._lock:
            now = time.monotonic()
            self._tokens = min(BURST, self._tokens + (now - self._counted) * RATE)
            self._counted = now
            if self._tokens < 1:
                return 429
            self._tokens -= 1
            if path.endswith(("13", "47")) and path not in self._failed:
                self._failed.add(path)
                return 503
        return None

    def handle_error(self, request: object, client_address: object) -> None:
        """A crawl that is stopped hangs up."""


class _Visit(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Shop

    def do_GET(self) -> None:
        status, html = self.server.trouble(self.path), page(self.path)
        time.sleep(0 if status == 429 else LATENCY)
        body = b"" if status or not html else f"<!doctype html>{html}".encode()
        self.send_response(status or (200 if html else 404))
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """The crawl has the terminal."""


if __name__ == "__main__":
    print(f"The practice shop is open at {practice_shop()} until you press Ctrl-C.", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        threading.Event().wait()
