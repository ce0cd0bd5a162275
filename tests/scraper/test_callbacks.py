import asyncio
import threading
import time
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel

from crawler import FormRequest, HttpError, JsonRequest, Request, Retry, Spider
from tests.site import moved, status


class Offer(BaseModel):
    p: int


@dataclass
class Note:
    p: int


def plain_generator(self, response):
    yield from [{"p": 1}, Offer(p=2), None, Note(3)]


def plain_list(self, response):
    return list(plain_generator(self, response))


async def async_list(self, response):
    return plain_list(self, response)


async def async_generator(self, response):
    for output in plain_generator(self, response):
        await asyncio.sleep(0)
        yield output


def wrapped_async(self, response):
    return async_generator(self, response)


@pytest.mark.parametrize(
    "parse", [plain_generator, plain_list, async_list, async_generator, wrapped_async]
)
def test_every_kind_of_callback_and_item(serve, crawl, parse):
    spider = type("Kinds", (Spider,), {"parse": parse})
    assert crawl(serve({"/": ""}).url, spider=spider).values() == [1, 2, 3]


def test_plain_callbacks_exclude_one_another_unless_told(serve, crawl):
    site, meeting = serve({...: ""}), threading.Barrier(4, timeout=20)

    class Counting(Spider):
        count = 0

        def parse(self, response):
            count = self.count
            meeting.wait() if self.settings.parallel_callbacks else time.sleep(0.01)
            self.count = count + 1
            yield {"p": self.count}

    urls = [site / n for n in range(12)]
    assert crawl(*urls, spider=Counting).values() == list(range(1, 13))
    assert crawl(*urls, spider=Counting, parallel_callbacks=True).report.ok


def test_values_travel_and_are_taken_when_yielded(serve, crawl):
    values = {
        "offer": Offer(p=1),
        "note": Note(2),
        "rest": (date(2020, 1, 2), {1}, Decimal("1.10"), b"\xff"),
    }

    class Carrier(Spider):
        def parse(self, response):
            meta, item = {"n": 1}, {"p": [1]}
            yield response.follow("/next", self.detail, cb_kwargs=values, meta=meta)
            yield item
            meta["n"] = item["p"][0] = 2

        def detail(self, response, **arrived):
            yield {"p": [arrived == values, response.meta]}

    assert crawl(serve({...: ""}).url, spider=Carrier).items == [
        {"p": [1]},
        {"p": [True, {"n": 1, "depth": 1}]},
    ]


@pytest.mark.parametrize(
    ("output", "told"),
    [
        (lambda page: page.follow("/x", lambda response: None), "Make it a method of the spider"),
        (lambda page: page.follow("/x", meta={"page": page}), "A Response cannot be stored"),
        (lambda page: "/x", "A callback gave a str"),
        (lambda page: {"odd": object()}, "cannot be written: field 'odd'"),
    ],
)
def test_an_unusable_value_says_what_to_do_and_costs_no_other(serve, crawl, output, told):
    class Careless(Spider):
        def parse(self, response):
            yield from [{"p": 1}, output(response), {"p": 2}]

    crawled = crawl(serve({"/": ""}).url, spider=Careless)
    assert crawled.values() == [1, 2] and [told in cause for cause in crawled.causes()] == [True]


@pytest.mark.parametrize("error", [KeyError, SystemExit, asyncio.CancelledError])
@pytest.mark.parametrize("kind", ["plain", "on_loop"])
def test_a_raising_callback_keeps_what_it_gave_and_a_rerun_repeats_nothing(
    serve, crawl, error, kind
):
    site = serve({"/": ["broken", "mended"]})

    class Fragile(Spider):
        def start(self):
            yield Request(site.url, kind)

        def plain(self, response):
            yield from [{"p": 1}, {"p": 1}]
            if response.text == "broken":
                raise error
            yield from [{"p": 1}, {"p": 2}]

        async def on_loop(self, response):
            for item in self.plain(response):
                yield item

    first = crawl(spider=Fragile, job="x")
    assert first.values() == [1, 1] and f"{error.__name__} in test_callbacks.py" in str(
        first.causes()
    )
    again = crawl(spider=Fragile, job="x")
    assert again.report.ok and again.values() == [1, 1, 1, 2]


