"""Every way into the spider is judged alike, and no fault or exit passes for a success."""

import asyncio
import itertools
import sys

import pytest

from crawler import Blocked, CloseSpider, Request, Retry, Spider, UsageError
from crawler.downloader import aiohttp_transport, httpx_pools
from crawler.events import AttemptEnded
from crawler.frontier import duplicates
from crawler.limits.limiter import Limiter
from crawler.reporting.log import EventLog
from tests.conftest import Follower
from tests.site import anchors, reply, status


@pytest.mark.parametrize(
    ("code", "handled"), [(200, []), (403, [403]), (404, [404]), (500, [500]), (400, [])]
)
def test_blocked_slows_the_domain_wherever_it_is_raised(serve, crawl, monkeypatch, code, handled):
    refusals = []
    monkeypatch.setattr(Limiter, "refused", lambda *arguments: refusals.append(arguments))
    site = serve({"/": anchors("page"), "/page": [reply("captcha", code), "ok"]})

    class Wary(Spider):
        handle_httpstatus_list = handled

        def parse(self, response):
            yield from response.follow_all(css="a", callback=self.page, errback=self.failed)

        def page(self, response):
            if response.text == "captcha":
                raise Blocked
            yield {"p": response.text}

        def failed(self, failure):
            raise Blocked

    crawled = crawl(site.url, spider=Wary, retries=0)
    assert crawled.report.ok and crawled.values() == ["ok"]
    assert len(refusals) == crawled.report.tallies["refusals"] == 1


def test_an_errback_that_keeps_asking_for_a_retry_ends(serve, crawl):
    site = serve({"/": status(400)})

    class Stubborn(Spider):
        def start(self):
            yield Request(site.url, errback=self.failed)

        def failed(self, failure):
            raise Retry

    causes = crawl(spider=Stubborn, retries=2).causes()
    assert causes == {"the spider asked for more retries than `retries`": 1}
    assert len(site.visits()) == 3


class Closes:
    path = ""

    async def __call__(self, request, call_next):
        if request.url.endswith(self.path):
            raise CloseSpider("budget spent")
        return await call_next(request)


@pytest.mark.parametrize("path", ["/robots.txt", "/login", "/from-start", "/page", "/awaited"])
def test_a_middleware_may_close_the_spider_at_any_request(serve, crawl, monkeypatch, path):
    monkeypatch.setattr(Closes, "path", path)
    site = serve({...: ""})

    class Busy(Spider):
        async def login(self):
            await Request(site / "login")

        async def start(self):
            await Request(site / "from-start")
            yield site / "page"

        async def parse(self, response):
            await response.follow("/awaited")

    report = crawl(spider=Busy, middleware=f"{__name__}.Closes", min_items=0).report
    assert (report.ok, report.reason, report.lost, report.done) == (True, "budget spent", 0, 0)


def leave(*_):
    sys.exit()


async def leave_async(self, *_):
    sys.exit()


async def leave_in_login(self):
    sys.exit()


async def cancel(*_):
    raise asyncio.CancelledError


class Hooks:
    def process_item(self, item):
        return item

    async def __call__(self, request, call_next):
        return await call_next(request)


@pytest.mark.parametrize(
    ("hook", "code"),
    [
        ("process_item", leave),
        ("process_item", leave_async),
        ("process_item", cancel),
        ("close_spider", leave),
        ("close_spider", leave_async),
        ("__call__", leave_async),
        ("__call__", cancel),
        ("closed", leave),
        ("closed", leave_async),
        ("login", leave_in_login),
    ],
)
def test_an_exit_in_user_code_is_no_success(serve, crawl, monkeypatch, caplog, hook, code):
    spider = type("Leaving", (Follower,), {})
    monkeypatch.setattr(spider if hook in ("closed", "login") else Hooks, hook, code, False)
    parts = dict.fromkeys(["pipelines", "middleware"], f"{__name__}.Hooks")
    report = crawl(serve({"/": "<p>"}).url, spider=spider, min_items=0, **parts).report
    assert report.exit_code == (3 if hook == "login" else 1)
    assert ("CancelledError" if code is cancel else "SystemExit") in caplog.text


@pytest.mark.parametrize(("hook", "code"), [("__init__", leave), ("open_spider", leave_async)])
def test_an_exit_before_the_crawl_is_wrong_usage(serve, crawl, monkeypatch, hook, code):
    monkeypatch.setattr(Hooks, hook, code, raising=False)
    with pytest.raises(UsageError, match="SystemExit"):
        crawl(serve({}).url, pipelines=f"{__name__}.Hooks")


def test_an_exit_in_a_task_of_the_users_is_no_success(serve, project):
    body = """
    async def parse(self, response):
        async def leave():
            sys.exit()
        await asyncio.gather(leave())
    """
    project.spider(serve({"/": ""}).url, body=body, top="import asyncio, sys")
    finished = project.crawl()
    assert finished.code == 3 and "SystemExit in shop.py" in finished.err


