"""Failures, refusals, outages and blocks, against a real server."""

import time
from email.utils import formatdate

import pytest

from crawler import Blocked, Request, Retry, Spider
from crawler.limits import backoff, breaker
from tests.conftest import Follower
from tests.site import Hangup, after, anchors, moved, status

HOME = anchors(*range(40))


def test_retries_wait(serve, crawl, monkeypatch):
    monkeypatch.setattr(backoff, "FIRST_WAIT", 0.2)
    site = serve({"/": [status(503), Hangup(), "<p>ok"]})
    assert crawl(site.url).values() == ["ok"]
    first, second, third = (visit.time for visit in site.visits())
    assert second - first > 0.14 and third - second > 0.29


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_pauses_that_domain_and_no_other(serve, crawl, as_date):
    def refusal(visit):
        return status(
            429, retry_after=formatdate(time.time() + 2.5, usegmt=True) if as_date else "1.5"
        )

    site = serve({"/a": [refusal, "<p>a"], "/b": after(0.4, anchors("c")), "/c": "<p>c"})
    other = serve({"/": after(0.4, anchors("d")), "/d": "<p>d"}, "127.0.0.2")
    assert crawl(site / "a", site / "b", other.url).values() == ["a", "c", "d"]
    refused = site.visits("/a")[0].time
    assert min(site.visits("/a")[1].time, site.visits("/c")[0].time) - refused > 1.45
    assert other.visits("/d")[0].time < site.visits("/c")[0].time


@pytest.mark.parametrize("junk", ["soon", "-1", "nan"])
def test_junk_retry_after_means_backoff(serve, crawl, junk):
    assert crawl(serve({"/": [status(429, retry_after=junk), "<p>ok"]}).url).values() == ["ok"]


def test_a_wait_beyond_patience_is_a_named_loss(serve, crawl):
    site = serve({...: status(429, retry_after=86400)})
    crawled = crawl(*(site / n for n in range(50)), domains={"default": {"concurrency": 1}})
    assert crawled.report.lost == 50 and len(site.visits()) == 1
    assert crawled.causes()["the site asks for a wait longer than `patience`"] >= 49


def test_a_quota_pauses_before_any_refusal(serve, crawl):
    spent = status(200, x_ratelimit_remaining=0, x_ratelimit_reset=1)
    site = serve({...: spent})
    crawl(site / 1, site / 2, domains={"default": {"concurrency": 1}})
    assert site.visits()[1].time - site.visits()[0].time > 0.95


def test_retry_after_outranks_a_quota(serve, crawl):
    refusal = status(429, retry_after=0, x_ratelimit_remaining=0, x_ratelimit_reset=3600)
    assert crawl(serve({"/": [refusal, "<p>ok"]}).url).values() == ["ok"]


def test_429s_cost_no_retries_while_the_domain_makes_progress(serve, crawl):
    def chain(visit):
        return after(0.01, anchors(int(visit.path[1:]) + 1 if visit.path != "/120" else 0))(visit)

    site = serve({"/0": anchors("picky", 1), "/picky": [status(429)] * 3 + ["<p>ok"], ...: chain})
    crawled = crawl(site / 0, retries=0)
    assert crawled.report.ok and crawled.values() == ["ok"]


def test_a_url_that_is_always_refused_ends(serve, crawl):
    site = serve({"/": anchors("never"), "/never": status(429)})
    assert crawl(site.url).causes() == {"HTTP 429": 1}


@pytest.mark.parametrize(
    ("trouble", "named"),
    [
        (status(500), "an outage"),
        (status(503), "an outage"),
        (Hangup(), "an outage"),
        (status(403), "a likely block"),
        (moved("/login"), "a likely block"),
        (status(404), "an outage"),
    ],
    ids=["500", "503", "hangup", "403", "login", "404"],
)
def test_trouble_is_waited_out_gently(serve, crawl, trouble, named):
    began = []

    def for_a_while(visit):
        began.append(visit.time)
        return trouble if visit.time - began[0] < 1.2 else f"<p>{visit.path}"

    site = serve({"/": [HOME, for_a_while], "/login": "sign in", ...: for_a_while})
    crawled = crawl(site.url, retries=1)
    assert crawled.report.ok and len(crawled.values()) == 40
    assert crawled.report.tallies[f"met {named}"] == 1 and len(site.visits()) < 40 + (
        55 if b"/login" in trouble else 35
    )


@pytest.mark.parametrize("code", [403, 500, 503])
def test_broken_pages_are_no_outage(serve, crawl, code):
    broken = {f"/{n}": status(code) for n in range(20)}
    crawled = crawl(serve({"/": HOME, ...: "<p>ok"} | broken).url, retries=1)
    assert (len(crawled.values()), crawled.causes()) == (20, {f"HTTP {code}": 20})
    assert not any(name.startswith("met") for name in crawled.report.tallies)


def test_an_outage_of_a_single_chain_of_pages_loses_nothing(serve, crawl):
    site = serve(
        {"/": [anchors("2"), status(500), anchors("2")], "/2": [status(500)] * 3 + ["<p>ok"]}
    )
    assert crawl(site.url, retries=1).values() == ["ok"]


