import threading

import pytest

from crawler import FormRequest, Request
from tests.conftest import Follower
from tests.servers import PASSWORD, stored_bytes
from tests.site import anchors, reply, status, until


class Api:
    """Each login ends the one before it, and a token opens so many pages."""

    def __init__(self, lasts=1000):
        self.logins, self.left, self.lasts, self.lock = 0, 0, lasts, threading.Lock()

    def log_in(self, visit):
        with self.lock:
            self.logins, self.left = self.logins + 1, self.lasts
            self.lasts = 1000
            return f"token-{self.logins}"

    def page(self, visit):
        with self.lock:
            if visit.headers.get("authorization") != f"token-{self.logins}" or not self.left:
                return status(401)
            self.left -= 1
            return "<p>ok"


def logging_in_at(url):
    class Member(Follower):
        async def login(self):
            response = await FormRequest(url, formdata={"password": PASSWORD})
            return {"Authorization": response.text + "\n"}

    return Member


def test_one_login_for_a_burst_of_401s(serve, crawl):
    api = Api(lasts=10)
    site = serve({"/login": api.log_in, ...: api.page})
    crawled = crawl(*(site / n for n in range(40)), spider=logging_in_at(site / "login"))
    assert site.visits()[0].path == "/login"
    assert (len(crawled.items), api.logins) == (40, 2)


def test_a_login_that_opens_nothing_is_not_repeated_for_each_page(serve, crawl):
    site = serve({"/login": "token", ...: status(401)})
    crawled = crawl(*(site / n for n in range(20)), spider=logging_in_at(site / "login"))
    assert crawled.causes() == {"HTTP 401": 20}
    assert len(site.visits("/login")) == 2


def test_a_host_that_a_page_links_to_gets_no_headers_and_causes_no_login(serve, crawl):
    other = serve({"/": status(401)}, host="127.0.0.2")
    site = serve({"/login": "token", "/": anchors(other.url)})
    crawl(site.url, spider=logging_in_at(site / "login"), allow_private=True)
    assert "authorization" not in other.visits("/")[0].headers
    assert len(site.visits("/login")) == 1


def test_the_host_of_the_login_is_named_and_may_be_plain_http(serve, crawl):
    api = Api()
    members = serve({"/login": api.log_in, ...: api.page}, host="127.0.0.2")
    site = serve({"/": anchors(members / "page")})
    assert crawl(site.url, spider=logging_in_at(members / "login")).values() == ["ok"]


def test_a_link_cannot_take_the_headers_onto_plain_http(serve, crawl, caplog):
    other = serve({"/": status(401)}, host="127.0.0.2")
    site = serve({"/login": "token", "/": anchors(other.url)})
    spider = logging_in_at(site / "login")
    spider.allowed_domains = ["127.0.0.1", "127.0.0.2"]
    crawl(site.url, spider=spider)
    assert ["authorization" in visit.headers for visit in other.visits()] == [False]
    assert "is not sent the headers of login()" in caplog.text


def test_a_login_by_cookie_is_renewed(serve, crawl):
    def page(visit):
        return "<p>ok" if visit.headers["cookie"] == "id=2" else status(401)

    site = serve({"/login": [reply("", 200, set_cookie=f"id={n}") for n in (1, 2)], "/": page})

    class Member(Follower):
        async def login(self):
            await Request(site / "login")

    assert crawl(site.url, spider=Member).values() == ["ok"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("await Request(self.start_urls[0] + '/login')", "login() failed. HttpError in shop.py"),
        ("return 'token'", "login() returned a str"),
    ],
)
def test_a_failed_login_stops_the_crawl(serve, project, line, message):
    site = serve({"/login": status(401), "/": "<p>ok"})
    project.spider(site.url, body=f"async def login(self): {line}")
    finished = project.crawl()
    assert (finished.code, site.visits("/")) == (3, [])
    assert message in finished.err


def test_a_resume_logs_in_again_and_nothing_of_it_is_stored(serve, project):
    api, killed = Api(), threading.Event()
    site = serve({"/login": api.log_in, "/": [lambda _: killed.wait(60) and "", api.page]})
    project.spider(
        site.url,
        body=f"""
        async def login(self):
            reply = await FormRequest({site / "login"!r}, formdata={{"password": {PASSWORD!r}}})
            return {{"Authorization": reply.text}}

        def parse(self, response):
            yield {{"p": response.css("p::text").get()}}
        """,
    )
    process = project.start_crawl("--cache", "-L", "DEBUG")
    until(lambda: site.visits("/"))
    process.kill()
    traces = project.wait(process).err.encode() + stored_bytes(project)
    killed.set()
    assert project.crawl("--cache").code == 0
    assert (project.values(), api.logins) == (["ok"], 2)
    traces += stored_bytes(project)
    assert PASSWORD.encode() not in traces and b"token-" not in traces
