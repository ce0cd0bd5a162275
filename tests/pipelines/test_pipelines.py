import asyncio
import sqlite3

import pytest
from pydantic import BaseModel

from crawler import DropItem, Request, Spider, UsageError
from crawler.frontier import sync
from crawler.store.worker import Worker
from tests.site import after

seen = []


class Offer(BaseModel):
    p: int


class Numbers(Spider):
    def parse(self, response):
        yield from ({"p": text} for text in response.text.split())


class Doubles:
    async def process_item(self, item):
        if item["p"] == "drop":
            raise DropItem("not wanted")
        return {"p": int(item["p"]) * 2}


class Stores:
    """As people write it for Scrapy. SQLite refuses a connection from another thread."""

    def open_spider(self, spider):
        self.database = sqlite3.connect(":memory:")
        self.database.execute("CREATE TABLE t (p)")

    def process_item(self, item, spider):
        self.database.execute("INSERT INTO t VALUES (?)", [item["p"]])
        return item

    def close_spider(self, spider):
        seen[:] = [type(spider), *self.database.execute("SELECT p FROM t")]
        self.database.close()


class Forgets:
    def process_item(self, item):
        item["p"] = 1


class CannotOpen(Forgets):
    def open_spider(self):
        raise OSError("no database")


class CannotClose(Doubles):
    def close_spider(self):
        raise OSError("no database")


def named(*pipelines):
    return [f"{__name__}.{pipeline.__name__}" for pipeline in pipelines]


def test_pipelines_run_in_order_and_may_drop(serve, crawl):
    crawled = crawl(serve({"/": "1 drop 3"}).url, spider=Numbers, pipelines=named(Doubles, Stores))
    assert crawled.report.ok and crawled.values() == [2, 6] and seen == [Numbers, (2,), (6,)]
    assert crawled.causes("dropped item") == {"dropped by Doubles": 1}


def test_an_error_costs_one_item(serve, crawl):
    crawled = crawl(serve({"/": "1 two 3"}).url, spider=Numbers, pipelines=named(Doubles))
    assert crawled.report.exit_code == 1 and crawled.values() == [2, 6]
    assert "ValueError in test_pipelines.py" in str(crawled.causes("lost item"))


def test_a_forgotten_return_is_a_loss(serve, crawl):
    crawled = crawl(serve({"/": "1"}).url, spider=Numbers, pipelines=named(Forgets))
    assert crawled.causes("lost item") == {"Forgets.process_item did not return the item": 1}


@pytest.mark.parametrize("pipelines", [[], named(Stores)])
def test_each_item_is_validated_alone(serve, crawl, pipelines):
    class Checked(Numbers):
        item_model = Offer

    crawled = crawl(serve({"/": "1 two 3"}).url, spider=Checked, pipelines=pipelines)
    assert crawled.values() == [1, 3]
    assert crawled.causes("lost item") == {"invalid item: p (int_parsing)": 1}


def test_opening_and_closing_are_not_allowed_to_fail_quietly(serve, crawl):
    site = serve({"/": "1"})
    with pytest.raises(UsageError, match="CannotOpen could not open"):
        crawl(site.url, spider=Numbers, pipelines=named(CannotOpen))
    assert not site.log
    assert crawl(site.url, spider=Numbers, pipelines=named(CannotClose)).report.exit_code == 1


class Batches:
    def __init__(self):
        self.rows = []
        seen.clear()

    async def process_item(self, item):
        await asyncio.sleep(0.005)
        self.rows.append(item["p"])
        return item

    async def flush(self):
        rows = list(self.rows)
        await asyncio.sleep(0.02)
        seen.extend(rows)
        self.rows.clear()


def test_no_item_is_committed_before_it_is_flushed(serve, crawl, monkeypatch):
    site, commit, unflushed = serve({...: after(0.01, "x")}), Worker.commit, []

    def checking(worker, batch):
        unflushed.append(worker.store.totals().items + len(batch.pages.items) - len(seen))
        return commit(worker, batch)

    monkeypatch.setattr(Worker, "commit", checking)
    crawled = crawl(*(site / n for n in range(150)), spider=Numbers, pipelines=named(Batches))
    assert len(crawled.items) == len(seen) == 150 and max(unflushed) == 0


@pytest.mark.parametrize(("seconds", "reason"), [(0, "Batches.flush() failed"), (60, "in time")])
def test_a_flush_that_fails_or_hangs_commits_nothing(serve, crawl, monkeypatch, seconds, reason):
    async def flush(self):
        await asyncio.sleep(seconds)
        raise OSError("no database")

    url, options = serve({"/": "1"}).url, {"spider": Numbers, "pipelines": named(Batches)}
    with monkeypatch.context() as broken:
        broken.setattr(Batches, "flush", flush)
        broken.setattr(sync, "_LAST_FLUSH", 0.1)
        report = crawl(url, job="x", max_time=1, **options).report
    assert (report.exit_code, report.items) == (3, 0) and reason in report.reason
    assert crawl(url, job="x", **options).values() == seen == ["1"]


class Awaits(Batches):
    url = ""

    async def process_item(self, item):
        if item["p"] == "slow":
            await asyncio.sleep(0.4)
            await Request(self.url)  # of a new domain, which needs a commit first
        return await super().process_item(item)


def test_a_pipeline_may_await_a_request_while_a_flush_is_due(serve, crawl, monkeypatch):
    site = serve({"/slow": "slow", "/quick": after(0.05, "quick")})
    monkeypatch.setattr(Awaits, "url", serve({"/": ""}, "127.0.0.2").url)
    options = {"pipelines": named(Awaits), "allow_private": True, "max_time": 20}
    crawled = crawl(site / "slow", site / "quick", spider=Numbers, **options)
    assert crawled.report.ok and crawled.values() == sorted(seen) == ["quick", "slow"]


def test_a_close_that_failed_at_a_stop_is_not_forgotten(serve, crawl):
    options = {"spider": Numbers, "pipelines": named(CannotClose), "job": "x"}
    url = serve({"/": "1"}).url
    assert not crawl(url, max_time=0, **options).report.finished
    with pytest.raises(UsageError, match="CannotClose was not closed"):
        crawl(url, **options)