def test_an_outage_beyond_patience_is_a_named_loss(serve, crawl):
    site = serve({"/": [HOME, status(500)], ...: status(500)})
    crawled = crawl(site.url, patience=1)
    assert crawled.report.lost == 40 and len(site.visits()) < 35
    assert "down for longer than `patience`: HTTP 500" in crawled.causes()


@pytest.mark.parametrize("robots", [True, False])
def test_a_host_that_never_answers_is_given_up_with_the_cause(serve, crawl, monkeypatch, robots):
    monkeypatch.setattr(breaker, "FIRST_CONTACT", 0.4)
    site = serve({})
    site.close()
    crawled = crawl(*(site / n for n in range(100)), robots=robots)
    assert crawled.report.lost == 100
    assert all(cause.startswith("connection refused") for cause in crawled.causes())


@pytest.mark.parametrize(
    ("first", "idempotent", "sent"),
    [
        (status(500), False, 1),
        (Hangup(), False, 1),
        (status(429), False, 2),
        (status(503, retry_after=0), False, 1),
        (status(500), True, 2),
    ],
)
def test_a_post_is_sent_again_only_if_that_is_safe(serve, crawl, first, idempotent, sent):
    site = serve({"/": [first, "<p>ok"]})

    class Poster(Follower):
        def start(self):
            yield Request(site.url, method="POST", body="buy=1")

    crawled = crawl(spider=Poster, idempotent=idempotent)
    assert [visit.body for visit in site.visits()] == [b"buy=1"] * sent
    assert [("`idempotent`" in cause) for cause in crawled.causes()] == [True] * (2 - sent)


@pytest.mark.parametrize("verdict", [Blocked, Retry])
def test_a_spider_can_reject_a_200(serve, crawl, verdict):
    class Wary(Spider):
        def parse(self, response):
            yield {"p": response.text}
            if response.text == "captcha":
                raise verdict("a captcha")

    site = serve({"/": ["captcha", "ok"], "/always": "captcha"})
    crawled = crawl(site.url, site / "always", spider=Wary, retries=1, cache=True)
    assert (crawled.values(), crawled.report.lost) == (["ok"], 1)
    site.pages["/always"] = "now"
    assert crawl(site.url, site / "always", spider=Wary, cache=True).values() == ["now", "ok", "ok"]
    assert len(site.visits("/")) == 2


@pytest.mark.parametrize("verdict", [Blocked, Retry])
def test_a_captcha_behind_a_redirect_is_left_by_the_first_url(serve, crawl, verdict):
    class Wary(Spider):
        def parse(self, response):
            if "captcha" in response.url:
                raise verdict
            yield {"p": response.text}

    assert crawl(
        serve({"/": [moved("/captcha"), "ok"], "/captcha": "?"}).url, spider=Wary
    ).values() == ["ok"]


def test_an_outage_is_noticed_where_every_page_comes_by_redirect(serve, crawl):
    home = [anchors("/2"), status(502), anchors("/2")]
    site = serve({"/1": moved("/1/"), "/1/": home, "/2": [status(502)] * 3 + ["<p>ok"]})
    assert crawl(site / 1, retries=1).values() == ["ok"]


def test_an_outage_is_noticed_where_every_request_is_a_post(serve, crawl):
    robots = [status(404), status(502), status(404)]
    site = serve({"/robots.txt": robots, "/": ["more", *[status(502)] * 3, "ok"]})

    class Paging(Spider):
        def start(self):
            yield Request(site.url, method="POST", body="1")

        def parse(self, response):
            yield {"p": response.text}
            yield response.request.replace(body="2")

    assert crawl(spider=Paging, retries=1, idempotent=True).values() == ["more", "ok"]


def test_a_stored_wait_beyond_patience_is_a_loss_again_and_no_hang(serve, crawl):
    site = serve({"/": status(429, retry_after=86400)})
    assert [crawl(site.url, job="x").report.lost for _ in range(2)] == [1, 1]
    assert len(site.visits()) == 1


def test_pages_sent_to_one_captcha_are_no_duplicates(serve, crawl):
    class Wary(Spider):
        def parse(self, response):
            if "captcha" in response.url:
                raise Blocked
            yield {"p": response.url}
            yield from response.follow_all(css="a")

    unlucky = {f"/{n}": [moved("/captcha"), "ok"] for n in range(0, 40, 8)}
    assert len(crawl(serve({"/": HOME, ...: "ok"} | unlucky).url, spider=Wary).items) == 41


def test_running_a_named_job_again_repeats_no_post(serve, crawl):
    site = serve({...: status(500)})

    class Poster(Follower):
        def start(self):
            yield Request(site / "order", method="POST")
            yield Request(site / "search", method="POST", idempotent=True)

    assert [crawl(spider=Poster, job="x", retries=0).report.lost for _ in range(2)] == [2, 2]
    assert site.paths == ["/order", "/search", "/search"]
