import gzip

import brotli
import httpx
import pytest

from crawler import UsageError
from crawler.http.compression import decompress
from tests.site import reply


class Reading(httpx.AsyncHTTPTransport):
    async def handle_async_request(self, request):
        response = await super().handle_async_request(request)
        await response.aread()
        return response


class Decoding(httpx.AsyncHTTPTransport):
    """As those built on another HTTP library: a decoded stream under the site's own headers."""

    async def handle_async_request(self, request):
        assert request.extensions["timeout"].keys() == {"connect", "read", "write", "pool"}
        response = await super().handle_async_request(request)
        raw = b"".join([chunk async for chunk in response.aiter_raw()])
        stream = httpx.ByteStream(decompress(raw, response.headers["content-encoding"], 10**6))
        return httpx.Response(200, headers=response.headers, stream=stream)


def mock():
    return httpx.MockTransport(lambda request: httpx.Response(200, html="<p>mock"))


def using(factory, **rule):
    return {"default": {"transport": factory, "robots": False} | rule}


@pytest.mark.parametrize(
    "factory", ["httpx.AsyncHTTPTransport", f"{__name__}.Reading", f"{__name__}.Decoding"]
)
def test_a_body_may_come_raw_read_or_decoded(serve, crawl, factory):
    texts = ["<p>ok", "\n<p>ok</p>" + str(list(range(5000))), "[]<p>ok", "{}<p>ok", "a<p>ok"]
    pages = {
        f"/{coding}{n}": reply(compress(text.encode()), content_encoding=coding)
        for coding, compress in [("gzip", gzip.compress), ("br", brotli.compress)]
        for n, text in enumerate(texts)
    }
    site = serve(pages)
    crawled = crawl(*(site.url + path for path in pages), domains=using(factory))
    assert crawled.values() == ["ok"] * len(pages)


def test_a_cut_stream_does_not_pass_for_a_decoded_one(serve, crawl):
    site = serve({"/": reply(gzip.compress(b"<p>ok")[:10], content_encoding="gzip")})
    crawled = crawl(site.url, domains=using("httpx.AsyncHTTPTransport", retries=0))
    assert crawled.causes() == {"body cut short": 1}


def test_it_serves_only_its_domain(serve, crawl):
    sites = [serve({"/": "<p>real"}, f"127.0.0.{n}") for n in (1, 2)]
    rules = {"127.0.0.2": {"transport": f"{__name__}.mock"}}
    assert crawl(*(site.url for site in sites), domains=rules).values() == ["mock", "real"]


def test_the_factory_is_given_the_proxy(servers, crawl):
    site = servers.nginx('location / { return 200 "<p>$remote_addr"; }', tls=False)
    rules = using("httpx.AsyncHTTPTransport", proxy=servers.proxy("http", "127.0.0.11"))
    assert crawl(site, domains=rules).values() == ["127.0.0.11"]


def test_a_wrong_name_is_wrong_usage(serve, crawl):
    with pytest.raises(UsageError, match="httpx has no Missing"):
        crawl(serve({}).url, domains=using("httpx.Missing"))


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        ("httpx.HTTPTransport", "not an httpx.AsyncBaseTransport"),
        (f"{__name__}.mock", "argument 'proxy'"),
    ],
)
def test_a_factory_that_cannot_be_used_stops_the_crawl(serve, crawl, caplog, factory, message):
    site = serve({"/": "<p>ok"})
    crawled = crawl(site.url, domains=using(factory, proxy=serve({}).url))
    assert (crawled.report.exit_code, site.log) == (3, [])
    assert message in caplog.text
