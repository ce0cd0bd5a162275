import asyncio
import contextlib
import threading

import pytest

from crawler import Request, Spider
from tests.site import moved, status

PAGES = 150


@pytest.mark.parametrize("redirected", [False, True])
def test_pages_that_await_a_stalled_domain_leave_memory_for_others(serve, crawl, redirected):
    others_are_done = threading.Event()
    unparsed = threading.Semaphore(8)  # pages that have yet to show that they await anything
    lists = serve({...: lambda visit: f"<p>{unparsed.acquire(timeout=20)}"})
    other = serve({...: "<p>"}, "127.0.0.2")
    stalled = serve({...: lambda visit: f"<p>{others_are_done.wait(20)}"}, "127.0.0.3")
    awaited = serve({...: moved(stalled.url)}, "127.0.0.4") if redirected else stalled

    class Both(Spider):
        allowed_domains = [lists.host, other.host, stalled.host, awaited.host]

        def start(self):
            yield from (Request(lists / number, self.listing) for number in range(PAGES))
            yield Request(other / 1)

        async def listing(self, response):
            unparsed.release()
            yield {"p": (await Request(awaited.url)).css("p::text").get()}

        def parse(self, response):
            if (number := int(response.url.rpartition("/")[2])) < PAGES:
                yield Request(other / (number + 1))
            else:
                others_are_done.set()

    crawled = crawl(spider=Both, concurrency=16, domains={"default": {"concurrency": 4}})
    assert crawled.values() == ["True"] * PAGES


def test_an_await_that_was_given_up_holds_nothing_back(serve, crawl):
    lists, paused = serve({...: "<p>"}), serve({...: status(429, retry_after=500)}, "127.0.0.2")

    class Impatient(Spider):
        allowed_domains = [lists.host, paused.host]
        start_urls = [lists / number for number in range(PAGES)]

        async def parse(self, response):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0.05):
                    await Request(paused.url)
            yield {"url": response.url}

    assert len(crawl(spider=Impatient, max_time=20).items) == PAGES
