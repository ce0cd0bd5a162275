import pytest

from crawler import FormRequest, Request, Spider
from tests.conftest import Follower
from tests.site import anchors, moved


def test_a_target_is_parsed_once_and_knows_its_history(serve, crawl):
    class Historian(Spider):
        def parse(self, response):
            yield {"p": [response.url, *response.history]}
            yield from response.follow_all(css="a")

    site = serve(
        {"/": moved("/home"), "/home": anchors("a", "b/", "home"), "/a": moved("/b/"), ...: ""}
    )
    assert crawl(site.url, spider=Historian).values() == [[site / "b/"], [site / "home", site / ""]]


def test_pages_may_pass_through_the_same_cookie_setter(serve, crawl):
    def page(visit):
        return (
            f"<p>{visit.path}" if visit.path in visit.headers.get("cookie", "") else moved("/set")
        )

    def setter(visit):
        path = "/b" if "cookie" in visit.headers else "/a"
        return moved(path, set_cookie=f"seen={path}")

    site = serve(
        {
            "/set": setter,
            "/a": lambda v: page(v) + anchors("b") if "cookie" in v.headers else page(v),
            "/b": page,
        }
    )
    assert crawl(site / "a").values() == ["/a", "/b"]


def test_a_loop_is_a_loss(serve, crawl):
    site = serve({"/": anchors("a", "b"), "/a": moved("/b"), "/b": moved("/a")})
    assert crawl(site.url).causes() == {"more than 20 redirects": 2}


@pytest.mark.parametrize(
    ("location", "path"), [("/caf\xc3\xa9", "/caf%C3%A9"), ("/caf\xe9", "/caf%E9")]
)
def test_the_bytes_of_a_location_are_kept(serve, crawl, location, path):
    site = serve({"/": moved(location), ...: "<p>"})
    crawl(site.url)
    assert site.paths == ["/", path]


@pytest.mark.parametrize(
    ("code", "arrives"), [(301, ("GET", b"")), (303, ("GET", b"")), (307, ("POST", b"a=1"))]
)
def test_a_redirected_post(serve, crawl, code, arrives):
    site = serve({"/": moved("/to", code), "/to": "<p>"})

    class Poster(Follower):
        def start(self):
            yield FormRequest(site.url, formdata={"a": "1"})

    crawl(spider=Poster)
    [visit] = site.visits("/to")
    assert (visit.method, visit.body) == arrives
    assert ("content-type" in visit.headers) == (code == 307)


@pytest.mark.parametrize(
    ("markup", "follows"),
    [
        ("<meta content=\"0; URL='/next'\" http-equiv=Refresh>", True),
        ('<meta http-equiv="refresh" content="3;/next">', True),
        ('<meta http-equiv="refresh" content="900; url=/next">', False),
        ('<meta http-equiv="refresh" content="1">', False),
        ('<noscript><meta http-equiv="refresh" content="0; url=/next"></noscript>', False),
    ],
)
def test_meta_refresh(serve, crawl, markup, follows):
    site = serve({"/": markup + "<p>first", "/next": "<p>next"})
    assert crawl(site.url).values() == ["next" if follows else "first"]


def test_credentials_stay_with_their_origin(serve, crawl):
    other = serve({...: "<p>"})
    site = serve({"/": moved("/same"), "/same": moved(other.url)})

    class Keyed(Follower):
        def start(self):
            headers = {"Authorization": "x", "X-Api-Key": "x", "Accept-Language": "fr"}
            yield Request(site.url, headers=headers, cookies={"a": "1"})

    crawl(spider=Keyed)
    sent = {"authorization", "x-api-key", "cookie", "accept-language"}
    assert sent <= site.visits("/same")[0].headers.keys()
    assert sent & other.visits()[0].headers.keys() == {"accept-language"}


def test_only_a_start_url_may_be_redirected_off_site(serve, crawl, caplog):
    class Local(Follower):
        allowed_domains = ["127.0.0.1"]

    other = serve({...: "<p>other"}, "127.0.0.2")
    site = serve({"/start": moved(other / "a"), "/": anchors("link"), "/link": moved(other / "b")})
    crawled = crawl(site.url, site / "start", spider=Local, allow_private=True)
    assert other.paths == ["/a"] and "add it to allowed_domains" in caplog.text
    assert crawled.causes("skipped") == {"off-site (not in allowed_domains)": 1}


def test_redirects_can_be_left_to_the_spider(serve, crawl):
    site = serve({"/": moved("/to")})

    class Curious(Spider):
        handle_httpstatus_list = [302]

        def start(self):
            yield Request(site.url, follow_redirects=False)

        def parse(self, response):
            yield {"p": response.headers["location"]}

    assert crawl(spider=Curious).values() == ["/to"]


@pytest.mark.parametrize("options", [{"method": "GET"}, {"meta": {"method": "card"}}])
def test_a_get_is_known_for_one_however_it_was_written(serve, crawl, options):
    site = serve({"/a": moved("/page"), "/b": moved("/page"), "/page": "<p>once"})

    class Twice(Follower):
        def start(self):
            return [Request(site / path, **options) for path in "ab"]

    assert crawl(spider=Twice).values() == ["once"]