@pytest.mark.parametrize("middleware", [[], [f"{__name__}.Hooks"]])
@pytest.mark.parametrize(
    ("transport", "part", "name"),
    [("aiohttp", aiohttp_transport, "_head"), ("httpx", httpx_pools.ConnectionPools, "acquire")],
)
def test_a_fault_of_our_own_stops_the_crawl_and_costs_no_page(
    serve, crawl, monkeypatch, caplog, transport, part, name, middleware
):
    site, options = serve({"/": "<p>ok"}), {"transport": transport, "middleware": middleware}
    with monkeypatch.context() as broken:
        broken.setattr(part, name, lambda *_: 1 / 0)
        report = crawl(site.url, job="x", **options).report
    assert (report.exit_code, report.lost) == (3, 0) and "Traceback" in caplog.text
    assert report.reason.startswith("a fault in crawler itself, ZeroDivisionError")
    assert crawl(site.url, job="x", **options).values() == ["ok"]


class Slips:
    async def __call__(self, request, call_next):
        request.url = "no URL" if request.url.endswith("/bad") else request.url
        return await call_next(request)


def test_a_slip_in_a_middlewares_request_costs_only_that_page(serve, crawl):
    site = serve({...: "<p>ok"})
    crawled = crawl(site / "bad", site / "good", middleware=f"{__name__}.Slips")
    [cause] = crawled.causes()
    assert crawled.values() == ["ok"] and cause.startswith("ValueError in test_lifecycle.py")


def test_an_event_has_the_request_as_sent_and_the_response_as_it_came(serve, crawl, monkeypatch):
    events = []
    monkeypatch.setattr(
        EventLog, "subscribe", lambda _, to: to.subscribe(AttemptEnded, events.append)
    )
    site = serve({"/": [status(500, set_cookie="id=7"), "<p>ok"]})
    crawl(site / "#top", robots=False)
    assert [(event.outcome.name, event.attempt.wire_response.status) for event in events] == [
        ("server error", 500),
        ("success", 200),
    ]
    sent = events[1].attempt.wire_request
    assert sent.url == site / "" and (b"Cookie", b"id=7") in sent.headers


def test_an_errback_that_keeps_saying_blocked_uses_up_its_retries(serve, crawl):
    site = serve({"/": status(404)})

    class Suspicious(Spider):
        def start(self):
            yield Request(site.url, errback=self.failed)

        def failed(self, failure):
            raise Blocked

    assert crawl(spider=Suspicious, retries=1, robots=False).report.lost == 1
    assert len(site.visits()) == 2


class ClosesAfter:
    def process_item(self, item):
        raise CloseSpider("enough")

    async def __call__(self, request, call_next):
        await call_next(request)
        raise CloseSpider("enough")


def test_a_post_after_which_a_middleware_closes_is_no_loss(serve, crawl):
    request = Request(serve({"/": ""}).url, method="POST")
    spider = type("Poster", (Follower,), {"start": lambda self: [request]})
    crawled = crawl(spider=spider, middleware=f"{__name__}.ClosesAfter", robots=False, min_items=0)
    assert crawled.report.ok and crawled.causes("skipped") == {"closed early: enough": 1}


def test_a_pipeline_may_close_an_endless_start(crawl):
    spider = type("Endless", (Spider,), {"start": lambda self: itertools.repeat({"p": 1})})
    report = crawl(spider=spider, pipelines=f"{__name__}.ClosesAfter", max_time=20).report
    assert (report.finished, report.reason) == (True, "enough")


def test_what_is_assigned_to_a_request_or_a_retry_is_converted(serve, crawl):
    site = serve({"/": ["again", "go"], "/api": lambda visit: visit.body.decode()})

    class Casual(Spider):
        async def parse(self, response):
            if response.text == "again":
                raise Retry(after="0")
            request = response.follow("/api")
            request.method, request.body, request.headers = "put", "text", {"X-A": 1}
            yield {"p": (await request).text}

    assert crawl(site.url, spider=Casual).values() == ["text"]


@pytest.mark.parametrize("remembered", [0, 1000])
@pytest.mark.parametrize(
    ("again", "is_handled"),
    [
        (lambda request: request.replace(priority=-1), False),
        (lambda request: Request("http://127.0.0.2:1/off-site"), False),
        (lambda request: request.replace(url=request.url + "mirror"), True),
    ],
    ids=["duplicate", "skipped", "new"],
)
def test_an_errback_that_gives_nothing_new_has_handled_nothing(
    serve, crawl, monkeypatch, again, is_handled, remembered
):
    monkeypatch.setattr(duplicates, "RECENT_KEYS", remembered)
    site = serve({"/": status(400), "/mirror": "<p>ok"})

    class Trying(Follower):
        allowed_domains = [site.host]

        def start(self):
            yield Request(site.url, errback=self.failed)

        def failed(self, failure):
            yield again(failure.request)

    assert crawl(spider=Trying).causes() == ({} if is_handled else {"HTTP 400": 1})
