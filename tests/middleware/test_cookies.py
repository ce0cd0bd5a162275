import threading

import pytest

from crawler import Request, Spider
from tests.site import anchors, moved, reply, until


@pytest.mark.parametrize("transport", ["aiohttp", "httpx"])
@pytest.mark.parametrize("pair", ["a=caf\xe9", 'a="caf\xc3\xa9 x"'])
def test_a_cookie_goes_back_byte_for_byte(serve, crawl, transport, pair):
    site = serve({"/": moved("/next", set_cookie=pair), "/next": "<p>ok"})
    crawl(site.url, domains={"default": {"transport": transport}})
    assert site.visits("/next")[0].headers["cookie"] == pair


def test_a_spider_reads_and_sets_cookies(serve, crawl):
    site = serve({"/": reply("", 200, set_cookie="site=1"), "/next": ""})

    class Shop(Spider):
        def start(self):
            yield Request(site.url, cookies={"given": "2"}, session="s")

        def parse(self, response):
            self.cookies.set(response.url, "mine", "3", session="s")
            yield self.cookies.get(response.url, session="s")
            yield response.follow("/next", self.done)

        def done(self, response):
            pass

    assert crawl(spider=Shop).items == [{"given": "2", "site": "1", "mine": "3"}]
    assert site.visits("/next")[0].headers["cookie"] == "given=2; site=1; mine=3"


def test_sessions_stay_apart_across_a_kill(serve, project):
    killed = threading.Event()

    def last(visit):
        killed.wait(60)
        return f"<p>{visit.headers.get('cookie')}"

    # "/last" is asked for only after the page before it, and so its cookie, has been stored.
    first = [reply(anchors("/last"), 200, set_cookie=f"id=\xe9{n}") for n in (1, 2)]
    site = serve({"/": first, "/last": last})
    project.spider(
        body=f"""
        def start(self):
            yield from (Request({site.url!r}, session=name) for name in "ab")

        def parse(self, response):
            yield {{"p": response.css("p::text").get()}}
            yield from response.follow_all(css="a")
        """
    )
    process = project.start_crawl()
    until(lambda: len(site.visits("/last")) == 2)
    process.kill()
    process.wait()
    killed.set()
    assert project.crawl().code == 0
    assert project.values() == ["id=é1", "id=é2"]
    assert len(site.visits("/")) == 2
