"""Users' own middleware."""

import asyncio
import time
from urllib.parse import urljoin

from crawler import Request, Response
from tests.site import after, moved, status

ONE_AT_A_TIME = {"default": {"concurrency": 1}}


class Signs:
    async def __call__(self, request, call_next):
        request.headers["X-Signature"] = "s1gned"
        return await call_next(request)


class RenewsItsToken:
    async def __call__(self, request, call_next):
        response = await call_next(request)
        if response.status == 401:
            token = await Request(response.urljoin("/token"))
            response = await call_next(request.replace(headers={"Authorization": token.text}))
        return response


class Answers:
    async def __call__(self, request, call_next):
        return Response(request.url, body=b"<p>mine")


class Breaks:
    async def __call__(self, request, call_next):
        return await call_next(request) if "bad" not in request.url else 1 / 0


def test_what_it_adds_is_sent_and_not_stored(serve, crawl, project):
    site = serve({"/": moved("/to"), "/to": "<p>"})
    crawl(site.url, job="x", middleware=f"{__name__}.Signs")
    assert {visit.headers["x-signature"] for visit in site.log} == {"s1gned"}
    assert not any(b"s1gned" in path.read_bytes() for path in project.root.rglob("job.*"))


def test_it_may_await_and_send_again_within_the_limit(serve, crawl):
    site = serve(
        {"/token": "t", ...: lambda v: "<p>ok" if "authorization" in v.headers else status(401)}
    )
    crawled = crawl(
        site / 1, site / 2, middleware=f"{__name__}.RenewsItsToken", domains=ONE_AT_A_TIME
    )
    assert (crawled.values(), site.peak) == (["ok", "ok"], 1)


def test_its_own_responses_use_none_of_the_rate(serve, crawl):
    site = serve({})
    crawled = crawl(site / 1, site / 2, site / 3, middleware=f"{__name__}.Answers", rate="1/h")
    assert crawled.values() == ["mine"] * 3 and not site.log


def test_its_error_costs_one_page(serve, crawl):
    site = serve({...: "<p>ok"})
    crawled = crawl(site / "bad", site / "good", middleware=f"{__name__}.Breaks")
    [cause] = crawled.causes()
    assert crawled.values() == ["ok"] and cause.startswith("ZeroDivisionError in test_users.py:")


class LogsInFirst:
    def __init__(self):
        self.lock, self.token = asyncio.Lock(), None

    async def __call__(self, request, call_next):
        if not request.url.endswith("/token"):
            async with self.lock:
                self.token = self.token or await Request(urljoin(request.url, "/token"))
        return await call_next(request)


class HoldsBack:
    until = None

    async def __call__(self, request, call_next):
        self.until = self.until or time.monotonic() + 0.9
        await asyncio.sleep(self.until - time.monotonic())
        return await call_next(request)


class Diverts:
    async def __call__(self, request, call_next):
        return await call_next(request.replace(url=request.url.partition("?to=")[2]))


def test_robots_txt_may_wait_for_what_it_awaits(serve, crawl):
    site = serve({...: "<p>ok"})
    assert crawl(site / 1, site / 2, middleware=f"{__name__}.LogsInFirst").values() == ["ok"] * 2


def test_requests_that_it_holds_back_do_not_leave_in_a_burst(serve, crawl):
    site = serve({...: "<p>"})
    crawl(site / 1, site / 2, site / 3, middleware=f"{__name__}.HoldsBack", delay=0.3, robots=False)
    assert site.log[-1].time - site.log[0].time > 0.4


def test_a_request_sent_elsewhere_is_under_that_domains_rule(serve, crawl):
    other = serve({...: after(0.05)}, "127.0.0.2")
    rules = {"127.0.0.1": {"headers": {"Authorization": "mine"}}, other.host: {"concurrency": 1}}
    urls = [f"http://127.0.0.1:1/?to={other / n}" for n in range(4)]
    crawl(*urls, middleware=f"{__name__}.Diverts", domains=rules, robots=False)
    assert other.peak == 1 and ["authorization" in v.headers for v in other.log] == [False] * 4
