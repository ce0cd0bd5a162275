import gzip
from itertools import pairwise

import pytest

from crawler.frontier.scheduler import WAIT_TOO_LONG
from crawler.middleware.robots import FORBIDDEN
from tests.site import anchors, moved, reply, status

RULES = b"User-agent: *\nDisallow: /private\nAllow: /private/open"
PAGES = {"/": anchors("private/a", "private/open", "hop"), "/hop": moved("/private/b"), ...: "<p>"}


@pytest.mark.parametrize(
    "robots",
    [
        reply(RULES),
        reply(b"\xef\xbb\xbf" + RULES),
        reply(b"User-agent: *\nDisallow: /\n\n" + RULES.replace(b"*", b"Crawler")),
        [status(503)] * 3 + [reply(RULES)],
        moved("/rules.txt"),
    ],
    ids=["plain", "BOM", "our name", "failing at first", "redirected"],
)
def test_the_rules_hold_on_every_hop(serve, crawl, robots):
    site = serve(PAGES | {"/robots.txt": robots, "/rules.txt": reply(RULES)})
    crawled = crawl(site.url)
    assert crawled.report.ok and crawled.causes("skipped") == {FORBIDDEN: 2}
    assert [path for path in site.paths if path != "/rules.txt"] == ["/", "/hop", "/private/open"]
    assert site.log[0].headers["user-agent"].startswith("crawler/")


@pytest.mark.parametrize("robots", [status(404), status(403), moved("/robots.txt"), "<html>Oops"])
def test_no_rules_allow_everything(serve, crawl, robots):
    assert crawl(serve({"/robots.txt": robots, "/": "<p>ok"}).url).values() == ["ok"]


@pytest.mark.parametrize("coding", ["identity", "gzip"])
def test_the_start_of_a_huge_file_with_cr_line_ends_is_read(serve, crawl, coding):
    text = RULES.replace(b"\n", b"\r") + b"\r# padding" * 300_000
    robots = reply(gzip.compress(text) if coding == "gzip" else text, content_encoding=coding)
    crawled = crawl(serve(PAGES | {"/robots.txt": robots}).url, max_size="10KB")
    assert crawled.report.ok and crawled.causes("skipped") == {FORBIDDEN: 2}


def test_rules_that_cannot_be_read_allow_nothing(serve, crawl):
    site = serve({"/robots.txt": status(500), "/": "<p>"})
    assert crawl(site.url).causes() == {"HTTP 500 (asking for robots.txt)": 1} and not site.paths


def test_a_forbidden_start_url_is_said_with_the_setting(serve, crawl, caplog):
    site = serve({"/robots.txt": reply(RULES), ...: "<p>ok"})
    assert not crawl(site / "private").report.ok and "robots = false" in caplog.text
    assert crawl(site / "private", robots=False).values() == ["ok"]


def test_crawl_delay(serve, crawl):
    site = serve({"/robots.txt": "User-agent: *\nCrawl-delay: 0.4", "/": anchors(1, 2), ...: "<p>"})
    crawl(site.url)
    assert [b.time - a.time > 0.25 for a, b in pairwise(site.log)] == [True] * 3


def test_a_file_that_is_pushed_out_of_memory_is_not_fetched_again(serve, crawl, monkeypatch):
    monkeypatch.setattr("crawler.middleware.robots._MOST_BYTES", 10)
    sites = [serve(PAGES | {"/robots.txt": reply(RULES + b"\n#%d" % n)}) for n in range(3)]
    assert crawl(*(site.url for site in sites)).causes("skipped") == {FORBIDDEN: 6}
    assert [len(site.visits("/robots.txt")) for site in sites] == [1, 1, 1]


def test_waits_for_the_file_that_add_up_to_patience_end_the_crawl(serve, crawl):
    site = serve({"/robots.txt": status(503, retry_after=0.4), "/": "<p>"})
    assert crawl(site.url, patience=0.6).causes() == {WAIT_TOO_LONG: 1} and len(site.log) == 2


def test_a_pause_does_not_outlast_the_verdict_on_the_file(serve, crawl, monkeypatch):
    monkeypatch.setattr("crawler.middleware.robots._KEEP_FAILURE", 0.05)
    site = serve({"/robots.txt": status(503, retry_after=0.2), "/": "<p>"})
    assert crawl(site.url, max_time=10).causes() == {"HTTP 503 (asking for robots.txt)": 1}
