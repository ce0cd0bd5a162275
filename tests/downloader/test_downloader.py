"""What real sites send, on both built-in transports."""

import gzip
import time

import pytest

from crawler import Request
from tests.conftest import Follower
from tests.site import Hangup, Reset, Stray, anchors, reply

pytestmark = pytest.mark.parametrize("transport", ["aiohttp", "httpx"])

OK = b"<p>ok"
OPENING = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n"


@pytest.mark.parametrize(
    "raw",
    [
        reply(OK).replace(b"\r\n", b"\n"),
        reply(OK, content_security_policy="a" * 20_000),
        reply(OK, 200, *(f"Link: </{n}>" for n in range(200))),
        reply(OK, x_name="caf\xe9"),
        reply(OK).replace(b"200 -", b"200 Gef\xfcnden"),
        b"HTTP/1.1 103 Early Hints\r\n\r\n" + reply(OK),
        Hangup(b"HTTP/1.0 200 OK\r\n\r\n" + OK),
        reply(gzip.compress(OK[:3]) + gzip.compress(OK[3:]), content_encoding="gzip"),
    ],
    ids=["LF", "long", "many", "latin-1", "reason", "hints", "1.0", "gzip members"],
)
def test_untidy_http(serve, crawl, transport, raw):
    assert crawl(serve({"/": raw}).url, transport=transport).values() == ["ok"]


@pytest.mark.parametrize(
    "cut",
    [
        reply(gzip.compress(b"<p>cut" + bytes(range(256)) * 9)[:200], content_encoding="gzip"),
        Hangup(OPENING + b"Content-Length: 99\r\n\r\n<p>cut"),
        Hangup(OPENING + b"Transfer-Encoding: chunked\r\n\r\n6\r\n<p>cut\r\n"),
    ],
    ids=["gzip", "length", "chunked"],
)
def test_a_cut_body_is_fetched_again(serve, crawl, transport, cut):
    assert crawl(serve({"/": [cut, "<p>ok"]}).url, transport=transport).values() == ["ok"]


def test_links_are_sent_as_a_browser_sends_them(serve, crawl, transport):
    paths = {
        "/i.php?/t/1/&z&a=[1]|^": "/i.php?/t/1/&z&a=[1]|^",
        "/a%252Fb%23c": "/a%252Fb%23c",
        " /spa\nced\t": "/spaced",
        "\\back\\slash": "/back/slash",
        "two//slashes": "/two//slashes",
        "/商品 1?q=é": "/%E5%95%86%E5%93%81%201?q=%C3%A9",
    }
    site = serve({"/": anchors(*paths), ...: "<p>"})
    crawl(site / "#top", transport=transport)
    assert site.paths == sorted(["/", *paths.values()])
    assert [visit.headers.get("referer") for visit in site.visits()] == [None] + [site / ""] * 6


def test_one_deadline_covers_a_dripping_response(serve, crawl, transport):
    def drip(visit):
        yield OPENING + b"\r\n"
        for _ in range(100):
            time.sleep(0.05)
            yield b"x"

    crawled = crawl(serve({"/": drip}).url, transport=transport, timeout=0.5, retries=0)
    assert crawled.causes() == {"timed out": 1}


def test_max_size_counts_decompressed_bytes_and_stops_early(serve, crawl, transport):
    def endless(visit):
        yield OPENING + b"\r\n"
        while True:
            yield b"x" * 65536

    bomb = reply(gzip.compress(b"x" * 5_000_000), content_encoding="gzip")
    site = serve({"/bomb": bomb, "/endless": endless})
    crawled = crawl(site / "bomb", site / "endless", transport=transport, max_size="1MB")
    assert crawled.causes() == {"larger than max_size": 2} and len(site.visits()) == 2


