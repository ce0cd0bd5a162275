"""User code that hangs, or that kills the process."""

import asyncio
import contextlib
import json
import os
import signal
import subprocess
import threading
import time

import pytest

from crawler import Request, supervisor
from crawler.usercode import CallbackTimeout
from tests.engine.shop import SHOP, Shop, index, paths, product
from tests.site import after, until

ALL_BUT_ONE = [path for path in paths(20) if path != "/p/7"]
TOP = """import asyncio, ctypes, os, re, resource, time
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))"""


@pytest.fixture
def site(serve):
    return serve({"/": index(20), ...: product})


@pytest.fixture
def never():
    """An event that stuck threads wait for. They are let go after the test."""
    event = threading.Event()
    yield event
    event.set()


def at_one_page(line, kind=""):
    head = "def product(self, response):"
    return SHOP.replace(head, f"{kind}{head}\n    if response.url.endswith('/p/7'): {line}")


def assert_stuck_in(crawled, file):
    [(cause, count)] = crawled.causes().items()
    assert cause.startswith(f"no progress in {file}:") and count == 1
    assert (crawled.report.exit_code, crawled.values()) == (1, ALL_BUT_ONE)


@pytest.mark.parametrize("parallel", [False, True])
@pytest.mark.parametrize("how", ["blocks", "loops"])
def test_a_stuck_plain_callback_costs_only_its_page(site, crawl, never, how, parallel):
    class Stuck(Shop):
        def product(self, response):
            while response.url.endswith("/p/7") and not never.is_set():
                how == "blocks" and never.wait()
            yield from super().product(response)

    crawled = crawl(site.url, spider=Stuck, callback_timeout=1, parallel_callbacks=parallel)
    assert_stuck_in(crawled, "test_stuck.py")


def test_a_stuck_async_callback_is_named_first(site, crawl, monkeypatch, caplog):
    class Stuck(Shop):
        async def product(self, response):
            if response.url.endswith("/p/7"):
                await asyncio.Event().wait()
            yield {"p": response.css("p::text").get()}

    monkeypatch.setattr(supervisor, "NAMED_AFTER", 0.5)
    assert_stuck_in(crawl(site.url, spider=Stuck, callback_timeout=1), "test_stuck.py")
    line = Stuck.product.__code__.co_firstlineno + 2
    assert f"No progress for 0.5 s with {site.url}/p/7, in test_stuck.py:{line}." in caplog.text


@pytest.mark.parametrize("times", [1, 10**9], ids=["once", "for ever"])
def test_an_async_callback_that_swallows_the_exception_is_lost_too(site, crawl, times):
    class Stuck(Shop):
        async def product(self, response):
            for _ in range(times if response.url.endswith("/p/7") else 0):
                with contextlib.suppress(CallbackTimeout):
                    await asyncio.Event().wait()
            yield {"p": response.css("p::text").get()}

    assert_stuck_in(crawl(site.url, spider=Stuck, callback_timeout=0.5), "test_stuck.py")


def test_a_thread_that_swallows_the_exception_gets_it_again(site, crawl, never):
    swallowed = []

    class Stuck(Shop):
        def product(self, response):
            while response.url.endswith("/p/7") and len(swallowed) < 2:
                try:
                    while not never.is_set():
                        time.sleep(0.01)
                except CallbackTimeout:
                    swallowed.append(True)
            yield from super().product(response)

        def closed(self, reason):
            time.sleep(0.5)

    assert_stuck_in(crawl(site.url, spider=Stuck, callback_timeout=1), "test_stuck.py")
    assert len(swallowed) == 2


def test_yielding_and_waiting_for_the_crawler_are_progress(serve, crawl):
    class Slow(Shop):
        def parse(self, response):
            for _ in range(8):
                time.sleep(0.2)
                yield {"p": "plain"}
            yield response.follow("/a", self.awaiting)

        async def awaiting(self, response):
            yield {"p": (await Request(response.urljoin("/slow"))).css("p::text").get()}

    site = serve({"/slow": after(1.5), ...: "<p>x"})
    assert crawl(site.url, spider=Slow, callback_timeout=1).values() == ["ok", *["plain"] * 8]


@pytest.mark.parametrize(
    ("kind", "line"), [("", "time.sleep(1e6)"), ("async ", "await asyncio.sleep(1e6)")]
)
def test_a_stuck_pipeline_costs_only_its_page(site, project, kind, line):
    project.spider(site.url, body=SHOP)
    project.write(
        "pipelines/db.py",
        f"""
        import asyncio, time
        class Db:
            {kind}def process_item(self, item):
                if item["p"] == "/p/7": {line}
                return item
        """,
    )
    finished = project.crawl("-s", "pipelines=pipelines.db.Db", "-s", "callback_timeout=1")
    assert (finished.code, project.values()) == (1, ALL_BUT_ONE)
    assert "no progress in db.py:5" in finished.err


