import pytest

from crawler import Request
from crawler.downloader import httpx_pools
from tests.conftest import Follower
from tests.site import after, anchors

MIRROR = 'location / { return 200 "<p>$server_protocol $connection"; }'


@pytest.fixture
def crawl2(crawl, certificates):
    return lambda *urls, **rule: crawl(
        *urls, domains={"default": {"http2": True, "verify": certificates.ca} | rule}
    )


def test_requests_share_one_connection(servers, crawl2):
    site = servers.nginx(MIRROR)
    answers = crawl2(*(f"{site}/{n}" for n in range(30))).values()
    assert len(answers) == 30
    assert [each.split()[0] for each in set(answers)] == ["HTTP/2.0"]


def test_a_server_without_it_gets_http_1(serve, crawl2, certificates):
    site = serve({"/": anchors("/a"), "/a": "<p>ok"}, tls=certificates.context())
    assert crawl2(site.url).values() == ["ok"]


def test_a_server_that_ends_busy_connections_costs_no_page(servers, crawl2):
    site = servers.nginx(f"keepalive_requests 20; {MIRROR}")
    crawled = crawl2(*(f"{site}/{n}" for n in range(100)))
    assert (len(crawled.items), crawled.causes()) == (100, {})


def test_goaway_costs_no_post(servers, crawl, certificates):
    class Posting(Follower):
        def start(self):
            for n in range(60):
                yield Request(f"{site}/{n}", method="POST" if n % 3 else "GET")

    site = servers.nginx(f"keepalive_requests 5; {MIRROR}")
    crawled = crawl(spider=Posting, http2=True, verify=certificates.ca, adaptive=False, retries=9)
    assert (len(crawled.items), crawled.causes()) == (60, {})
    assert {each.split()[0] for each in crawled.values()} == {"HTTP/2.0"}


def test_waiting_for_a_stream_does_not_count_against_the_timeout(serve, servers, crawl2):
    slow = serve({...: after(0.3)})
    site = servers.nginx(f"http2_max_concurrent_streams 1; location / {{ proxy_pass {slow.url}; }}")
    crawled = crawl2(*(f"{site}/{n}" for n in range(8)), timeout=1.5, retries=0, adaptive=False)
    assert (crawled.values(), len(slow.visits())) == (["ok"] * 8, 8)


def test_bodies_that_are_broken_off_do_not_block_the_connection(servers, crawl2):
    with (servers.folder / "large").open("wb") as file:
        file.truncate(20_000_000)
    site = servers.nginx(f"location /large {{ root {servers.folder}; }} {MIRROR}")
    urls = [*(f"{site}/large?{n}" for n in range(3)), f"{site}/small"]
    crawled = crawl2(*urls, max_size="100KB", concurrency=1, retries=0, timeout=10)
    assert (len(crawled.items), crawled.causes()) == (1, {"larger than max_size": 3})


def test_only_so_many_idle_pools_stay_open(serve, crawl, monkeypatch):
    monkeypatch.setattr(httpx_pools, "_MOST_IDLE", 2)
    sites = [serve({...: ""}) for _ in range(4)]
    urls = [site / 1 for site in sites] + [sites[3] / 2, sites[0] / 2]
    crawl(*urls, transport="httpx", robots=False, concurrency=1)
    assert [visit.connection for visit in sites[3].log + sites[0].log] == [1, 1, 1, 2]
