"""`--store postgresql://...`, through the real command. Each process stands for a machine."""

import json
import random
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from crawler import UsageError
from crawler.jobs import JobOptions, shared
from crawler.store import metadata
from tests.benchmarks import chaos
from tests.runner.shop import PARSE, numbered, senders, write_shop
from tests.site import after, anchors, reply, status, until
from tests.store.databases import PASSWORD, running_server, server  # noqa: F401

# ruff: noqa: F811


def test_kills_a_freeze_and_a_restart_leave_each_item_once(project, server):
    outcome = chaos.run(project, server, items=1000, kills=1, lease=2, latency=0.3)
    assert outcome.is_right(1000), outcome


def test_a_job_from_start_to_retry_and_a_fresh_one(serve, project, server, monkeypatch):
    site = serve({"/": anchors("a", "b"), "/a": "<p>a", "/b": [status(400), "<p>b"]})
    project.spider(site.url)
    monkeypatch.setenv("CRAWLER_STORE", server.url)
    results = [project.crawl("-L", "debug", "--logfile", "log", "--report", "report.json")]
    assert (results[0].code, project.values()) == (1, ["a"])

    results.append(failures := project.run("failures", "shop"))
    assert "HTTP 400" in failures.out and site / "b" in failures.out
    results.append(why := project.run("why", "shop", site / "b"))
    assert f"found on {site.url}" in why.out
    results.append(retry := project.run("retry", "shop", "-s", "output=items.jsonl"))
    assert (retry.code, project.values()) == (0, ["a", "b"])

    (project.root / "spiders").rename(project.root / "away")
    results.append(export := project.run("export", "shop"))
    assert [json.loads(line) for line in export.out.splitlines()] == project.items()
    (project.root / "away").rename(project.root / "spiders")

    results.append(project.crawl("--fresh", "--limit", 1))
    new, old = server.schemas()
    assert server.query(f"SELECT COUNT(*) FROM {new}.items") == [(1,)]
    assert server.query(f"SELECT data ->> 'p' FROM {old}.items WHERE id > 1") == [("a",), ("b",)]
    files = [(project.root / name).read_text() for name in ("log", "report.json")]
    assert PASSWORD not in "".join([*files, *(each.out + each.err for each in results)])


def test_others_join_a_running_job_but_cannot_replace_it(serve, project, server):
    site = serve({...: after(0.4)})
    closed = "def closed(self, reason): pass"  # which makes resuming a question, but not joining
    write_shop(project, urls := numbered(site, 800), workers=1, body=PARSE + closed)
    first = project.start_crawl("--store", server.url)
    until(site.visits)
    fresh = project.crawl("--store", server.url, "--fresh")
    assert (fresh.code, "leave out --fresh" in fresh.err) == (2, True)
    second = project.start_crawl("--store", server.url, "--workers", 2)
    until(lambda: len(senders(site.visits())) == 3)
    assert "3 workers" in project.run("status", "shop", "--store", server.url).out
    first.send_signal(signal.SIGTERM)
    assert project.wait(first).code == 143
    site.pages[...] = "<p>ok"
    assert (project.wait(second).code, project.values("url")) == (0, urls)


def test_restarts_while_the_job_closes_cost_nothing(serve, project, server):
    site = serve({...: "<p>ok"})
    # From the end of the crawl, each kind of statement loses its connection the first time.
    closed = """
    def parse(self, response):
        yield {"url": response.url}

    def closed(self, reason):
        from crawler.store.postgres import Postgres
        cursor, seen = Postgres._cursor, set()

        def cut_once(database, sql, parameters):
            if sql not in seen:
                seen.add(sql)
                with database._connect() as other:
                    pid = database._connection.info.backend_pid
                    other.execute("SELECT pg_terminate_backend(%s)", [pid])
            return cursor(database, sql, parameters)

        Postgres._cursor = cut_once
    """
    project.spider(*(urls := numbered(site, 20)), body=closed)
    result = project.crawl("--store", server.url, "-o", "items.json")
    assert (result.code, project.values("url")) == (0, urls)
    assert json.loads((project.root / "items.json").read_text()) == project.items()


