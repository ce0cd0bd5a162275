"""The real command, killed, signalled and starved of disk."""

import resource
import signal
import time

import pytest

from tests.benchmarks.kills import survive
from tests.site import after, anchors, reply, status, until


def kill_at(project, site, path):
    """Kill the crawl once it waits for this path, and has committed all before it."""
    process = project.start_crawl()
    until(lambda: site.visits(path))
    time.sleep(0.8)
    process.kill()
    process.wait()


def test_kills_at_random_moments_leave_every_output_exact(project):
    assert survive(project, kills=6, seed=2) >= 5


def test_cookies_retries_values_and_pauses_come_back(serve, project):
    site = serve(
        {
            "/": reply("<p>home", set_cookie="id=7"),
            "/next": [status(500), status(429, retry_after=3), status(500)],
        }
    )
    project.spider(
        site.url,
        top="from datetime import date",
        body="""
        custom_settings = {"retries": 2}
        def parse(self, response):
            meta = {"day": (date(2020, 1, 2), {1})}
            yield response.follow("/next", errback=self.failed, meta=meta)
        def failed(self, failure):
            yield {"p": [self.resumed, failure.request.meta["day"] == (date(2020, 1, 2), {1})]}
        """,
    )
    process = project.start_crawl()
    until(lambda: len(site.visits("/next")) == 2)
    time.sleep(0.8)
    process.kill()
    process.wait()
    assert "Resuming" in project.crawl().err
    _, refused, last = site.visits("/next")
    assert last.time - refused.time > 2.9 and last.headers["cookie"] == "id=7"
    assert project.values() == [[True, True]]


@pytest.mark.parametrize(("idempotent", "sent", "code"), [(False, 1, 1), (True, 2, 0)])
def test_a_post_that_may_have_been_sent(serve, project, idempotent, sent, code):
    site = serve({"/order": [after(20), "<p>ok"]})
    body = f"""
    def start(self):
        yield Request("{site.url}/order", method="POST", idempotent={idempotent})
    def parse(self, response):
        yield dict()
    """
    project.spider(body=body)
    kill_at(project, site, "/order")
    finished = project.crawl()
    assert (len(site.visits()), finished.code) == (sent, code)
    assert ("outcome unknown" in finished.err) == (not idempotent)


STUCK = """
def parse(self, response):
    yield dict(p="ok")
    yield response.follow("{path}", self.stuck)
{kind}def stuck(self, response):
    time.sleep(100)
"""


@pytest.mark.parametrize(
    ("path", "kind", "number"),
    [
        ("/stall", "", signal.SIGINT),
        ("/next", "", signal.SIGTERM),
        ("/next", "async ", signal.SIGINT),
    ],
    ids=["server", "callback", "async callback"],
)
def test_a_signal_stops_whatever_is_stuck(serve, project, path, kind, number):
    site = serve({"/stall": after(100), ...: "<p>"})
    project.spider(site.url, body=STUCK.format(path=path, kind=kind), top="import time")
    process = project.start_crawl("-o", "items.json")
    until(lambda: len(site.visits()) == 2)
    time.sleep(0.3)
    process.send_signal(number)
    finished = project.wait(process, 15)
    assert (finished.code, project.values()) == (128 + number, ["ok"])
    assert '"ok"' in (project.root / "items.json").read_text()
    assert "run the same command again" in finished.err and "Traceback" not in finished.err


def test_a_second_ctrl_c_does_not_wait(serve, project):
    site = serve({"/": after(100)})
    project.spider(site.url)
    process = project.start_crawl()
    until(site.visits)
    for _ in range(2):
        process.send_signal(signal.SIGINT)
        time.sleep(0.3)
    finished = project.wait(process)
    assert finished.code == 130 and "unfinished" not in finished.err


def test_a_full_disk_stops_the_crawl_and_it_resumes_whole(serve, project):
    site = serve({"/": anchors(*range(300)), ...: lambda visit: f"<p>{visit.path * 1000}"})
    project.spider(site.url)

    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (700_000, 700_000))

    stopped = project.crawl(preexec_fn=small_disk)
    assert stopped.code == 3 and "disk full" in stopped.err and "Traceback" not in stopped.err
    assert project.crawl().code == 0
    assert project.values() == sorted(f"/{n}" * 1000 for n in range(300))


def test_a_job_is_not_run_twice_at_once(serve, project):
    go_on = []
    site = serve({"/": lambda visit: until(lambda: go_on) and "<p>ok"})
    project.spider(site.url)
    first = project.start_crawl()
    until(site.visits)
    second = project.crawl()
    go_on.append(True)
    assert second.code == 2 and "running already" in second.err
    assert (project.wait(first).code, project.values()) == (0, ["ok"])


def test_an_edited_spider_is_asked_about_and_a_renamed_callback_is_named(serve, project):
    site = serve({"/": "<p>", "/next": [after(20), "<p>"]})
    body = """
    def parse(self, response):
        yield response.follow("/next", self.NAME)
    def NAME(self, response):
        yield dict(p="ok")
    """
    project.spider(site.url, body=body.replace("NAME", "detail"))
    kill_at(project, site, "/next")
    project.spider(site.url, body=body.replace("NAME", "renamed_detail"))
    asked = project.crawl()
    assert asked.code == 2 and "--resume" in asked.err and "--fresh" in asked.err
    assert "no callback 'detail'" in project.crawl("--resume").err
    project.spider(site.url, body=body.replace("NAME", "detail"))
    assert (project.run("retry", "shop").code, project.values()) == (0, ["ok"])
    assert len(site.visits("/")) == 1


KEEPER = """
class Keeper:
    def process_item(self, item):
        return item

    def close_spider(self):
        pass
"""


@pytest.mark.parametrize(
    ("flush", "number", "asks"),
    [
        ("", signal.SIGKILL, True),
        ("", signal.SIGTERM, False),
        ("    flush = close_spider", signal.SIGKILL, False),
    ],
)
def test_rows_that_a_kill_may_have_lost_need_resume(serve, project, flush, number, asks):
    site = serve({"/": [after(20), "<p>ok"]})
    project.spider(site.url, top=KEEPER + flush)
    project.write("settings.toml", 'pipelines = ["spiders.shop.Keeper"]')
    process = project.start_crawl("--job", "night")
    until(site.visits)
    process.send_signal(number)
    process.wait()
    if asks:
        for _ in range(2):
            refused = project.crawl("--job", "night")
            assert refused.code == 2 and "Keeper" in refused.err and "flush()" in refused.err
    finished = project.crawl("--job", "night", *(["--resume"] if asks else []))
    assert (finished.code, project.values()) == (0, ["ok"])
