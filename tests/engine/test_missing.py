"""404s and catch-alls: pages that are gone, and sites that only say so for a while."""

import time

import pytest

from crawler import Request, SitemapSpider, Spider
from crawler.engine import retry
from tests.conftest import Follower
from tests.engine.shop import Shop, index, paths, product, short, spell
from tests.site import after, anchors, moved, status, until

ONE_AT_A_TIME = {"default": {"concurrency": 1}}


@pytest.mark.parametrize("code", [301, 302])
@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("/", "redirected to the home page"),
        ("/errors/404.html", 'redirected to a "not found" page'),
        ("/oops", 'redirected to a "not found" page'),
        ("/lamps", "redirected to a page of another callback"),
    ],
)
def test_a_catch_all_is_skipped_by_name(serve, crawl, target, cause, code):
    gone = {f"/p/{n}": moved(target, code) for n in (9, 10, 11)}
    pages = {"/": "<p>home", "/lamps": index(12), "/oops": "<title>Page not found</title><p>x"}
    site = serve({...: product} | pages | gone)
    crawled = crawl(site / "lamps", spider=Shop)
    assert crawled.report.ok and crawled.values() == paths(9)
    assert short(crawled.causes("skipped")) == {cause: 3}
    assert 1 <= len(site.visits("/p/9")) - (code == 302) <= 2  # a run is asked about once more


def test_a_temporary_catch_all_gets_one_more_try(serve, crawl):
    site = serve({"/": index(3), "/p/1": [moved("/"), product], ...: product})
    assert crawl(site.url, spider=Shop).values() == paths(3)


def test_where_the_start_url_leads_is_the_home_page_too(serve, crawl):
    site = serve({"/": moved("/en/"), "/en/": index(4), "/p/3": moved("/en/", 301), ...: product})
    assert crawl(site.url, spider=Shop).values() == paths(3)


def test_a_sitemap_that_is_sent_to_the_home_page_is_a_loss(serve, crawl):
    site = serve({"/": "<p>home", "/a.xml": moved("/", 301), "/b.xml": "<urlset></urlset>"})

    class Mapped(SitemapSpider):
        sitemap_urls = [site / "a.xml", site / "b.xml"]

    assert crawl(spider=Mapped).report.lost == 1


@pytest.mark.parametrize("target", ["/item.php?id={}", "/lamp-{}"])
def test_redirects_to_pages_of_their_own_are_no_block(serve, crawl, target):
    def page(visit):
        is_link = visit.path.startswith("/p/")
        return moved(target.format(400 + int(visit.path[3:]))) if is_link else product(visit)

    site = serve({"/": index(60), ...: page})
    crawled = crawl(site.url, spider=Shop)
    assert crawled.report.ok and (len(set(crawled.values())), len(site.visits())) == (60, 121)


def test_any_other_target_goes_to_its_callback_once(serve, crawl):
    class Counting(Spider):
        def parse(self, response):
            for n in range(8):
                yield response.follow(f"/p/{n}", self.product, cb_kwargs={"n": n})

        def product(self, response, n):
            yield {"p": response.css("p::text").get()}

    pages = {f"/p/{n}": moved(f"/new?session={n}" if n % 2 else "/new", 301) for n in range(8)}
    crawled = crawl(serve({...: "<p>new"} | pages).url, spider=Counting)
    assert crawled.report.ok and crawled.values() == ["new"]


def test_a_page_that_is_linked_is_no_gate_however_many_lead_to_it(serve, crawl):
    def late(visit):
        until(lambda: site.visits("/new"))
        time.sleep(0.1)  # for that page's claim to be committed
        return anchors("/new", "/b", "/c", "/d")

    pages = {"/": anchors("/a", "/late"), "/late": late, "/new": "<p>new", ...: moved("/new")}
    crawled = crawl((site := serve(pages)).url)
    assert crawled.report.ok and crawled.values() == ["new"]


def test_a_gate_that_links_to_itself_is_still_one(serve, crawl):
    gated = {f"/p/{n}": [moved("/x"), product] for n in (0, 7, 8)}
    site = serve({"/": index(9), "/x": anchors("/x"), ...: product} | gated)
    assert crawl(site.url, domains=ONE_AT_A_TIME).values() == paths(9)


@pytest.mark.parametrize("code", [404, 410, 301, 302])
def test_a_spell_is_waited_out_though_the_home_page_works(serve, crawl, code):
    site = serve({"/": index(100)})
    site.pages[...] = spell(site, "/p/30", status(code, location="/"), seconds=0.7)
    crawled = crawl(site.url, spider=Shop)
    assert crawled.values() == paths(100) and len(site.visits()) < 200


def test_a_spell_that_is_over_before_the_probe(serve, crawl):
    site = serve({"/": index(30)})
    site.pages[...] = spell(site, "/p/10", status(404), requests=5)
    assert crawl(site.url, spider=Shop, domains=ONE_AT_A_TIME).values() == paths(30)


@pytest.mark.parametrize("target", ["/p/{}", "/"])
def test_pages_that_only_refresh_are_skipped_for_good(serve, crawl, target):
    stubs = {
        f"/p/{12 + n}": f"<meta http-equiv=refresh content='0; url={target.format(n)}'>"
        for n in range(12)
    }
    site = serve({"/": index(24), ...: product} | stubs)
    crawled = crawl(site.url, spider=Shop, max_time=20)
    assert crawled.report.ok and crawled.values() == paths(12) and len(site.visits()) < 150