def test_a_restart_counts_no_stat_twice_and_a_huge_cookie_is_no_harm(serve, project, server):
    cookie = f"{random.Random(0).randbytes(1900).hex()}=1"
    site = serve({"/0": reply("<p>ok", set_cookie=cookie), ...: "<p>ok"})
    body = """
def parse(self, response):
    self.stats["pages"] += 1
    yield {"url": response.url}
"""
    write_shop(project, urls := numbered(site, 30), workers=1, body=body, delay=0.03)
    process = project.start_crawl("--store", server.url)
    counted = "SELECT n FROM crawler_shop.counts WHERE kind = 'stat'"
    until(lambda: site.visits() and server.query(counted))
    server.restart()
    assert (project.wait(process).code, project.values("url")) == (0, urls)
    assert server.query(counted)[0][0] <= len(site.visits())


def test_while_the_store_is_away_workers_rest_and_obey_a_signal(serve, project, server):
    site = serve({...: "<p>ok"})
    write_shop(project, numbered(site, 500), lease=1, delay=0.1)
    process = project.start_crawl("--store", server.url, "--workers", 2)
    until(site.visits)
    server.stop()
    until(lambda: "The store is away" in process.logs[1].read_text())
    until(lambda: time.monotonic() - site.visits()[-1].time > 0.5)
    assert len(site.visits()) < 30  # the owner has 64 in hand, but its share may be another's
    process.send_signal(signal.SIGINT)
    result = project.wait(process, 20)
    assert result.code == 130
    assert "Traceback" not in result.err and PASSWORD not in result.err


def test_a_piped_list_that_is_cut_off_is_not_taken_for_whole(serve, project, server):
    site = serve({...: "<p>ok"})
    project.spider()
    process = project.start_crawl("--store", server.url, "--urls", "-", stdin=subprocess.PIPE)
    with process.stdin:
        process.stdin.write("".join(f"{url}\n" for url in numbered(site, 200)).encode())
        process.stdin.flush()
        until(site.visits)
        server.restart()
        result = project.wait(process)
    assert (result.code, "cannot be read again" in result.err) == (3, True)


def test_a_job_that_is_refused_at_its_start_leaves_nothing(project, server):
    broken = """
    class Broken:
        def open_spider(self): 1 / 0
        def process_item(self, item): return item
    """
    project.write("pipelines/broken.py", broken)
    project.spider()
    result = project.crawl("--store", server.url, "-s", 'pipelines=["pipelines.broken.Broken"]')
    assert (result.code, "ZeroDivisionError" in result.err, server.schemas()) == (2, True, [])


def test_the_same_command_starts_a_new_job_unless_it_is_named(serve, here, cli, server):
    site = serve({"/": ["<p>1", "<p>2", "<p>3"]})
    here.spider(site.url)
    command = ["crawl", "shop", "-o", "items.jsonl", "--store", server.url]
    assert [cli(*command).code for _ in range(2)] == [0, 0]
    assert here.values() == ["1", "2"] and len(server.schemas()) == 2
    assert ["is finished" in cli(*command, "--job", "x").err for _ in range(2)] == [False, True]
    assert here.values() == ["1", "2", "3"]


def test_a_finished_job_makes_way_only_once_it_is_left(server, monkeypatch):
    monkeypatch.setattr(shared, "LEAVING", 0.2)
    jobs = shared.SharedJobs(server.url, "shop", Path())
    first = jobs.for_crawl(JobOptions())
    with first.held:
        first.store.put(metadata.FINISHED, 1)
        with pytest.raises(UsageError, match="still has it open"):
            jobs.for_crawl(JobOptions())
    monkeypatch.setattr(shared, "LEAVING", 20)
    with ThreadPoolExecutor() as machines:
        together = list(machines.map(jobs.for_crawl, [JobOptions()] * 4))
    for job in together:
        job.held.close()
    assert sorted(job.is_new for job in together) == [False, False, False, True]
