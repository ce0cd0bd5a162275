"""Each stage is bounded, in count and in bytes. A test stalls one, and sees how far the crawl gets.

The bounds on queues and on the store's reads are tested with the scheduler and the store.
"""

import asyncio
import contextlib
import resource
import time

import pytest

import crawler
from crawler import DropItem, Retry, Spider, budget
from crawler.frontier import buffer, duplicates
from crawler.outputs.streaming import StreamingOutput
from crawler.pipelines import items
from crawler.runner import crawl as runner
from crawler.runner import reader, run
from crawler.scraper import start
from crawler.store.worker import Worker
from tests.conftest import Follower
from tests.site import after, anchors, reply, settled

LARGE = "x" * 100_000
STEADY = {"adaptive": False, "robots": False}


@pytest.fixture
def batches(monkeypatch):
    """Every write batch that is committed."""
    seen, commit = [], Worker.commit
    monkeypatch.setattr(Worker, "commit", lambda w, batch: seen.append(batch) or commit(w, batch))
    return seen


def stall_store(monkeypatch, when, measure):
    """Hold up one commit until `measure` settles. The list gets its values before and after."""
    values, commit = [], Worker.commit

    def stalling(worker, batch):
        if not values and when():
            values.extend([measure(), settled(measure)])
        return commit(worker, batch)

    monkeypatch.setattr(Worker, "commit", stalling)
    return values


def test_an_endless_start_is_read_only_as_the_queue_drains(serve, crawl, monkeypatch):
    monkeypatch.setattr(start, "MOST_QUEUED", 100)
    site, read = serve({...: after(0.05)}), []

    class Endless(Follower):
        def start(self):
            while True:
                read.append(1)
                yield site / len(read)

    crawled = crawl(spider=Endless, limit=120)
    assert crawled.report.ok and len(crawled.items) == 120 and len(read) < 20_000
    assert crawled.report.open == 0


@pytest.mark.parametrize(
    ("page", "most_bytes", "most"), [("<p>", 10**9, 8 + 64), (LARGE, 500_000, 5)]
)
def test_downloading_waits_for_a_slow_callback(serve, crawl, monkeypatch, page, most_bytes, most):
    monkeypatch.setattr(budget, "MOST_BYTES", most_bytes)
    site, ahead = serve({...: page}), []

    class Slow(Spider):
        def parse(self, response):
            ahead.append(ahead or settled(lambda: len(site.log)))

    crawl(*(site / n for n in range(150)), spider=Slow, concurrency=8, **STEADY)
    assert most <= ahead[0] <= most + 8 and len(ahead) == 150


class Stalls:
    measure = None

    def process_item(self, item):
        if not hasattr(Stalls, "reached"):
            Stalls.reached = settled(Stalls.measure)
        return item


def test_items_that_wait_for_a_pipeline_count_as_their_pages(serve, crawl, monkeypatch):
    monkeypatch.setattr(budget, "MOST_BYTES", 500_000)
    site = serve({...: after(0.02)})
    monkeypatch.setattr(Stalls, "measure", lambda: len(site.log))

    class Wordy(Spider):
        def parse(self, response):
            yield {"p": LARGE}

    urls = [site / n for n in range(80)]
    crawl(*urls, spider=Wordy, pipelines=f"{__name__}.Stalls", concurrency=2, **STEADY)
    assert Stalls.reached < 40


def test_large_bodies_cannot_lock_out_an_awaited_request(serve, crawl, monkeypatch):
    monkeypatch.setattr(budget, "MOST_BYTES", 1000)

    def in_pieces(visit):
        page = reply("x" * 3000)
        for offset in range(0, len(page), 1000):
            time.sleep(0.01)
            yield page[offset : offset + 1000]

    class Awaiting(Spider):
        async def parse(self, response):
            yield {"p": (await response.follow("/small")).text}

    site = serve({"/small": "ok", ...: in_pieces})
    crawled = crawl(
        *(site / n for n in range(3)), spider=Awaiting, domains={"default": {"concurrency": 2}}
    )
    assert crawled.values() == ["ok"] * 3


