import asyncio
import contextlib
import json
import logging
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from crawler import CannotContinue, Spider, UsageError, crawl, run
from tests.site import anchors, status, until


class Pages(Spider):
    def parse(self, response):
        yield {"url": response.url}
        yield from response.follow_all(css="a")


def process_wide():
    signals = [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM)]
    return signals, logging.root.level, logging.getLogger("crawler").handlers[:]


@pytest.fixture(autouse=True)
def nothing_is_left_behind(here, monkeypatch):
    temporary = here.root / "temporary"
    temporary.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    threads, before = set(threading.enumerate()), process_wide()
    yield
    assert process_wide() == before and not list(temporary.iterdir())
    until(lambda: not any("crawler" in t.name for t in set(threading.enumerate()) - threads))


@pytest.fixture
def small(serve):
    return {"start_urls": [serve({"/": anchors("/a", "/b"), ...: "leaf"}).url]}


@pytest.fixture
def endless(serve):
    site = serve({...: lambda visit: anchors(f"/{int(visit.path[1:]) + 1}")})
    return {"start_urls": [site / "0"]}


async def gathered(items):
    return [item async for item in items]


def test_run_twice_and_side_by_side_each_with_its_own_output(here, small):
    reports = [run(Pages, args=small) for _ in range(2)]
    with ThreadPoolExecutor(2) as threads:
        reports += threads.map(lambda _: run(Pages, args=small), range(2))
    assert [len(here.items(report.outputs[0])) for report in reports] == [3] * 4
    assert all(report.ok for report in reports) and not (here.root / ".crawler").exists()


def test_run_inside_a_running_loop(small):
    async def cell():
        return run(Pages, args=small, output=[])

    assert asyncio.run(cell()).items == 3


def test_crawls_side_by_side(here, small, endless):
    async def both():
        crawls = crawl(Pages, args=small), crawl(Pages, args=endless, limit=2)
        found = await asyncio.gather(*map(gathered, crawls))
        return [(len(items), each.report.ok) for items, each in zip(found, crawls, strict=True)]

    assert asyncio.run(both()) == asyncio.run(both()) == [(3, True), (2, True)]
    assert not (here.root / "output").exists()


@pytest.mark.parametrize("turns", [0, 1, 2, 5, 20])
def test_break_just_before_the_loop_ends(endless, turns, caplog):
    async def first():
        async for item in crawl(Pages, args=endless):  # noqa: B007
            break
        for _ in range(turns):
            await asyncio.sleep(0)
        return item

    assert asyncio.run(first()) == {"url": endless["start_urls"][0]}
    assert not caplog.records


def test_a_job_goes_on_after_the_last_item_taken(endless):
    async def take(count):
        taken = []
        async for item in crawl(Pages, args=endless, job="long"):
            taken.append(int(item["url"].rpartition("/")[2]))
            if len(taken) == count:
                break
        return taken

    async def twice():
        return await take(2) + await take(2)

    assert asyncio.run(twice()) + asyncio.run(take(1)) == [0, 1, 2, 3, 4]


def test_aclosing_waits_for_the_outputs(here, endless):
    async def first():
        async with contextlib.aclosing(crawl(Pages, args=endless, output="a.json")) as items:
            item = await anext(items)
        return item, json.loads((here.root / "a.json").read_text())[0]

    taken, written = asyncio.run(first())
    assert taken == written


def test_cancelling_the_reader_stops_the_crawl(serve):
    release = threading.Event()
    site = serve({"/": lambda _: release.wait(60) and "late"})

    async def cancelled():
        reader = asyncio.create_task(gathered(crawl(Pages, args={"start_urls": [site.url]})))
        await asyncio.to_thread(until, site.visits)
        reader.cancel()
        await asyncio.wait([reader])
        return reader.cancelled(), len(asyncio.all_tasks())

    assert asyncio.run(cancelled()) == (True, 1)
    release.set()


def test_ctrl_c_in_run_closes_the_outputs(here, serve):
    site = serve({...: lambda visit: anchors(f"/{int(visit.path[1:]) + 1}")})
    here.spider(site / "0")
    script = """
import crawler, logging, signal
from spiders.shop import Shop
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell has it ignored
try:
    crawler.run(Shop, output="a.json")
except KeyboardInterrupt:
    print("interrupted", logging.root.handlers)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as process:
        try:
            until(lambda: len(site.visits()) > 3)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[0] == b"interrupted []\n"
        finally:
            process.kill()
    assert json.loads((here.root / "a.json").read_text())[0]["url"] == site / "0"


def test_a_loss_is_logged_and_reported_but_not_raised(serve, caplog):
    report = run(Pages, args={"start_urls": [serve({"/": status(400)}).url]}, output=[])
    assert (report.ok, report.lost) == (False, 1) and "FAILED" in caplog.text


def test_a_crawl_that_stops_early_raises(endless):
    with pytest.raises(CannotContinue, match="max_time"):
        asyncio.run(gathered(crawl(Pages, args=endless, settings={"max_time": 0})))


def test_wrong_use():
    with pytest.raises(UsageError, match="'retries'"):
        asyncio.run(gathered(crawl(Pages, settings={"retrys": 1})))
    with pytest.raises(TypeError, match="args="):
        run(Pages, pages=3)
    with pytest.raises(TypeError, match="subclass of Spider"):
        run(Pages())
