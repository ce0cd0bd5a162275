"""The main job, from start URLs to items."""

import asyncio
import random
import time
from collections import Counter
from itertools import pairwise

import pytest

from crawler import CloseSpider, Request, Spider
from crawler.jobs import JobOptions, jobs_of
from tests.conftest import Follower
from tests.site import Hangup, after, anchors, moved, status

TWENTY = range(20)


def test_each_page_is_fetched_once(serve, crawl):
    site = serve(
        {"/": anchors("a", "b", "a#top"), "/a": "<p>a</p>" + anchors("b", "/"), "/b": "<p>b"}
    )
    crawled = crawl(site.url)
    assert (crawled.values(), site.paths) == (["a", "b"], ["/", "/a", "/b"])
    assert crawled.report.ok and crawled.report.tallies == {"duplicates": 3}


def test_what_counts_as_the_same_url(serve, crawl):
    links = anchors("x/Y", "x/y", "q?a=1&b=2", "q?b=2&a=1", "x/../x/y#part", "mailto:a", "http://[")
    site = serve({"/": links, ...: "<p>"})
    assert crawl(site.url).report.ok
    assert site.paths == ["/", "/q?a=1&b=2", "/x/Y", "/x/y"]


def test_each_domain_has_its_own_limit_under_the_total(serve, crawl):
    narrow, wide = serve({...: after(0.1)}), serve({...: after(0.1)}, "127.0.0.2")
    urls = [site / n for site in (narrow, wide) for n in range(12)]
    crawl(
        *urls,
        adaptive=False,
        domains={"default": {"concurrency": 5}, narrow.host: {"concurrency": 2}},
    )
    assert (narrow.peak, wide.peak) == (2, 5)
    alone = serve({...: after(0.05)})
    crawl(*(alone / n for n in range(12)), concurrency=3)
    assert alone.peak == 3


def test_a_rate_spaces_one_domain_and_no_other(serve, crawl):
    slow, quick = serve({...: "<p>"}), serve({...: "<p>"}, "127.0.0.2")
    urls = [slow / n for n in range(6)] + [quick / n for n in range(30)]
    crawl(*urls, concurrency=2, domains={slow.host: {"rate": "4/s"}})
    assert slow.log[-1].time - slow.log[0].time > 6 * 0.25 - 0.2
    assert quick.log[-1].time < slow.log[-1].time


def test_priorities_hold_when_most_of_the_queue_is_on_disk(serve, crawl):
    priorities = random.Random(1).sample(range(-300, 300), 300)

    class Ranked(Spider):
        def parse(self, response):
            yield from (response.follow(f"/{n}", self.leaf, priority=n) for n in priorities)

        def leaf(self, response):
            pass

    site = serve({...: "<p>"})
    crawl(site.url, spider=Ranked, domains={"default": {"concurrency": 1}})
    assert [int(visit.path[1:]) for visit in site.visits()[1:]] == sorted(priorities, reverse=True)


def test_depth_and_scope_are_named_skips(serve, crawl):
    class Local(Follower):
        allowed_domains = ["127.0.0.1"]

    other = serve({}, "127.0.0.2")
    site = serve({"/": anchors("1", other.url, "x" * 9000), "/1": anchors("2")})
    crawled = crawl(site.url, spider=Local, max_depth=1)
    assert crawled.report.ok and site.paths == ["/", "/1"] and not other.log
    assert crawled.causes("skipped") == {
        "deeper than max_depth": 1,
        "off-site (not in allowed_domains)": 1,
        "URL of over 8192 characters": 1,
    }


def test_a_loss_is_loud_a_broken_link_is_not_and_tolerate_decides(serve, crawl):
    site = serve({"/": anchors("bad", "gone", "good"), "/bad": status(500), "/good": "<p>ok"})
    crawled = crawl(site.url)
    assert (crawled.report.exit_code, crawled.values()) == (1, ["ok"])
    assert crawled.causes() == {"HTTP 500": 1}
    assert crawled.causes("skipped") == {"HTTP 404 (broken link)": 1}
    assert (len(site.visits("/bad")), len(site.visits("/gone"))) == (4, 1)
    assert crawl(site.url, tolerate=0.34).report.ok


