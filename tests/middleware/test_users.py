"""Users' own middleware."""

from crawler import Request, Response
from tests.site import moved, status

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


def test_its_own_answers_use_none_of_the_rate(serve, crawl):
    site = serve({})
    crawled = crawl(site / 1, site / 2, site / 3, middleware=f"{__name__}.Answers", rate="1/h")
    assert crawled.values() == ["mine"] * 3 and not site.log


def test_its_error_costs_one_page(serve, crawl):
    site = serve({...: "<p>ok"})
    crawled = crawl(site / "bad", site / "good", middleware=f"{__name__}.Breaks")
    [cause] = crawled.causes()
    assert crawled.values() == ["ok"] and cause.startswith("ZeroDivisionError in test_users.py:")
