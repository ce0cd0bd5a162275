import base64
import socket

import pytest

from crawler import Request
from crawler.middleware import proxies
from tests.conftest import Follower
from tests.programs import free_port
from tests.servers import PASSWORD, stored_bytes
from tests.site import Hangup, anchors, reply, status

# Says who came, and with which password.
MIRROR = 'location / { return 200 "<p>$remote_addr$http_proxy_authorization"; }'
A, B = "127.0.0.11", "127.0.0.12"


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setattr(proxies, "FIRST_CONTACT", 0.1)


@pytest.fixture
def through(crawl, certificates):
    def run(proxy, *urls, spider=Follower, **rule):
        rule = {"proxy": proxy, "verify": certificates.ca} | rule
        return crawl(*urls, spider=spider, domains={"default": rule})

    return run


def dead():
    return f"http://me:{PASSWORD}@127.0.0.1:{free_port()}"


@pytest.mark.parametrize(
    ("scheme", "http2"),
    [("http", False), ("http", True), ("https", False), ("https", True), ("socks5", True)],
)
def test_each_kind_carries_http_and_https_and_keeps_its_password(servers, through, scheme, http2):
    sites = servers.nginx(MIRROR), servers.nginx(MIRROR, tls=False)
    assert through(servers.proxy(scheme), *sites, http2=http2).values() == [A, A]


ODD_PASSWORD = "p@s/s#w:d? [密码] 100%"


def test_a_password_may_be_pasted_as_it_is(servers, through):
    proxy = servers.proxy("socks5", password=ODD_PASSWORD)
    assert through(proxy, servers.nginx(MIRROR)).values() == [A]


@pytest.mark.parametrize("transport", ["aiohttp", "httpx"])
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_password_may_be_any_text_and_is_not_shown(serve, through, transport, scheme, caplog):
    proxy = serve({...: status(407)})
    url = proxy.url.replace("//", f"//me:{ODD_PASSWORD}@")
    crawled = through(url, f"{scheme}://127.0.0.1:{free_port()}", transport=transport, robots=False)
    login = base64.b64decode(proxy.log[0].headers["proxy-authorization"].removeprefix("Basic "))
    assert login.decode() == f"me:{ODD_PASSWORD}"
    assert "s#w" not in f"{caplog.text} {crawled.report}"


def test_a_post_is_not_lost_to_a_silent_socks_proxy(servers, through):
    class Posting(Follower):
        def start(self):
            return (Request(f"{site}/{n}", method="POST") for n in range(2))

    site = servers.nginx(MIRROR, tls=False)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        both = [f"socks5://127.0.0.1:{silent.getsockname()[1]}", servers.proxy("http")]
        assert through(both, spider=Posting, timeout=1, robots=False).values() == [A, A]


def test_no_proxy_takes_networks(serve, servers, crawl, monkeypatch):
    inside, outside = (serve({"/": "<p>direct"}, f"127.0.{n}.9") for n in (1, 2))
    monkeypatch.setenv("HTTP_PROXY", serve({...: "<p>proxied"}).url)
    monkeypatch.setenv("NO_PROXY", "example.test,::1/128, 127.0.1.0/24")
    seen = {item["url"]: item["p"] for item in crawl(inside.url, outside.url).items}
    assert seen == {inside / "": "direct", outside / "": "proxied"}


def test_a_list_rotates(servers, through):
    site, both = servers.nginx(MIRROR), [servers.proxy("http", A), servers.proxy("socks5", B)]
    assert through(both, *(f"{site}/{n}" for n in range(6))).values() == [A] * 3 + [B] * 3