def test_async_callbacks_wait_for_memory_for_their_trees(serve, crawl, monkeypatch):
    monkeypatch.setattr(budget, "MOST_BYTES", 4_000_000)  # 40 bodies, and the trees of 5
    site, begun, at_once = serve({...: LARGE}), [], []

    class Waiting(Spider):
        async def parse(self, response):
            begun.append(response.url)
            if len(begun) == 1:
                at_once.append(await asyncio.to_thread(settled, begun.__len__))
            while not at_once:
                await asyncio.sleep(0.01)

    crawl(*(site / n for n in range(30)), spider=Waiting, **STEADY)
    assert at_once == [5] and len(begun) == 30


class Keeps:
    def process_item(self, item):
        return item


class Inflates:
    def process_item(self, item):
        return item | {"text": LARGE}


class Drops:
    def process_item(self, item):
        raise DropItem


def bytes_in(batch):
    texts = [row[2] for row in batch.spills + batch.pages.items]
    texts += [row.item for row in batch.pages.rejects]
    texts += [row.serialized or "" for row in batch.added]
    return sum(map(len, texts))


@pytest.mark.parametrize("source", ["callback", "start", "async start"])
@pytest.mark.parametrize(
    ("text", "pipeline"), [(LARGE, None), (LARGE, "Keeps"), (LARGE, "Drops"), ("", "Inflates")]
)
def test_large_items_reach_the_store_a_few_at_a_time(serve, crawl, batches, source, text, pipeline):
    url, ahead = serve({"/": ""}).url, []

    def give(*_):
        for n in range(300):
            stored = sum(len(b.spills + b.pages.items + b.pages.rejects) for b in batches)
            ahead.append(n - stored)
            yield {"p": n, "text": text}

    async def give_async(self):
        for item in give():
            yield item

    method = {"callback": {"parse": give}, "start": {"start": give}}
    spider = type("Giving", (Spider,), method.get(source, {"start": give_async}))
    crawled = crawl(url, spider=spider, pipelines=[f"{__name__}.{pipeline}"] if pipeline else [])
    assert crawled.values() == ([] if pipeline == "Drops" else list(range(300)))
    assert max(map(bytes_in, batches)) < 12_000_000 and (not text or max(ahead) < 200)


def test_callbacks_that_end_together_commit_a_few_at_a_time(serve, crawl, batches):
    site, together = serve({...: ""}), asyncio.Barrier(30)

    class Simultaneous(Spider):
        async def parse(self, response):
            await together.wait()
            yield {"p": LARGE * 10}

    assert len(crawl(*(site / n for n in range(30)), spider=Simultaneous).items) == 30
    assert max(map(bytes_in, batches)) < 12_000_000


def test_items_of_callbacks_that_wait_count_as_their_pages(serve, crawl, monkeypatch):
    monkeypatch.setattr(budget, "MOST_BYTES", 500_000)
    site, reached = serve({...: after(0.02)}), []

    class Waiting(Spider):
        async def parse(self, response):
            yield {"p": LARGE}
            if response.url == site / 0:
                reached.append(await asyncio.to_thread(settled, lambda: len(site.log)))
            while not reached:
                await asyncio.sleep(0.01)

    crawl(*(site / n for n in range(80)), spider=Waiting, concurrency=2, **STEADY)
    assert reached[0] < 40


@pytest.mark.parametrize("ending", ["retry", "stop"])
def test_rejects_that_were_spilled_count_once(serve, crawl, monkeypatch, ending):
    monkeypatch.setattr(run, "GRACE", 0.05)

    class Interrupted(Spider):
        async def parse(self, response):
            for _ in range(1500):
                yield {}
            if response.text == "first":
                await asyncio.sleep(60 if ending == "stop" else 0)
                raise Retry

    url, options = serve({"/": ["first", "second"]}).url, {"pipelines": f"{__name__}.Drops"}
    crawl(url, spider=Interrupted, job="x", max_time=1, **options)
    crawled = crawl(url, spider=Interrupted, job="x", **options)
    assert crawled.causes("dropped item") == {"dropped by Drops": 1500}


def test_requests_with_large_bodies_reach_the_store_a_few_at_a_time(serve, crawl, batches):
    class Posting(Spider):
        def parse(self, response):
            yield from (
                response.follow(f"/{n}", self.leaf, meta={"text": LARGE}) for n in range(300)
            )
            yield {}

        def leaf(self, response):
            pass

    crawl(serve({...: ""}).url, spider=Posting, limit=1)
    assert 0 < max(map(bytes_in, batches)) < 12_000_000


