"""Private addresses and secrets. Names come from a fake resolver, and all lead to loopback."""

import logging
import socket

import pytest

from crawler.downloader.address_filter import PRIVATE, is_private
from crawler.engine import assembly
from tests.conftest import Follower
from tests.site import anchors, moved, status


class LoopbackResolver:
    async def resolve(self, host, port=0, family=0):
        if host.startswith("unknown"):
            raise OSError(None, "not found")
        found = {"hostname": host, "host": "127.0.0.1", "port": port, "family": socket.AF_INET}
        return [found | {"proto": 0, "flags": socket.AI_NUMERICHOST}]

    async def close(self):
        pass


@pytest.fixture(autouse=True)
def fake_resolver(monkeypatch):
    monkeypatch.setattr(assembly, "AsyncResolver", LoopbackResolver)


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1",
        "10.0.0.1",
        "169.254.0.1",
        "100.64.0.1",
        "0.0.0.0",
        "::1",
        "fe80::1",
        "::ffff:10.0.0.1",
        "64:ff9b::a00:1",
    ],
)
def test_which_addresses_are_private(address):
    assert is_private(address) and not is_private("8.8.8.8") and not is_private("::ffff:8.8.8.8")


@pytest.mark.parametrize("transport", ["aiohttp", "httpx"])
@pytest.mark.parametrize("robots", [True, False])
def test_a_page_cannot_lead_to_a_private_address(serve, crawl, transport, robots):
    by_address, by_name = serve({}, "127.0.0.2"), serve({})
    links = [
        by_address / "a",
        f"http://localhost:{by_name.port}/",
        f"http://0x7f.2:{by_address.port}/b",
    ]
    site = serve(
        {
            "/": anchors(*links, "hop", "file"),
            "/hop": moved(by_address / "c"),
            "/file": moved("file:///x"),
        }
    )
    crawled = crawl(site.url, transport=transport, robots=robots)
    assert not by_address.log and not by_name.log
    assert crawled.causes("skipped") == {
        PRIVATE: 4,
        "redirect to something other than http or https": 1,
    }


@pytest.mark.parametrize("how", ["start", "allowed_domains", "rule", "allow_private"])
def test_a_host_that_the_user_named_may_be_private(serve, crawl, how):
    inside = serve({...: "<p>"})
    url = f"http://inside.test:{inside.port}"
    site = serve({"/": anchors(url + "/page", url.replace("inside", "sub.inside") + "/sub")})

    class Scoped(Follower):
        allowed_domains = ["127.0.0.1", "inside.test"] if how == "allowed_domains" else []

    settings = {"rule": {"domains": {"inside.test": {}}}, "allow_private": {"allow_private": True}}
    starts = [site.url, url + "/"] if how == "start" else [site.url]
    crawl(*starts, spider=Scoped, **settings.get(how, {}))
    assert "/page" in inside.paths and ("/sub" in inside.paths) == (how == "allow_private")


def test_a_name_that_is_not_found(crawl):
    assert crawl("http://unknown.test/", robots=False).causes() == {"name not found": 1}


def test_a_secret_goes_to_its_domain_only_and_is_never_kept(
    serve, crawl, project, monkeypatch, caplog
):
    monkeypatch.setenv("TOKEN", "s3cret")
    caplog.set_level(logging.DEBUG)
    other = serve({...: status(400)}, "127.0.0.2")
    site = serve({"/": moved(other.url), "/echo": "<p>"})

    class Leaky(Follower):
        def parse(self, response):
            raise ValueError(self.settings.domains[site.host].headers)

    rules = {site.host: {"headers": {"X-Key": "${TOKEN}"}}, other.host: {}}
    assert crawl(site.url, site / "echo", spider=Leaky, job="x", domains=rules).report.lost == 2
    assert (
        site.visits()[0].headers["x-key"] == "s3cret" and "x-key" not in other.visits()[0].headers
    )
    kept = b"".join(path.read_bytes() for path in project.root.rglob("*") if path.is_file())
    assert b"ValueError" in kept and b"s3cret" not in kept and "s3cret" not in caplog.text


def test_a_secret_is_not_sent_in_the_clear_unless_a_start_url_is(serve, crawl, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret")
    linked = serve({...: "<p>"}, "127.0.0.2")
    headers = {"X-Key": "${TOKEN}", "X-Plain": "1"}
    crawl(serve({"/": anchors(linked.url)}).url, domains={linked.host: {"headers": headers}})
    assert linked.visits()[0].headers.keys() & {"x-key", "x-plain"} == {"x-plain"}