def test_no_items_is_a_failure(serve, crawl):
    class Empty(Spider):
        def parse(self, response):
            pass

    site = serve({"/": "<p>"})
    assert crawl(site.url, spider=Empty).report.faults == ["0 items, and `min_items` is 1"]
    assert crawl(site.url, spider=Empty, min_items=0).report.ok


def test_a_start_url_that_is_none_costs_no_other(serve, crawl):
    crawled = crawl("shop.example/a", serve({"/": "<p>ok"}).url)
    assert (crawled.values(), crawled.causes()) == (["ok"], {"not a usable URL": 1})


@pytest.mark.parametrize("error", [False, True])
def test_close_spider_finishes_the_job(serve, crawl, error):
    class Closer(Spider):
        def parse(self, response):
            yield {"p": 1}
            yield response.follow("/more")
            raise CloseSpider("enough", error=error)

        def closed(self, reason):
            reasons.append(reason)

    reasons = []
    report = crawl(serve({...: "<p>"}).url, spider=Closer).report
    assert (report.finished, report.exit_code, reasons) == (True, int(error), ["enough"])


def test_blocking_the_loop_is_reported_once_with_its_line(serve, crawl, caplog):
    class Blocking(Spider):
        async def parse(self, response):
            time.sleep(0.6)
            await asyncio.sleep(0.1)

    site = serve({...: "<p>"})
    crawl(site / 1, site / 2, spider=Blocking)
    line = Blocking.parse.__code__.co_firstlineno + 1
    assert caplog.text.count(f"test_crawling.py:{line} blocks the event loop") == 1


def test_connections_are_reused(serve, crawl):
    site = serve({...: "<p>"})
    crawl(*(site / n for n in TWENTY), domains={"default": {"concurrency": 2}})
    assert len({visit.connection for visit in site.log}) <= 2


@pytest.mark.parametrize("seed", range(6))
def test_every_request_ends_in_exactly_one_named_state(serve, crawl, project, seed):
    rng, size = random.Random(seed), 60

    def page():
        return anchors(*rng.sample(range(size), 6), "/private/x", "http://127.0.0.2:9/")

    makers = [page] * 10 + [
        lambda: status(rng.choice([400, 403, 404, 500])),
        lambda: [status(rng.choice([429, 503])), page()],
        lambda: [Hangup(), page()],
        lambda: moved(f"/{rng.randrange(size)}"),
        lambda: "<b>raise</b>" + page(),
    ]
    pages = {f"/{n}": rng.choice(makers)() for n in range(size)}
    site = serve(pages | {"/": page(), "/robots.txt": "User-agent: *\nDisallow: /private"})
    offered = [site.url + "/"]

    class Walker(Spider):
        name = "walker"

        def parse(self, response):
            yield {"p": response.url}
            for link in response.links():
                offered.append(link)
                yield Request(link)
            assert not response.css("b")

    crawled = crawl(site.url, spider=Walker, job="x", retries=1)
    job = jobs_of(project.root, "walker", None).find(JobOptions(id="x"))
    with job.held:
        rows = job.store.database.select(
            "url; state; cause",
            "FROM requests WHERE state NOT IN ('alias', 'doubtful alias', 'started')",
        )
        aliases = job.store.database.select("url", "FROM requests WHERE state LIKE '%alias'")
    report, states = crawled.report, Counter(state for _, state, _ in rows)
    assert sorted(row[0] for row in rows) == sorted({row[0] for row in rows})
    assert {row[0] for row in rows} <= set(offered) <= {row[0] for row in rows + aliases}
    assert states == Counter(done=report.done, skipped=report.skipped, lost=report.lost)
    assert all((state == "done") == (cause is None) for _, state, cause in rows)
    assert len(rows) + report.tallies["duplicates"] == len(offered)
    assert sum(p.count for p in report.problems) == report.skipped + report.lost
    assert all(a != b for a, b in pairwise(crawled.values()))