def test_a_long_callback_spills_and_a_retry_voids_that(serve, crawl):
    class Long(Spider):
        def parse(self, response):
            yield from ({"p": n} for n in range(7000))
            if response.text == "partial":
                raise Retry

    assert crawl(serve({"/": ["partial", "whole"]}).url, spider=Long).values() == list(range(7000))


def test_errbacks_and_handled_statuses(serve, crawl):
    site = serve(
        {"/418": status(418), "/400": status(400), "/401": status(401), "/500": status(500)}
    )

    class Careful(Spider):
        handle_httpstatus_list = [418, 500]

        def start(self):
            yield from (Request(site.url + path, errback=self.failed) for path in site.pages)

        def parse(self, response):
            yield {"p": response.status}

        def failed(self, failure):
            assert failure.check(HttpError) and failure.request.url == failure.response.url
            if failure.response.status == 400:
                yield {"p": -400}

    crawled = crawl(spider=Careful)
    assert (crawled.values(), crawled.causes()) == ([-400, 418, 500], {"HTTP 401": 1})
    assert len(site.visits("/500")) == 4


def test_awaited_requests_cannot_deadlock_and_are_retried(serve, crawl):
    class Awaiting(Spider):
        async def parse(self, response):
            pages = await asyncio.gather(*(response.follow("/part") for _ in range(2)))
            with pytest.raises(HttpError):
                await response.follow("/gone")
            yield {"p": [page.css("p").text() for page in pages]}

    site = serve({"/part": [status(503), "<p>ok"], "/gone": status(404), ...: ""})
    crawled = crawl(*(site / n for n in range(90)), spider=Awaiting, concurrency=1)
    assert crawled.values() == [["ok", "ok"]] * 90 and site.peak == 1


def test_dont_filter(serve, crawl):
    site = serve({"/": "<p>"})

    class Repeating(Spider):
        def parse(self, response, again=2):
            if again:
                yield response.follow("/", dont_filter=True, cb_kwargs={"again": again - 1})

    crawl(site.url, site.url, spider=Repeating)
    assert site.paths == ["/"] * 3


def test_state_that_cannot_be_saved_stops_the_crawl(serve, crawl):
    class Hoarder(Spider):
        def parse(self, response):
            self.state["lock"] = threading.Lock()

    report = crawl(serve({"/": ""}).url, spider=Hoarder).report
    assert report.exit_code == 3 and "self.state cannot be saved" in report.reason


class Paged(FormRequest):
    def __init__(self, url, page):
        super().__init__(url, formdata={"n": 1})
        self.page = page


def local_subclass(url):
    return type("Local", (FormRequest,), {})(url, formdata={"n": 1})


@pytest.mark.parametrize(
    ("make", "change", "kind", "bodies"),
    [
        (lambda url: FormRequest(url, formdata={"n": 1}), "formdata", FormRequest, ["n=1", "n=2"]),
        (
            lambda url: JsonRequest(url, data={"n": 1}),
            "data",
            JsonRequest,
            ['{"n": 1}', '{"n": 2}'],
        ),
        (lambda url: Paged(url, page=0), "formdata", Paged, ["n=1", "n=2"]),
        (local_subclass, "formdata", FormRequest, ["n=1", "n=2"]),
    ],
)
def test_a_stored_request_keeps_its_class(serve, crawl, make, change, kind, bodies):
    site = serve({"/old": moved("/", 307), "/": lambda visit: visit.body.decode()})

    class Paging(Spider):
        def start(self):
            yield make(site / "old")

        def parse(self, response):
            assert type(response.request) is kind
            assert kind is not Paged or response.request.page == 0
            yield {"p": response.text}
            yield response.request.replace(**{change: {"n": 2}})

    crawled = crawl(spider=Paging)
    assert crawled.report.ok and crawled.values() == bodies
