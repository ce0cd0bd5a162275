import threading

from crawler import Request, Spider

PAGES = 150


def test_pages_that_await_a_stalled_domain_leave_room_for_other_domains(serve, crawl):
    others_are_done = threading.Event()
    unparsed = threading.Semaphore(8)  # pages that have yet to show that they await anything
    lists = serve({...: lambda visit: f"<p>{unparsed.acquire(timeout=20)}"})
    other = serve({...: "<p>"}, "127.0.0.2")
    stalled = serve({...: lambda visit: f"<p>{others_are_done.wait(20)}"}, "127.0.0.3")

    class Both(Spider):
        allowed_domains = [lists.host, other.host, stalled.host]

        def start(self):
            yield from (Request(lists / number, self.listing) for number in range(PAGES))
            yield Request(other / 1)

        async def listing(self, response):
            unparsed.release()
            yield {"p": (await Request(stalled.url)).css("p::text").get()}

        def parse(self, response):
            if (number := int(response.url.rpartition("/")[2])) < PAGES:
                yield Request(other / (number + 1))
            else:
                others_are_done.set()

    crawled = crawl(spider=Both, concurrency=16, domains={"default": {"concurrency": 4}})
    assert crawled.values() == ["True"] * PAGES