def test_a_callback_that_yields_many_small_values_waits_for_the_store(serve, crawl, monkeypatch):
    given = []
    values = stall_store(monkeypatch, lambda: given, given.__len__)

    class Prolific(Spider):
        def parse(self, response):
            for n in range(40_000):
                given.append(n)
                yield {}

    assert crawl(serve({"/": ""}).url, spider=Prolific).report.items == 40_000
    assert values[1] <= 15_000


@pytest.mark.parametrize("bound", ["MOST_ROWS", "MOST_BYTES"])
def test_downloading_waits_for_a_slow_store(serve, crawl, monkeypatch, bound):
    monkeypatch.setattr(buffer, bound, 20)
    site = serve({"/": anchors(*range(900)), ...: after(0.02)})
    values = stall_store(monkeypatch, lambda: len(site.log) > 200, lambda: len(site.log))
    crawled = crawl(site.url, concurrency=16, domains={"default": {"concurrency": 64} | STEADY})
    assert len(crawled.items) == 901 and values[1] - values[0] < 120


def test_pages_that_are_held_for_the_state_count_too(serve, crawl, monkeypatch):
    monkeypatch.setattr(buffer, "MOST_ROWS", 20)
    site, reached = serve({...: after(0.01)}), []

    class Counting(Spider):
        async def parse(self, response):
            self.state["pages"] = number = self.state.get("pages", 0) + 1
            if number == 1:
                reached.append(await asyncio.to_thread(settled, lambda: len(site.log), 1))
            yield {}

    crawled = crawl(*(site / n for n in range(200)), spider=Counting, concurrency=4, **STEADY)
    assert len(crawled.items) == 200 and reached[0] < 120


def test_downloading_waits_for_a_slow_output(serve, crawl, monkeypatch):
    monkeypatch.setattr(runner, "MOST_UNWRITTEN", 10)
    site, reached, advance = serve({...: after(0.01)}), [], StreamingOutput.advance

    async def stalling(output):
        if site.log and not reached:
            reached.append(await asyncio.to_thread(settled, lambda: len(site.log)))
        return await advance(output)

    monkeypatch.setattr(StreamingOutput, "advance", stalling)
    crawled = crawl(*(site / n for n in range(200)), concurrency=2, **STEADY)
    assert len(crawled.items) == 200 and reached[0] < 120


def test_downloading_waits_for_a_slow_reader(serve, here, monkeypatch):
    monkeypatch.setattr(reader, "_MOST_UNREAD", 10)
    site = serve({...: after(0.01)})
    options = {"args": {"start_urls": [site / n for n in range(200)]}}

    async def read_one():
        stream = crawler.crawl(Follower, settings={"concurrency": 2}, **options)
        async with contextlib.aclosing(stream):
            await anext(stream)
            return await asyncio.to_thread(settled, lambda: len(site.log))

    assert asyncio.run(read_one()) < 120


@pytest.mark.parametrize(("remembered", "rows"), [(1000, 30), (10, 31)])
def test_a_forgotten_key_is_left_to_the_store(serve, crawl, batches, monkeypatch, remembered, rows):
    monkeypatch.setattr(duplicates, "RECENT_KEYS", remembered)
    site = serve({"/": anchors(*range(29)), "/28": anchors(0), ...: ""})
    assert crawl(site.url).report.tallies == {"duplicates": 1}
    assert sum(len(batch.added) for batch in batches) == rows and len(site.visits("/0")) == 1


def test_requests_stay_within_the_limit_on_open_files(serve, crawl, monkeypatch, caplog):
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (8, 8))
    site = serve({...: after(0.05)})
    crawl(*(site / n for n in range(20)), **STEADY)
    assert site.peak == 4 and "`concurrency` is lowered to 4" in caplog.text


def test_an_item_that_no_store_takes_is_lost_by_name(serve, crawl, monkeypatch):
    monkeypatch.setattr(items, "LARGEST_ITEM", 10**6)

    class Huge(Spider):
        def parse(self, response):
            yield from [{"p": LARGE * 11}, {"p": "small"}]

    crawled = crawl(serve({"/": ""}).url, spider=Huge)
    assert crawled.values() == ["small"]
    assert crawled.causes("lost item") == {"item cannot be written: it is over 1 MB": 1}
