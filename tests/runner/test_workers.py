"""`--workers`, through the real command."""

import os
import signal
import subprocess
import textwrap
import threading
import time

from tests.runner.shop import (
    PARSE,
    child_of,
    gaps,
    is_running,
    joined,
    numbered,
    senders,
    slow_until_shared,
    write_shop,
)
from tests.site import after, reply, status, until


def test_one_site_spreads_over_all_workers_within_one_budget(serve, project):
    site = slow_until_shared(serve, 3, 0.005)
    write_shop(project, urls := numbered(site, 300), workers=3, concurrency=4)
    result = project.crawl("--workers", 3)
    assert (result.code, project.values("url")) == (0, urls)
    assert len(set(project.values("pid"))) == 3
    assert (len(site.visits()), site.peak) == (300, 4)
    assert result.err.count("shop: finished") == 1
    assert "WARNING" not in result.err


def test_a_crawl_delay_holds_when_awaited_requests_pass_a_domain_back_and_forth(serve, project):
    site = slow_until_shared(serve)
    slow = serve({"/robots.txt": "User-agent: *\nCrawl-delay: 0.2", ...: "<p>ok"}, "127.0.0.2")
    body = f"""
    async def parse(self, response):
        if self.asked < 2 and response.url.startswith({site.url!r}):
            self.asked += 1
            yield {{"status": (await Request({slow / "awaited"!r})).status}}
    asked = 0
    """
    write_shop(project, numbered(site, 300) + numbered(slow, 4), body=textwrap.dedent(body))
    assert project.crawl("--workers", 2).code == 0
    assert project.values("status") == [200] * 4
    assert len(senders(slow.visits())) == 2
    assert slow.peak == 1
    assert min(gaps(slow.visits())) > 0.1  # a loaded machine delays one more than the next


def test_a_delay_is_the_jobs_and_not_each_workers(serve, project):
    site = serve({...: "<p>ok"})
    write_shop(project, numbered(site, 80), delay=0.015, robots="false")
    assert project.crawl("--workers", 2).code == 0
    assert sum(gaps(site.visits())) > 0.8 * 79 * 0.015


def test_one_workers_retry_after_pauses_all(serve, project):
    refused = []

    def page(visit):
        if not refused and len(senders(site.visits())) == 2:
            refused.append(visit.time)
            return status(429, retry_after=2)
        time.sleep(0 if refused and visit.time > refused[0] + 2 else 0.15)
        return "<p>ok"

    site = serve({...: page})
    write_shop(project, numbered(site, 200))
    assert project.crawl("--workers", 2).code == 0
    assert [v.path for v in site.visits() if 1 < v.time - refused[0] < 2] == []
    assert len(project.items()) == 200


def test_a_dead_worker_is_replaced_and_its_requests_are_not_lost(serve, project):
    gate = threading.Event()
    site = serve({...: lambda visit: after(0 if gate.is_set() else 0.2)(visit)})
    write_shop(project, urls := numbered(site, 400))
    process = project.start_crawl("--workers", 2)
    child = child_of(process, project)
    until(lambda: child in senders(site.visits()))
    os.kill(child, signal.SIGKILL)
    until(lambda: len(joined(project)) == 3)
    gate.set()
    result = project.wait(process, 15)  # sooner than the lease
    assert (result.code, project.values("url")) == (0, urls)
    assert "is replaced" in result.err


def test_workers_exit_with_their_parent(serve, project):
    site = serve({...: after(1)})
    write_shop(project, numbered(site, 500))
    process = project.start_crawl("--workers", 2)
    child = child_of(process, project)
    assert is_running(child)
    process.kill()
    assert until(lambda: not is_running(child))


def test_ctrl_c_stops_all_and_the_same_command_goes_on(serve, project):
    site = serve({...: after(0.2)})
    write_shop(project, urls := numbered(site, 300))
    process = project.start_crawl("--workers", 2, start_new_session=True)
    until(lambda: len(senders(site.visits())) == 2)
    os.killpg(process.pid, signal.SIGINT)
    result = project.wait(process)
    assert (result.code, "Traceback" in result.err) == (130, False)
    assert not any(map(is_running, joined(project)))
    site.pages[...] = "<p>ok"
    assert project.crawl("--workers", 2).code == 0
    assert project.values("url") == urls


