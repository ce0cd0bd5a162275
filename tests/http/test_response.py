import gzip

import pytest

from crawler import Failure, Request, Response

URL = "http://a.test/d/"


def page(body, content_type="text/html", request=None, **options):
    response = Response(URL, headers={"Content-Type": content_type}, request=request)
    response.set_wire_body(body, **options)
    return response


@pytest.mark.parametrize(
    "charset, body, text",
    [
        ("; charset=gb2312", b"<p>\xe9\x46", "镕"),
        ("; charset=iso-8859-1", b"<p>\x80", "€"),
        ("; charset=windows-1251", "\ufeff<p>é".encode(), "é"),
        ("; charset=utf-8", b"<p>a\xff", "a\ufffd"),
        ("", b"<meta charset=koi8-r><p>\xc4\xc1", "да"),
    ],
)
def test_text_and_tree_agree_on_the_charset(charset, body, text):
    response = page(body, f"text/html{charset}")
    assert response.css("body").text() == text and response.text.endswith(text)


def test_the_body_is_decompressed_on_use():
    packed = gzip.compress(b'{"a": 1}')
    assert page(packed, coding="gzip").json() == {"a": 1}
    assert b"".join(page(packed, coding="gzip").iter_body()) == b'{"a": 1}'
    with pytest.raises(Failure, match="max_size"):
        page(packed, coding="gzip", max_size=3).json()


def test_xml_is_known_by_its_content_type():
    feed = page(b"<rss><link>x</link></rss>", "application/rss+xml")
    assert feed.xpath("/rss/link/text()").get() == "x"


def test_links():
    hrefs = ["a#1", "a#2", "mailto:a@a.test", "http://[", " /b\n"]
    html = "<base href=/new/>" + "".join(f"<a href='{href}'>x</a>" for href in hrefs)
    assert page(html.encode()).links() == ["http://a.test/new/a", "http://a.test/b"]


def test_follow_takes_text_and_selectors_and_keeps_the_session():
    response = page(b"<a href=x>", request=Request(URL, session="s", proxy="http://p.test"))
    for link in ["x", response.css("a"), response.css("a")[0], response.css("a::attr(href)")[0]]:
        request = response.follow(link)
        assert (request.url, request.session, request.proxy) == (URL + "x", "s", "http://p.test")
    with pytest.raises(ValueError, match="no link"):
        response.follow(response.css("b"))


def test_follow_all_gives_each_request_its_own_meta():
    response = page(b"<a href=x></a><a></a><a href=y></a>")
    first, second = response.follow_all(css="a", meta={"n": 1})
    first.meta["n"] = 2
    assert (first.url, second.url, second.meta) == (URL + "x", URL + "y", {"n": 1})