@pytest.mark.parametrize("line", ["time.sleep(1e6)", "await asyncio.to_thread(time.sleep, 1e6)"])
def test_an_async_callback_that_blocks_costs_only_its_page(site, project, line):
    others_wait = "    await asyncio.sleep(0.2), await asyncio.sleep(0.2)\n    yield {"
    body = at_one_page(line, "async ").replace("    yield {", others_wait)
    project.spider(site.url, body=body, top=TOP)
    finished = project.crawl("-s", "callback_timeout=1")
    assert (finished.code, project.values()) == (1, ALL_BUT_ONE)


def test_a_page_that_kills_the_process_is_given_up_and_those_beside_it_are_spared(site, project):
    body = at_one_page("time.sleep(0.1), os.kill(os.getpid(), 9)")
    project.spider(site.url, body=body.replace("yield {", "time.sleep(0.2); yield {"), top=TOP)
    runs = [project.crawl("-s", "parallel_callbacks=true") for _ in range(4)]
    assert [run.code < 0 for run in runs] == [True, True, True, False]
    assert (runs[-1].code, project.values()) == (1, ALL_BUT_ONE)
    assert f"died 3 times while working on it, such as {site.url}/p/7" in runs[-1].err
    project.spider(site.url, body=SHOP)
    assert (project.run("retry", "shop").code, project.values()) == (0, paths(20))


def test_a_page_that_kills_workers_is_given_up(serve, project):
    def page(visit):  # slowly, until the worker has joined in
        time.sleep(0 if (project.root / "first").exists() else 0.3)
        return product(visit)

    site = serve({"/": index(300), ...: page})
    in_a_worker = "os.getppid() != PYTEST and not os.path.exists('first') and open('first', 'x')"
    body = SHOP.replace(
        "def product(self, response):",
        f"""def product(self, response):
    if first := {in_a_worker}:
        first.write(response.url), first.close()
    if os.path.exists('first') and open('first').read() == response.url:
        ctypes.string_at(0)""",
    )
    project.spider(site.url, body=body, top=f"{TOP}\nPYTEST = {os.getpid()}")
    codes = (project.crawl("--workers", 2, "-s", "adaptive=false").code for _ in range(3))
    assert next(code for code in codes if code >= 0) == 1 and len(project.items()) == 299


def test_kills_while_a_callback_awaits_cost_no_page(site, project):
    line = "open('waits', 'w').close(), await asyncio.sleep(0 if os.path.exists('go') else 1e6)"
    project.spider(site.url, body=at_one_page(line, "async "), top=TOP)
    for _ in range(3):
        process = project.start_crawl()
        until((project.root / "waits").exists)
        time.sleep(0.2)
        process.kill(), process.wait(), (project.root / "waits").unlink()
    project.write("go", "")
    assert (project.crawl().code, project.values()) == (0, paths(20))


def test_native_code_that_keeps_the_gil_ends_the_process(site, project):
    top = f"{TOP}\nfrom crawler.cli import stopping\nstopping._LEAST_FROZEN = 1"
    project.spider(site.url, body=at_one_page("re.match('(a+)+b', 'a' * 99)"), top=top)
    finished = project.crawl("-s", "callback_timeout=1")
    assert finished.code == -signal.SIGPROF and "in product" in finished.err


@pytest.mark.parametrize(
    "member",
    [
        "def process_item(self, item): time.sleep(1e6)",
        "async def process_item(self, item): time.sleep(1e6)",
        "async def close_spider(self): time.sleep(1e6)",
        "async def flush(self): time.sleep(1e6)",
        "def open_spider(self): time.sleep(1e6)",
    ],
)
def test_max_time_ends_the_run_whatever_a_pipeline_does(site, project, member):
    top = "from crawler.runner import crawl\ncrawl._CLOSING_AFTER_MAX_TIME = 0.5"
    project.spider(site.url, body=SHOP, top=top)
    members = ["def process_item(self, item): return item", "def close_spider(self): pass", member]
    project.write("pipelines/db.py", "\n    ".join(["import time\nclass Db:", *members]))
    finished = project.crawl("-s", "pipelines=pipelines.db.Db", "-s", "max_time=1.5")
    assert finished.code in ((1, 3) if "close_spider" in member else (3,))
    assert "Abandoned" not in finished.err


@pytest.mark.parametrize("stderr", [subprocess.DEVNULL, subprocess.STDOUT], ids=["alone", "2>&1"])
def test_sigterm_ends_a_crawl_whose_reader_has_stalled(serve, project, stderr):
    site = serve({"/": index(100), ...: "<p>" + "x" * 5000})
    project.spider(site.url, body=SHOP)
    pipes = {"stdout": subprocess.PIPE, "stderr": stderr}
    process = project.start_crawl("-o", "-", "--report", "report.json", **pipes)
    with contextlib.closing(process.stdout):
        until(lambda: len(site.visits()) > 100)
        process.terminate()
        assert process.wait(30) == 143
    items = json.loads((project.root / "report.json").read_text())["items"]
    assert len(project.items()) == items > 0
