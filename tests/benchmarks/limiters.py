"""Crawls with the default settings against nginx's limit_req, and against two small sites.

python -m tests.benchmarks.limiters [PATTERN]

The crawls mostly wait, so a few run at a time.
"""

import json
import re
import statistics
import sys
import tempfile
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from tests.benchmarks.measure import CRAWLER, measure, print_header, print_row
from tests.programs import nginx
from tests.site import Hangup, Site, after, anchors

SPIDER = """
from crawler import Spider

class Shop(Spider):
    name = "shop"
    start_urls = {urls}

    def parse(self, response):
        yield from response.follow_all(css="a", callback=self.product)

    def product(self, response):
        yield dict(url=response.url, p=response.css("p::text").get())
"""


def crawl(folder, urls, pages, *flags):
    """Returns the seconds, and how many of the products are missing or wrong."""
    (folder / "shop.py").write_text(SPIDER.format(urls=urls))
    usage = measure([*CRAWLER, "crawl", "shop.py", "-O", "items.jsonl", *flags], folder)
    items = map(json.loads, (folder / "items.jsonl").read_text().splitlines())
    return usage.seconds, pages - len({item["url"] for item in items if item["p"] == "ok"})


def shop(pages, product):
    return closing(Site({"/": anchors(*(f"/p/{n}" for n in range(pages))), ...: product}))


@dataclass
class Nginx:
    status: int = 503
    rate: int = 10
    options: str = ""
    pages: int = 400
    workers: int = 1
    hosts: int = 1
    jobs: int = 1  # the last is measured

    def __call__(self, folder):
        others = [f"127.0.0.{n}" for n in range(2, self.hosts + 1)]
        refusal = f"limit_req_status {self.status};"
        if self.status == 302:
            refusal = "limit_req_status 429; error_page 429 = @busy;"
        top = f"log_format s $status; limit_req_zone $server_port zone=z:1m rate={self.rate}r/s;"
        with shop(self.pages // self.hosts, after(0.02)) as site:
            directives = f"""
                {"".join(f"listen {host}:{{port}};" for host in others)}
                access_log {folder}/statuses s; error_log /dev/null;
                location @busy {{ return 302 /busy; }}
                location = /busy {{ default_type text/html; return 200 "<p>One moment"; }}
                location / {{ limit_req zone=z {self.options}; {refusal} proxy_pass {site.url}; }}
            """
            with nginx(folder, directives, top=top) as url:
                urls = [url.replace("127.0.0.1", host) + "/" for host in ("127.0.0.1", *others)]
                for _ in range(self.jobs):
                    (folder / "statuses").write_text("")
                    seconds, lost = crawl(folder, urls, self.pages, "--workers", str(self.workers))
        refusals = (folder / "statuses").read_text().split().count(str(self.status))
        return self.pages, f"{self.pages / self.rate / seconds:.0%}", refusals, lost


def banning(folder):
    """Two jobs on a site that hangs up for 10 s after over 100 requests in 10 s."""
    recent, bans, lock = deque(), [], threading.Lock()

    def product(visit):
        with lock:
            if bans and visit.time < bans[-1] + 10:
                return Hangup()
            recent.append(visit.time)
            while recent[0] < visit.time - 10:
                recent.popleft()
            if len(recent) > 100:
                bans.append(visit.time)
        return after(0.02)(visit)

    with shop(300, product) as site:
        (_, first), (seconds, second) = (crawl(folder, [site / ""], 300) for _ in range(2))
    return "300, twice", f"{300 / 10 / seconds:.0%}", f"bans: {len(bans)}", first + second


def two_workers(folder):
    workers = threading.Semaphore(2)

    def product(visit):
        with workers:
            time.sleep(0.2)
        return "<p>ok"

    with shop(400, product) as site:
        seconds, lost = crawl(folder, [site / ""], 400)
    at_once = [visit.at_once for visit in site.visits()]
    load = f"open: median {statistics.median_low(at_once)}, peak {max(at_once)}"
    return 400, f"{400 / 10 / seconds:.0%}", load, lost


CASES = {
    "nginx, 10 a second, 503": Nginx(),
    "the same, 429": Nginx(429),
    "the same, 503, the next job": Nginx(jobs=2),
    "the same, 503, three workers": Nginx(workers=3),
    "the same, 429, two workers": Nginx(429, workers=2),
    "the same, 403": Nginx(403),
    "the same, a closed connection (444)": Nginx(444),
    "the same, a redirect": Nginx(302),
    "the same, 403, burst 20": Nginx(403, options="burst=20 nodelay"),
    "the same, a redirect, burst 20": Nginx(302, options="burst=20 nodelay"),
    "the same, 503, three hosts behind it": Nginx(pages=600, hosts=3),
    "the same, 429, three hosts, the next job": Nginx(429, pages=600, hosts=3, jobs=2),
    "nginx, 5 a second, burst 3, 503": Nginx(503, 5, "burst=3 nodelay", 200),
    "the same, 429 and without `nodelay`": Nginx(429, 5, "burst=3", 200),
    "a ban of 10 s after 100 requests in 10 s": banning,
    "two server workers at 0.2 s a page": two_workers,
}


STARTING = threading.Lock()


def run(name):
    with STARTING:  # so that start-ups do not compete for the cores
        time.sleep(2)
    with tempfile.TemporaryDirectory() as folder:
        return name, *CASES[name](Path(folder))


def main(pattern=""):
    print_header("Site", "Pages", "Share of the limit", "Refusals", "Lost")
    with ThreadPoolExecutor(5) as pool:
        for row in pool.map(run, [name for name in CASES if re.search(pattern, name)]):
            print_row(*row)


if __name__ == "__main__":
    main(*sys.argv[1:])
