"""Requests that are the same, and those that only look so."""

import pytest

from crawler import CrawlSpider, LinkExtractor, Request, Rule, Spider
from crawler.frontier import duplicates
from crawler.settings import load_settings
from crawler.store.admission import OTHER_CALLBACK, OTHER_HEADERS
from tests.site import anchors, moved, reply, status, until


@pytest.fixture(params=[duplicates.RECENT_KEYS, 0], ids=["in memory", "in the store"])
def either_filter(request, monkeypatch):
    monkeypatch.setattr(duplicates, "RECENT_KEYS", request.param)


def asking(*options, path="/item"):
    """A spider whose start page asks for one URL in each of these ways."""

    class Asking(Spider):
        def parse(self, response):
            for each in options:
                yield response.follow(path, **{"callback": "one"} | each)

        def one(self, response):
            yield {"p": f"one {response.text}"}

        def two(self, response):
            yield {"p": f"two {response.text}"}

    return Asking


def test_rules_apply_to_the_start_page(serve, crawl, either_filter):
    class Ruled(CrawlSpider):
        rules = [Rule(callback="page", follow=True)]

        def page(self, response):
            yield {"p": response.url}

    site = serve({...: anchors("/", "/a")})
    crawled = crawl(site.url, spider=Ruled)
    assert crawled.values() == [site / "", site / "a"] and not crawled.report.skipped


def test_each_rule_is_a_callback_of_its_own(serve, crawl, either_filter):
    class Ruled(CrawlSpider):
        rules = [Rule(LinkExtractor("/p/"), "page"), Rule()]

        def page(self, response):
            yield {"p": response.url}

    site = serve({"/": anchors("/c"), "/c": moved("/p/1"), "/p/1": anchors("/d", "/p/1"), "/d": ""})
    assert crawl(site.url, spider=Ruled).values() == [site / "p/1"]


def test_a_redirects_target_blocks_only_its_own_callback(serve, crawl, either_filter):
    class Both(asking({}, path="/old")):
        def one(self, response):
            yield {"p": "one"}
            yield from (response.follow("/new", each) for each in (self.one, self.two, self.two))

    site = serve({"/old": moved("/new"), ...: "page"})
    assert crawl(site.url, spider=Both).values() == ["one", "two page"]


@pytest.mark.parametrize("path", ["/item", "/Item"])
@pytest.mark.parametrize(
    ("option", "header"),
    [
        (lambda value: {"headers": {"Accept-Language": f"a={value}"}}, "accept-language"),
        (lambda value: {"headers": {"range": f"a={value}"}}, "range"),
        (lambda value: {"headers": {"Cookie": f"a={value}"}}, "cookie"),
        (lambda value: {"cookies": {"a": value}}, "cookie"),
    ],
)
def test_what_asks_for_another_version_is_no_duplicate(serve, crawl, option, header, path):
    site = serve({"/": "", "/Item": moved("/item"), "/item": lambda visit: visit.headers[header]})
    spider = asking(*map(option, "122"), path=path)
    assert crawl(site.url, spider=spider, cache=True).values() == ["one a=1", "one a=2"]
    site.close()
    assert crawl(site.url, spider=spider, cache=True).values() == ["one a=1"] * 2 + ["one a=2"] * 2


@pytest.mark.parametrize(
    ("other", "causes"),
    [
        ({"callback": "two"}, {OTHER_CALLBACK: 1}),
        ({"headers": {"X-Store": "2"}}, {OTHER_HEADERS: 1}),
        ({"headers": {"Referer": "http://a.test/"}, "cb_kwargs": {"n": 1}}, {}),
    ],
)
def test_other_duplicates_that_differ_are_named(serve, crawl, either_filter, other, causes):
    crawled = crawl(serve({...: "page"}).url, spider=asking({}, other, other))
    assert (crawled.values(), crawled.causes("skipped")) == (["one page"], causes)
    assert crawled.report.tallies["duplicates"] == 2 - len(causes)


def test_each_row_of_a_list_reaches_the_callback(serve, project, cli):
    site = serve({"/old": moved("/p", 301), ...: anchors("/linked")})
    project.spider(
        body="""
        def parse(self, response):
            yield {"p": response.meta["row"]["sku"] + response.url.partition("#")[0][-1]}
            yield from response.follow_all(css="a", meta={"row": {"sku": ""}})
        """
    )
    rows = [("A", "p#blue"), ("B", "p#red"), ("B", "p"), ("C", "old")]
    project.write("list.csv", "sku,url\n" + "".join(f"{sku},{site / to}\n" for sku, to in rows))
    assert cli("crawl", "shop", "--urls", "list.csv", "-o", "items.jsonl").code == 0
    assert project.values() == ["Ap", "Bp", "Cp", "d"]


@pytest.mark.parametrize(
    ("by_request", "by_rule", "keys"), [(None, False, 1), (True, False, 2), (None, True, 2)]
)
def test_a_fragment_counts_where_the_page_is_rendered(tmp_path, by_request, by_rule, keys):
    known = duplicates.DuplicateFilter(load_settings(tmp_path, {"render": by_rule}))
    requests = [Request(f"http://a.test/#/{n}", render=by_request) for n in "122"]
    assert len({known.identify(request, 1) for request in requests}) == keys


def test_an_errback_may_hand_a_start_url_to_another_callback(serve, crawl):
    class Fallback(asking()):
        def start(self):
            yield Request(site.url, errback=self.again)

        def again(self, failure):
            yield Request(site.url, self.two)

    site = serve({"/": [status(400), "page"]})
    crawled = crawl(spider=Fallback)
    assert crawled.report.ok and crawled.values() == ["two page"]


def test_the_cache_keeps_no_304(serve, crawl):
    site = serve({"/": [status(304), "<p>ok"]})
    assert crawl(site.url, cache=True).report.lost == 1
    assert crawl(site.url, cache=True).values() == ["ok"]


@pytest.mark.parametrize("redirected", ["", "/b", "/short"])
def test_max_depth_counts_the_shortest_way(serve, crawl, project, either_filter, redirected):
    def short_way(visit):
        until(lambda: "/y" in project.values())
        return reply("<p>/short</p>" + anchors("/old" if redirected == "/short" else "/x"))

    links = {"/": "/short /a", "/a": "/b", "/b": "/x", "/x": "/y", "/y": "/z", "/z": "/far"}
    if redirected == "/b":
        links["/b"] = "/old"
    pages = {path: f"<p>{path}</p>" + anchors(*to.split()) for path, to in links.items()}
    site = serve(pages | {"/short": short_way, "/old": moved("/x", 301)})
    crawled = crawl(site.url, max_depth=4)
    assert crawled.values() == sorted([*links, "/short"]) and len(site.visits("/y")) == 1
    assert crawled.causes("skipped")["deeper than max_depth"] == 1


@pytest.mark.parametrize("how", ["yield from", "return", "changed"])
def test_known_links_are_counted_unless_the_callback_makes_them_new(serve, crawl, how):
    class Menus(Spider):
        def parse(self, response):
            links = response.follow_all(css="a", callback=self.page)
            return {"yield from": lambda: (yield from links), "return": lambda: links}.get(
                how, lambda: (each.replace(session=response.url[-1]) for each in links)
            )()

        def page(self, response):
            return self.parse(response) if response.url.endswith("/a") else None

    site = serve({...: anchors("/a", "/b", "/c#top")})
    tallies = crawl(site.url, spider=Menus, min_items=0).report.tallies
    assert (len(site.visits()), tallies["duplicates"]) == (7 if how == "changed" else 4, 3)
