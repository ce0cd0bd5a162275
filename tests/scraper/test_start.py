import threading

from crawler import Request, Spider
from tests.site import until


def test_a_value_is_taken_as_it_was_when_yielded(serve, crawl):
    site = serve({...: ""})

    class Reusing(Spider):
        def start_requests(self):
            row = {}
            for row["n"] in range(5):
                yield Request(site / row["n"], cb_kwargs={"row": row})

        def parse(self, response, row):
            yield {"p": row["n"]}

    assert crawl(spider=Reusing).values() == [0, 1, 2, 3, 4]


def test_a_second_run_in_another_order_repeats_nothing(serve, crawl):
    site, orders = serve({...: ""}), iter([[1, 2, 2], [3, 2, 2, 1]])

    class Unordered(Spider):
        async def start(self):
            yield {"p": "from start"}
            for n in (order := next(orders)):
                yield Request(site / n, dont_filter=True)
            assert len(order) == 4

        def parse(self, response):
            pass

    assert not crawl(spider=Unordered, job="x").report.ok
    assert crawl(spider=Unordered, job="x").values() == ["from start"]
    assert site.paths == ["/1", "/2", "/2", "/3"]


def test_pages_commit_while_start_blocks_even_with_state(serve, crawl, project):
    site, written = serve({...: ""}), threading.Event()

    class Waiting(Spider):
        def start_requests(self):
            yield site.url
            until(project.items, 10)
            written.set()

        def parse(self, response):
            self.state["used"] = True
            yield {}

    assert crawl(spider=Waiting).report.ok and written.is_set()
