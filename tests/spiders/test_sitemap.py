import gzip
import tracemalloc

import pytest

from crawler import Failure, Request, Response, SitemapSpider
from crawler.middleware.robots import FORBIDDEN
from crawler.spiders import sitemap_reader
from crawler.spiders.sitemap import MAX_DEPTH
from tests.site import reply, status

SITE = "http://a.test"


def urlset(*entries):
    body = "".join(
        f"<url>{e}</url>" if "loc>" in e else f"<url><loc>{e}</loc></url>" for e in entries
    )
    return f'<?xml version="1.0"?>\n<urlset xmlns="urn:x">{body}</urlset>'.encode()


def read(body, request=None, coding="", **settings):
    spider = SitemapSpider(sitemap_urls=[f"{SITE}/map"], **settings)
    request = request or next(spider.start_requests())
    response = Response(request.url, request=request)
    response.set_wire_body(body, coding)
    return request.callback(response)


def paths(body, **settings):
    return [request.url.removeprefix(SITE) for request in read(body, **settings)]


@pytest.mark.parametrize(
    "body",
    [
        urlset(f"\n {SITE}/é "),
        b"Warning: <b>PHP</b>\n" + urlset("/é"),
        gzip.compress(gzip.compress(urlset("/é"))),
        urlset("/é").decode().encode("utf-16"),
        urlset("/é").decode().replace("?>", ' encoding="ISO-8859-1"?>').encode("latin-1"),
        "<s:urlset><s:url><s:loc>/é</s:loc></s:url></s:urlset>".encode(),
        f"\ufeff{SITE}/é\r\n\r\n".encode(),
    ],
    ids=["xml", "junk", "gzip", "utf-16", "latin-1", "prefix", "text"],
)
def test_known_by_content(body):
    assert paths(body) == ["/%C3%A9"]


def test_an_empty_urlset_is_fine():
    assert paths(b"<urlset/>") == paths(urlset()) == []


def test_one_bad_entry_costs_no_other(caplog):
    bad = ["", "http://[", "mailto:a@a.test", "<loc>/open<lastmod>1</lastmod>"]
    body = urlset("/a?b&copy=1&amp;d", *bad, "<![CDATA[/e?&amp;]]>", "/z")
    assert paths(body.replace(b"</url>", b"", 1)) == ["/a?b&copy=1&d", "/e?&amp;", "/z"]
    assert "4 unusable URLs" in caplog.text


def test_pieces_may_end_anywhere(monkeypatch):
    monkeypatch.setattr(sitemap_reader, "_peek", lambda pieces: (b"", pieces))
    body = urlset("/a", "<!-- <url><loc>/no</loc></url> --><loc>/é</loc>", "/c")
    body = body.replace(b"<url>", b"<!-- <url><loc>/no</loc></url> --> <url >", 1)
    for cut in range(body.index(b"<!--"), len(body)):
        _, entries = sitemap_reader.read_sitemap([body[:cut], body[cut:]], 1000)
        assert [entry["loc"] for entry in entries] == ["/a", "/é", "/c"], body[:cut]


def test_robots_to_index_to_pages():
    [index] = read(b"User-agent: *\nSITEMAP: /index # all\n", sitemap_follow=["index", "shop"])
    listed = b"<sitemapindex><sitemap><loc>/shop</loc></sitemap><sitemap><loc>/blog</loc></sitemap>"
    [shop] = read(listed + b"</sitemapindex>", index)
    [page] = read(urlset("/a"), shop)
    assert (shop.url, page.url, page.callback.__name__) == (f"{SITE}/shop", f"{SITE}/a", "parse")


def test_rules_filter_and_alternates():
    extras = '<x:link rel="alternate" href="/p/de"/>'
    extras += "<image:image><image:loc>/p/i</image:loc></image:image>"
    body = urlset(
        f"{extras}<loc>/p/1</loc><priority>1</priority>",
        "/p/2",
        "<loc>/x</loc><priority>1</priority>",
    )
    assert paths(
        body,
        sitemap_rules=[("/p/", "parse")],
        sitemap_alternate_links=True,
        sitemap_filter=lambda entries: (entry for entry in entries if "priority" in entry),
    ) == ["/p/1", "/p/de"]


def test_lastmod():
    dates = ["2020-01-01", "2020-01-02T13:00+02:00", "2020-01-02", "2020-01-02T12:00:00Z", "?", ""]
    body = urlset(*(f"<loc>/{n}</loc><lastmod>{day}</lastmod>" for n, day in enumerate(dates)))
    assert paths(body, sitemap_since="2020-01-02T12:00") == ["/2", "/3", "/4", "/5"]


@pytest.mark.parametrize(
    "body, cause, kept",
    [
        (urlset("/a", "/bcd")[:-22], "sitemap cut short", 1),
        (gzip.compress(urlset("/a"))[:-12], "sitemap cut short", 0),
        (b"<html><p>http://a.test/ <urlset>", "not a sitemap", 0),
        (b"", "not a sitemap", 0),
        (b"User-agent: *", "no sitemap in robots.txt", 0),
        (urlset("http://["), "no usable URL in sitemap", 0),
        (b'<!DOCTYPE u [<!ENTITY a "b">]>' + urlset("/&a;"), "sitemap declares entities", 0),
        (gzip.compress(urlset("/a")[:-9] + b" " * 2**23), "sitemap too large", 1),
        (urlset("/a", "b" * 2**22), "sitemap entry too long", 1),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_named_failures_keep_what_came_before(body, cause, kept):
    requests = []
    with pytest.raises(Failure) as error:
        requests.extend(read(body, sitemap_max_size=5 * 2**20))
    assert (error.value.cause, len(requests)) == (cause, kept)


def test_endless_indexes():
    request = None
    index = b"<sitemapindex><sitemap><loc>x/</loc></sitemap></sitemapindex>"
    for _ in range(MAX_DEPTH):
        [request] = read(index, request)
    with pytest.raises(Failure, match="nested too deeply"):
        list(read(index, request))


def test_memory_stays_flat():
    entries = (f"<loc>/{n}</loc><note>{'x' * 10_000}</note>" for n in range(3000))
    body = gzip.compress(urlset(*entries), 1)
    tracemalloc.start()
    try:
        count = sum(isinstance(each, Request) for each in read(body, coding="gzip"))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert count == 3000 and peak < 12 * 2**20


@pytest.mark.parametrize("code", [404, 410])
def test_a_missing_sitemap_is_a_loss_and_a_missing_page_is_not(serve, crawl, code):
    index = "<sitemapindex><sitemap><loc>/a</loc></sitemap><sitemap><loc>/b</loc></sitemap>"
    pages = {"/index": index + "</sitemapindex>", "/a": reply(urlset("/1", "/gone")), "/1": ""}
    site = serve(pages | {"/robots.txt": "User-agent: *\nDisallow: /private", ...: status(code)})

    class Mapped(SitemapSpider):
        sitemap_urls = [site / "index", site / "other", site / "private"]

        def parse(self, response):
            yield {}

    crawled = crawl(spider=Mapped)
    assert crawled.causes() == {
        f"sitemap missing (HTTP {code})": 2,
        f"sitemap not fetched: {FORBIDDEN}": 1,
    }
    assert len(crawled.items) == 1
    assert crawled.causes("skipped") == {f"HTTP {code} (broken link)": 1}
