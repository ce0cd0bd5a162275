"""A random shop that now and then answers with something other than the page.

Run many seeds with: python -m tests.engine.moody_shop FIRST COUNT
"""

import contextlib
import io
import random
import secrets
import sys
import tempfile
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from tests.engine.shop import LOGIN_FORM, QUICK
from tests.project import Project
from tests.site import Site, after, anchors, moved, reply, status, until

PRODUCTS, ON_A_PAGE = 120, 20

SPIDER = """
def parse(self, response):
    yield from response.follow_all(css=".products a", callback=self.product)
    yield from response.follow_all(css="a.next")

def product(self, response):
    yield {"p": response.css("p::text").get()}
"""

TROUBLES = {
    "login": lambda path: moved(f"/account?next={quote(path)}"),
    "captcha": lambda path: moved("/check", 307),
    "challenge": lambda path: reply("<p>checking", 202, "x-amzn-waf-action: challenge"),
    "404": lambda path: status(404),
    "home": lambda path: moved("/"),
}
# One URL that is sent to such a page looks like a page that has moved, so only products meet them.
UNNAMED_GATES = {
    "wait": lambda path: moved("/wait"),
    "ticket": lambda path: moved(f"/wait?ticket={secrets.token_hex(4)}"),
}
WAYS_TO_BE_GONE = [status(404), status(410), moved("/", 301), moved("/oops"), moved("/list/0", 301)]
FIXED = {
    "/": "<p>Welcome",
    "/account": f"<p>Sign in</p>{LOGIN_FORM}",
    "/check": "<p>Prove it</p><div class=g-recaptcha></div>",
    "/wait": "<p>Please wait",
    "/oops": "<title>Page not found</title><p>Sorry",
}


@dataclass
class Spell:
    """It lasts until it has met a dozen URLs, or for a second if it meets fewer."""

    trouble: str
    first: int  # the number of the request that it begins with
    of_lists: bool
    met: dict = field(default_factory=dict)  # when, by path

    def answer(self, path, number):
        is_told = len(self.met) >= (1 if self.trouble in TROUBLES else 3)
        is_over = len(self.met) >= 12 or (is_told and min(self.met.values()) < time.monotonic() - 1)
        if number < self.first or is_over or (path.startswith("/list") and not self.of_lists):
            return None
        self.met.setdefault(path, time.monotonic())
        return (TROUBLES | UNNAMED_GATES)[self.trouble](path)


class MoodyShop:
    def __init__(self, seed):
        rng = self._rng = random.Random(seed)
        self._lock, self.requests = threading.Lock(), 0
        numbers = rng.sample(range(PRODUCTS), 30)
        self._gone = {n: rng.choice(WAYS_TO_BE_GONE) for n in numbers[:10]}
        self._moved = {n: rng.choice([301, 302]) for n in numbers[10:]}
        self._scattered = rng.choice([0, 0, 0.02])  # the share of requests that meet a captcha
        self.spells = [
            Spell(trouble, first, trouble in TROUBLES and rng.random() < 0.5)
            for first in (rng.randrange(1, 30), rng.randrange(50, 80))
            for trouble in [rng.choice([*TROUBLES, *UNNAMED_GATES])]
        ]
        self.kills = sorted(rng.sample(range(10, 130), rng.randrange(3)))
        self.products = sorted(f"lamp {n}" for n in range(PRODUCTS) if n not in self._gone)

    def __call__(self, visit):
        path = visit.path.partition("?")[0]
        if path in FIXED:
            return FIXED[path]
        kind, number = path.split("/")[1], int(path.rpartition("/")[2])
        with self._lock:
            self.requests += 1
            for spell in self.spells:
                if kind != "item" and (answer := spell.answer(path, self.requests)):
                    return answer
            if self.requests > 1 and self._rng.random() < self._scattered:
                return moved("/check")
        if kind == "list":
            return self._list(number)
        if kind == "p" and number in self._moved:
            return moved(f"/item/{number}", self._moved[number])
        return self._gone.get(number) or after(0.005, f"<p>lamp {number}")(visit)

    def note_kill(self):
        """Begin a recent spell anew, since what the crawl had seen of it may not have committed."""
        with self._lock:
            for spell in self.spells:
                if spell.met and max(spell.met.values()) > time.monotonic() - 1:
                    spell.met.clear()

    def _list(self, page):
        first = page * ON_A_PAGE
        links = anchors(*(f"/p/{n}" for n in range(first, first + ON_A_PAGE)))
        following = f"<a class=next href=/list/{page + 1}>next</a>"
        return (
            f"<div class=products>{links}</div>{following if first + ON_A_PAGE < PRODUCTS else ''}"
        )


# Its spells would pass for bans, which change only how long a crawl takes.
NO_BANS = "\nfrom crawler.limits import bans\nbans.LEAST_SECONDS = 60"


def crawl_with_kills(project, seed, workers):
    """Returns the exit code, the products that were written, and those that the shop has."""
    shop = MoodyShop(seed)
    site = Site({...: shop})
    project.spider(site / "list/0", site / "list/0?again", body=SPIDER, top=QUICK + NO_BANS)
    words = ["--workers", workers, "-s", "patience=20"]
    try:
        for moment in shop.kills:
            process = project.start_crawl(*words)
            until(lambda: shop.requests >= moment or process.poll() is not None, 90)  # noqa: B023
            process.kill()
            if process.wait() >= 0:
                return process.returncode, project.values(), shop.products
            shop.note_kill()
        code = project.wait(project.start_crawl(*words), 120).code
        if code == 1:  # a request has met so many spells that it is lost, as the summary says
            code = project.run("retry", "shop", *words).code
        return code, project.values(), shop.products
    finally:
        site.close()


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for seed in range(first, first + count):
        with tempfile.TemporaryDirectory() as folder:
            (root := Path(folder, "project")).mkdir()
            with contextlib.redirect_stdout(io.StringIO()):
                code, written, real = crawl_with_kills(Project(root), seed, 1 + seed % 2)
        wrong = sorted(set(written) ^ set(real)) or len(written) - len(real)
        print(
            f"seed {seed}: exit code {code}, {f'WRONG {wrong}' if wrong else 'exact'}", flush=True
        )
