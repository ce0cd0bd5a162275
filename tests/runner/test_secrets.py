"""Passwords and secret arguments open the site, and go nowhere else."""

import base64
import json
import re
import threading

import pytest

from crawler import Request
from tests.conftest import Follower
from tests.servers import PASSWORD, stored_bytes
from tests.site import anchors, moved, status, until

TOKEN = "t0k/en+value"


def basic(login):
    return f"Basic {base64.b64encode(login.encode()).decode()}"


def guarded(page):
    def answer(visit):
        if visit.headers.get("authorization") != basic(f"ann:{PASSWORD}"):
            return status(401)
        return page(visit) if callable(page) else page

    return answer


def with_login(url, login=f"ann:{PASSWORD}"):
    return url.replace("//", f"//{login}@")


def holds_password(text):
    return PASSWORD in text or basic(f"ann:{PASSWORD}")[6:] in text


def test_a_start_urls_password_opens_its_origin_and_no_other(serve, project, cli):
    other, site = serve({...: "<p>other"}), serve({...: guarded("<p>in"), "/shut": status(400)})
    site.pages["/"] = guarded(anchors("/a", site / "b", "/shut", other.url))
    site.pages["/robots.txt"] = guarded("")
    url = with_login(site.url)
    finished = cli(
        "crawl", url, "-o", "items.jsonl", "--report", "r.json", "-L", "DEBUG", "--cache"
    )
    assert (len(project.items()), finished.code) == (4, 1)
    assert not any("authorization" in visit.headers for visit in other.log)
    said = finished.err + cli("status", url).out + cli("failures", url).out
    written = "".join((project.root / name).read_text() for name in ("items.jsonl", "r.json"))
    assert not holds_password(said + written + stored_bytes(project).decode("latin-1"))


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("source", ["start_urls", "list"])
def test_a_resumed_job_gets_the_password_anew(serve, project, source, workers):
    killed = threading.Event()
    pages = {"/": guarded(anchors(*range(20))), ...: guarded(lambda _: killed.wait(60) and "<p>in")}
    url = with_login((site := serve(pages)).url)
    project.spider(*[url] if source == "start_urls" else [])
    words = ["--urls", project.write("list.txt", url)] if source == "list" else []
    process = project.start_crawl(*words)
    until(lambda: site.visits("/0"))
    process.kill()
    process.wait()
    killed.set()
    assert not holds_password(stored_bytes(project).decode("latin-1"))
    assert (project.crawl(*words, "--workers", workers).code, project.values()) == (0, ["in"] * 20)
    assert not holds_password(stored_bytes(project).decode("latin-1"))


def test_a_password_that_does_not_come_again_is_a_named_loss(serve, crawl):
    site = serve({"/": [status(400), "<p>public"]})
    starts = iter([[with_login(site.url)], []])

    class Forgetful(Follower):
        def start(self):
            return next(starts)

    crawl(spider=Forgetful, job="x")
    assert ["had a password" in cause for cause in crawl(spider=Forgetful, job="x").causes()] == [
        True
    ]


def test_two_logins_for_one_site_each_keep_to_their_links(serve, crawl):
    site = serve({"/": anchors("/me"), "/me": lambda visit: f"<p>{visit.headers['authorization']}"})
    crawled = crawl(with_login(site.url, "ann:a"), with_login(site.url, "bob:b"))
    assert crawled.values() == [basic("ann:a"), basic("bob:b")]


def test_a_secret_argument_is_sent_and_not_stored(serve, project, cli):
    site = serve({"/post": [status(400), "<p>ok"], "/": "", ...: [moved("/"), "<p>ok"]})
    project.spider(
        body=f"""
        def start(self):
            secret = {{"x": self.token}}
            yield FormRequest({site / "post"!r}, formdata=secret, headers=secret)
            yield JsonRequest({site / "json"!r}, data=[self.token], dont_filter=True)
            yield FormRequest({site / "get"!r}, method="GET", formdata={{"a": self.token}})

        def parse(self, response):
            yield {{}}
        """
    )
    assert cli("crawl", "shop", "-a", f"token={TOKEN}").code == 1
    stored = stored_bytes(project).decode("latin-1")
    bodies = [
        base64.b64decode(body).decode() for body in re.findall(r'"value":"([\w+/=]+)"', stored)
    ]
    assert bodies and "t0k" not in stored + "".join(bodies)
    assert cli("retry", "shop", "-a", f"token={TOKEN}").code == 0
    posts = [(visit.body, visit.headers["x"]) for visit in site.visits("/post")]
    assert posts == [(b"x=t0k%2Fen%2Bvalue", TOKEN)] * 2
    assert json.loads(site.visits("/json")[0].body) == [TOKEN]
    assert len(site.visits("/get?a=t0k%2Fen%2Bvalue")) == 2


def test_a_requests_proxy_password_is_stored_only_while_it_is_needed(
    serve, servers, crawl, project, caplog
):
    site, proxy = serve({"/": moved("/a"), "/a": [status(400), "<p>ok"]}), servers.proxy("socks5")

    class Proxied(Follower):
        def start(self):
            yield Request(site.url, proxy=proxy)

    assert crawl(spider=Proxied, job="x").causes() == {"HTTP 400": 1}
    assert crawl(spider=Proxied, job="x").values() == ["ok"]
    assert PASSWORD not in stored_bytes(project).decode("latin-1") + caplog.text