def test_a_declared_size_over_the_limit_is_refused_unread(serve, crawl, transport):
    site = serve({...: OPENING + b"Content-Length: 50000000000\r\n\r\n"})
    requests = Request(site / "page"), Request(site / "file", save_to="a")
    crawled = crawl(
        spider=sending(*requests, Request(site.url, method="HEAD")), transport=transport
    )
    assert crawled.causes() == {"larger than max_size": 1, "larger than max_file_size": 1}


def test_a_transfer_coding_never_reaches_the_callback(serve, crawl, transport):
    data = gzip.compress(OK)
    chunks = b"%x\r\n%s\r\n0\r\n\r\n" % (len(data), data)
    site = serve({"/": OPENING + b"Transfer-Encoding: gzip, chunked\r\n\r\n" + chunks})
    crawled = crawl(site.url, transport=transport, retries=0)
    assert (crawled.values(), crawled.report.lost) == (
        (["ok"], 0) if transport == "aiohttp" else ([], 1)
    )


def test_a_body_without_a_length_that_ends_in_a_reset_is_cut(serve, crawl, transport):
    site = serve({"/": [Reset(OPENING + b"\r\n<p>cut"), "<p>ok"]})
    assert crawl(site.url, transport=transport).values() == ["ok"]


def test_one_that_ends_without_a_tls_goodbye_is_whole(serve, crawl, transport, certificates):
    site = serve({"/": Hangup(OPENING + b"\r\n" + OK)}, tls=certificates.context())
    crawled = crawl(site.url, transport=transport, verify=certificates.ca, retries=0)
    assert crawled.values() == ["ok"]


def test_a_stray_response_is_not_taken_for_the_next_page(serve, crawl, transport):
    site = serve({"/a": Stray(reply("<p>a")), "/b": "<p>b"})
    crawled = crawl(site / "a", site / "b", transport=transport, delay=0.5, robots=False)
    assert crawled.values() == ["a", "b"]


def test_a_page_that_upsets_a_parser_costs_no_other(serve, crawl, transport):
    site = serve({"/": anchors("odd", "fine"), "/odd": reply(b"<meta"), "/fine": "<p>ok"})
    crawled = crawl(site.url, transport=transport)
    assert crawled.values() == ["ok"] and crawled.report.done + crawled.report.lost == 3


def sending(*requests):
    return type("Sender", (Follower,), {"start": lambda self: requests})


@pytest.mark.parametrize(
    "options",
    [
        {"headers": {"X-Note": "a\r\nX-Other: b"}},
        {"headers": {"X-Note": "a\nX-Other: b"}},
        {"headers": {"X-Note": "a\0"}},
        {"headers": {"X-Other: b\r\nX-Note": "a"}},
        {"method": "GET /other"},
    ],
)
def test_text_cannot_break_out_of_its_place_in_a_request(serve, crawl, transport, options):
    site = serve({...: "<p>ok"})
    requests = Request(site / "bad", **options), Request(site / "good")
    crawled = crawl(spider=sending(*requests), transport=transport)
    assert site.paths == ["/good"]
    assert crawled.causes() == {"the request cannot be sent": 1}


def test_a_request_arrives_byte_for_byte(serve, crawl, transport):
    site, body = serve({...: "<p>ok"}), bytes(range(256)) * 4000
    request = Request(site.url, method="PUT", body=body, headers={"X-Name": b"caf\xe9\tau lait"})
    assert crawl(spider=sending(request), transport=transport).values() == ["ok"]
    [visit] = site.visits()
    assert (visit.method, visit.body, visit.headers["x-name"]) == ("PUT", body, "café\tau lait")
    assert "content-type" not in visit.headers


def test_responses_without_a_body_leave_the_connection_usable(serve, crawl, transport):
    site = serve({"/head": reply("", content_length=99), "/none": reply("", 204), ...: "<p>ok"})
    requests = Request(site / "head", method="HEAD"), Request(site / "none"), Request(site / "page")
    crawled = crawl(spider=sending(*requests), transport=transport, concurrency=1)
    assert crawled.values() == ["ok"] and crawled.report.done == 3
    assert len({visit.connection for visit in site.visits()}) == 1