def test_the_limit_is_exact_and_each_worker_has_time_to_close(serve, project):
    site = slow_until_shared(serve)
    closed = f"""
    import crawler.runner.run
    crawler.runner.run.GRACE = 0.1

    def closed(self, reason):
        if os.getppid() == {os.getpid()}:
            raise KeyError(reason)
        time.sleep(0.5)
        raise ValueError(reason)
    """
    write_shop(project, numbered(site, 400), body=PARSE + textwrap.dedent(closed))
    result = project.crawl("--workers", 2, "--limit", 201)
    assert len(set(project.values("url"))) == len(project.items()) == 201
    assert "ValueError: --limit" in result.err and "KeyError: '--limit'" in result.err
    assert (result.code, result.err.count("while closing")) == (1, 2)


def test_one_login_holds_for_all_and_is_renewed_once(serve, project):
    def log_in(visit):
        number = len(site.visits("/login"))
        return reply(str(number), set_cookie=f"session={number}")

    def page(visit):
        shared = len(senders(site.visits())) == 2
        time.sleep(0.01 if shared else 0.2)
        if shared and len(site.visits()) > 100:
            valid[:] = ["2"]
        given = visit.headers.get("token"), visit.headers.get("cookie")
        return "<p>ok" if given == (valid[0], f"session={valid[0]}") else status(401)

    site, valid = serve({"/login": log_in, ...: page}), ["1"]
    login = f"""
    async def login(self):
        return {{"Token": (await Request({site / "login"!r})).text}}
    """
    write_shop(project, urls := numbered(site, 250), body=PARSE + textwrap.dedent(login))
    assert (project.crawl("--workers", 2).code, project.values("url")) == (0, urls)
    assert len(set(project.values("pid"))) == len(site.visits("/login")) == 2


def test_state_is_an_error_even_if_only_another_worker_uses_it(serve, project):
    site = serve({...: after(0.05)})
    body = f"""
    def parse(self, response):
        if os.getppid() != {os.getpid()}:
            self.state["seen"] = 1
    """
    write_shop(project, numbered(site, 1000), body=textwrap.dedent(body))
    result = project.crawl("--workers", 2)
    assert result.code == 3
    assert "self.state, which several workers cannot share" in result.err


def test_a_callback_may_block_the_event_loop_for_longer_than_the_lease(serve, project, monkeypatch):
    monkeypatch.setenv("PYTHONASYNCIODEBUG", "1")  # which reports a loop used from another thread
    site = serve({...: "<p>ok"})
    body = """
    async def parse(self, response):
        time.sleep(2.5)
        yield {"url": response.url}
    """
    write_shop(project, [site / "slow"], body=textwrap.dedent(body), lease=2)
    finished = project.wait(project.start_crawl("--workers", 2), 30)
    assert finished.code == 0 and "Traceback" not in finished.err
    assert (len(project.items()), site.paths) == (1, ["/slow"])


def test_workers_that_were_started_ahead_go_when_the_command_is_refused(project):
    command = project.start("crawl", "missing", "--workers", "3", stdout=subprocess.PIPE)
    command.communicate(timeout=30)  # the pipe ends only when every worker has gone
    finished = project.wait(command)
    assert finished.code == 2 and finished.err.count("There is no spider") == 1


def test_a_worker_that_dies_with_rows_in_a_pipeline_fails_the_job(serve, project):
    site = slow_until_shared(serve)
    body = PARSE + "def process_item(self, item): return item\ndef close_spider(self): pass"
    write_shop(project, numbered(site, 300), body=body)
    command = project.start_crawl("--workers", 2, "-s", "pipelines=spiders.shop.Shop")
    [worker] = until(lambda: set(senders(site.visits())) - {command.pid})
    os.kill(worker, signal.SIGKILL)
    finished = project.wait(command)
    assert finished.code == 1 and "did not close Shop, which has no flush()" in finished.err