def test_a_page_that_was_taken_for_a_gate_and_then_linked(serve, crawl):
    def late(visit):
        until(lambda: len(site.visits("/new")) > 3)
        return anchors("/new")

    pages = {"/": anchors("/a", "/b", "/c", "/late"), "/late": late, "/new": "<p>new"}
    site = serve(pages | {...: moved("/new")})
    crawled = crawl(site.url, max_time=20, retries=9)
    assert crawled.report.ok and crawled.values() == ["new"]


@pytest.mark.parametrize("first", ["/p/0", "/p/30", "/p/50"])
@pytest.mark.parametrize("answer", [status(404), moved("/", 301)], ids=["404", "home"])
def test_a_spell_on_a_site_whose_every_page_is_redirected(serve, crawl, first, answer):
    def page(visit):
        if visit.path.startswith("/item"):
            return f"<p>/p/{visit.path.partition('=')[2]}"
        wrong = in_spell(visit)
        return wrong if wrong is answer else moved(f"/item?id={visit.path[3:]}")

    site = serve({"/": index(60), ...: page})
    in_spell = spell(site, first, answer, *[0, 20] if first == "/p/0" else [0.3])
    assert crawl(site.url, spider=Shop).values() == paths(60)


def test_a_sample_is_retried_like_any_request(serve, crawl):
    site = serve(
        {f"/p/{n}": [status(404), status(503), product] for n in range(8)} | {...: product}
    )
    urls = [site / f"p/{n}" for n in range(20)]
    assert crawl(*urls, domains=ONE_AT_A_TIME).values() == paths(20)


def test_one_bad_server_among_several(serve, crawl):
    bad = {f"/p/{n}": [status(404), product] for n in range(0, 60, 4)}
    assert crawl(serve({"/": index(60), ...: product} | bad).url, spider=Shop).values() == paths(60)


def test_what_an_errback_makes_of_a_spell_is_taken_back(serve, crawl):
    class Noting(Shop):
        def parse(self, response):
            yield from response.follow_all(css="a", callback=self.product, errback=self.gone)

        def gone(self, failure):
            yield {"p": "gone"}

    site = serve({"/": index(30), "/p/29": status(404)})
    site.pages |= {f"/p/{n}": [status(404), after(0.3, f"<p>/p/{n}")] for n in range(10, 15)}
    site.pages[...] = product
    expected = sorted({*paths(30), "gone"} - {"/p/29"})
    assert crawl(site.url, spider=Noting, domains=ONE_AT_A_TIME).values() == expected


def test_a_spell_before_the_first_page(serve, crawl):
    site = serve({})
    site.pages[...] = spell(site, "/p/0", status(404), requests=20)
    assert crawl(*(site / f"p/{n}" for n in range(40)), robots=False).values() == paths(40)


def test_a_spell_that_takes_every_page_of_a_callback(serve, crawl, monkeypatch):
    monkeypatch.setattr(retry, "LATE_SAMPLE", 7)
    site = serve({"/": index(20)})
    site.pages[...] = spell(site, "/p/0", status(404), seconds=0.5)
    assert crawl(site.url, spider=Shop, domains=ONE_AT_A_TIME).values() == paths(20)


def test_a_spell_before_the_first_page_and_across_a_stop(serve, crawl):
    site = serve({...: status(404), "/p/9": after(9)})
    urls = [site / f"p/{n}" for n in range(10)]
    stopped = crawl(*urls, job="x", max_time=0.3, timeout=1, domains=ONE_AT_A_TIME)
    site.pages = {...: product}
    assert stopped.report.skipped >= 8 and crawl(*urls, job="x").values() == paths(10)


def test_a_spell_does_not_cut_a_chain_of_pages_short(serve, crawl):
    def page(visit):
        number = int(visit.path[1:])
        if len(site.visits()) in (8, 9):
            return status(404)
        return f"<p>{number}</p>" + (anchors(number + 1) if number < 9 else "")

    site = serve({...: page})
    assert len(crawl(site / 0).items) == 10


def test_a_spell_beyond_patience_is_a_loss_and_no_skip(serve, crawl):
    site = serve({"/": index(60)})
    site.pages[...] = spell(site, "/p/20", status(404), seconds=99)
    crawled = crawl(site.url, spider=Shop, patience=0.5)
    assert not crawled.report.skipped and crawled.report.lost + len(crawled.items) == 60
    assert "down for longer than `patience`: HTTP 404" in crawled.causes()


def test_pages_that_are_gone_cost_few_more_requests(serve, crawl):
    gone = {f"/p/{n}": status(404) for n in range(300) if n % 30}
    site = serve({"/": index(300), ...: product} | gone)
    crawled = crawl(site.url, spider=Shop, domains=ONE_AT_A_TIME)
    assert crawled.report.ok and (len(crawled.items), crawled.report.skipped) == (10, 290)
    assert len(site.visits()) < 301 + 40


def test_a_post_that_meets_a_spell_is_lost_and_not_sent_again(serve, crawl):
    site = serve({"/": ["<p>ok", status(404), "<p>ok"], ...: status(404)})

    class Poster(Follower):
        def parse(self, response):
            return [Request(site / n, method="POST") for n in range(5)]

    assert (
        crawl(site.url, spider=Poster).report.lost == len(site.paths) - len(site.visits("/")) == 5
    )