def test_a_session_keeps_one_proxy(servers, through):
    site, both = servers.nginx(MIRROR), [servers.proxy("http", A), servers.proxy("http", B)]

    class Shop(Follower):
        def start(self):
            return (Request(f"{site}/{n}", session=str(s)) for s in range(24) for n in range(2))

        def parse(self, response):
            yield {"session": response.request.session, "p": response.css("p::text").get()}

    pairs = {(item["session"], item["p"]) for item in through(both, spider=Shop).items}
    assert len(pairs) == 24
    assert {address for _, address in pairs} == {A, B}


@pytest.mark.parametrize("fault", ["dead", "hangs up", "not SOCKS", "wrong password"])
def test_a_failing_proxy_costs_no_request(servers, serve, through, fault):
    site, good = servers.nginx(MIRROR, tls=False), servers.proxy("http")
    bad = {
        "dead": dead(),
        "hangs up": serve({...: Hangup()}).url,
        "not SOCKS": site.replace("http", "socks5"),
        "wrong password": good.replace(PASSWORD, "wrong"),
    }[fault]
    crawled = through([bad, good], *(f"{site}/{n}" for n in range(10)), retries=0, robots=False)
    assert crawled.values() == [A] * 10


def test_a_page_that_always_fails_is_not_blamed_on_the_proxies_for_ever(servers, serve, through):
    site = serve({"/": anchors("/bad"), "/bad": Hangup()})
    both = [servers.proxy("socks5", A), servers.proxy("socks5", B)]
    assert through(both, site.url, retries=1).causes() == {"connection dropped": 1}


@pytest.mark.parametrize("scheme", ["http", "socks5"])
@pytest.mark.parametrize("tls", [False, True])
def test_with_no_working_proxy_nothing_goes_direct(servers, serve, through, scheme, tls):
    site = serve({"/": "<p>ok"}, tls=servers.certificates.context() if tls else None)
    crawled = through(servers.proxy(scheme).replace(PASSWORD, "wrong"), site.url)
    assert crawled.causes() == {"no proxy works (asking for robots.txt)": 1}
    assert site.log == []


def test_the_environment(servers, serve, crawl, monkeypatch):
    site, exempt = servers.nginx(MIRROR, tls=False), servers.nginx(MIRROR, tls=False)
    monkeypatch.setenv("HTTP_PROXY", servers.proxy("http"))
    monkeypatch.setenv("NO_PROXY", f"example.test, {exempt.removeprefix('http://')}")
    seen = {item["url"]: item["p"] for item in crawl(site, exempt).items}
    assert seen == {f"{site}/": A, f"{exempt}/": "127.0.0.1"}


def test_each_proxy_gets_only_its_own_password(serve, through):
    first, second = (serve({...: reply("<p>ok")}) for _ in range(2))
    both = [first.url.replace("//", "//a:1@"), second.url]
    through(both, *(f"http://127.0.0.1:{free_port()}/{n}" for n in range(4)), robots=False)
    assert {visit.headers["proxy-authorization"] for visit in first.log} == {"Basic YTox"}
    assert {visit.headers.get("proxy-authorization") for visit in second.log} == {None}


def test_no_password_is_logged_or_stored(servers, project):
    site, good = servers.nginx(MIRROR, tls=False), servers.proxy("http")
    project.write("settings.toml", f"[domains.default]\nproxy = {[dead(), good]}")
    project.spider(
        body=f"""
        def start(self):
            yield from ({site!r} + path for path in ("/a", "/b"))
            yield Request({site!r}, proxy={good.replace(f"me:{PASSWORD}@", "")!r})

        def parse(self, response):
            yield {{"p": response.css("p::text").get()}}
        """
    )
    log = project.crawl("-L", "DEBUG").err
    assert project.values() == [A] * 3
    assert "is rested" in log
    assert PASSWORD.encode() not in log.encode() + stored_bytes(project)


def test_the_proxys_own_password_replaces_a_header_of_that_name(servers, through):
    site, header = servers.nginx(MIRROR, tls=False), {"Proxy-Authorization": "Basic b2xk"}
    assert through(servers.proxy("http"), site, headers=header).values() == [A]
