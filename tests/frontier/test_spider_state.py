"""`self.state` reflects exactly the committed pages, and holds back no more than that takes."""

import asyncio
import json
import random
from collections import Counter
from dataclasses import dataclass
from datetime import date
from functools import partial

import pytest
from pydantic import BaseModel

from crawler import CloseSpider, Request, Spider
from crawler.frontier import spider_state
from crawler.frontier.aliases import has_alias
from crawler.frontier.buffer import WriteBuffer
from crawler.frontier.spider_state import StateKeeper
from crawler.runner import run
from crawler.store.batch import Pages
from crawler.store.shared_state import Shared
from tests.site import until

PAGES = 40


def leaves_it_alone(spider):
    pass


def reads_it(spider):
    assert spider.state["begun"]


def counts(spider):
    spider.state["pages"] = spider.state.get("pages", 0) + 1


def counts_by_alias(spider):
    spider.see(1)


class Shop(Spider):
    """The first product's callback does `first` and hangs. The others do `others`, and end."""

    hangs = True

    def parse(self, response):
        self.state["begun"] = True
        yield response.follow("/hang", self.hang)

    async def hang(self, response):
        type(self).first(self)
        if self.hangs:
            await response.follow("/go")
            await asyncio.sleep(60)
        yield {"p": "hung"}

    def product(self, response):
        type(self).others(self)
        yield {"p": response.url}


@pytest.fixture
def stopped_and_resumed(serve, crawl, monkeypatch):
    """Returns the number of items at the stop, and the count in the state at the very end."""
    monkeypatch.setattr(run, "GRACE", 0.05)

    def go(first, others, **attributes):
        site, ends = serve({...: ""}), []

        def start(self):
            yield site.url
            until(lambda: site.visits("/go"))
            yield from (Request(site / n, self.product) for n in range(PAGES))

        def closed(self, reason):
            ends.append(self.state.get("pages", 0) + len(self.state.get("seen", [])))

        members = {"first": first, "others": others, "start": start, "closed": closed}
        spider = type("Hanging", (Shop,), members | attributes)
        stopped = crawl(spider=spider, job="x", max_time=1.5)
        assert not stopped.report.finished
        spider.hangs = False
        assert len(crawl(spider=spider, job="x").items) == PAGES + 1
        return len(stopped.items), ends[-1]

    return go


@pytest.mark.parametrize(
    ("first", "others", "kept", "counted"),
    [
        (reads_it, reads_it, PAGES, 0),
        (counts, leaves_it_alone, PAGES, 1),
        (counts, reads_it, 0, 1),
        (leaves_it_alone, counts, PAGES, PAGES),
        (counts, counts, 0, PAGES + 1),
    ],
)
def test_a_stop_keeps_what_can_be_kept(stopped_and_resumed, first, others, kept, counted):
    assert stopped_and_resumed(first, others) == (kept, counted)


def test_a_change_through_a_helper_is_not_missed(stopped_and_resumed):
    def seen(self):
        if "helper" not in vars(self):
            self.helper = partial(list.append, self.state.setdefault("seen", []))
        return self.helper

    def parse(self, response):
        self.state["begun"] = self.see is not None
        yield response.follow("/hang", self.hang)

    result = stopped_and_resumed(counts_by_alias, counts, see=property(seen), parse=parse)
    assert result == (0, PAGES + 1)


@dataclass
class Box:
    content: object


class Model(BaseModel):
    content: list


@pytest.mark.parametrize(
    "keep",
    [
        lambda state: state,
        lambda state: state["list"][0],
        lambda state: state["tuple"][1],
        lambda state: state["box"],
        lambda state: state["box"].content,
        lambda state: state["model"].content,
    ],
)
def test_an_alias_of_any_mutable_part_is_found(keep):
    state = {"list": [{"a": 1}], "tuple": ("a", set()), "box": Box([]), "model": Model(content=[])}
    owner = {"state": state | {"day": date(2020, 1, 2), "empty": (), "counts": Counter("ab")}}
    del state
    assert not has_alias(owner, "state")
    alias = keep(owner["state"])
    assert has_alias(owner, "state")
    del alias
    assert not has_alias(owner, "state")


@pytest.mark.parametrize("closer", ["callback", "limit"])
def test_closing_the_job_keeps_the_pages_that_were_held(serve, crawl, closer):
    site, done = serve({...: ""}), []

    class Closing(Shop):
        first = counts

        def start(self):
            yield site.url
            until(lambda: site.visits("/go"))
            yield from (Request(site / n, self.product) for n in range(PAGES))
            until(lambda: len(done) == PAGES)
            yield Request(site / "last", self.last)

        def product(self, response):
            done.append(counts(self))
            yield {} if closer == "callback" else None

        def last(self, response):
            yield {}
            if closer == "callback":
                raise CloseSpider

    report = crawl(spider=Closing, limit=1 if closer == "limit" else None).report
    assert report.ok and (report.done, report.skipped) == (PAGES + 2, 1)


def test_a_brief_pause_of_start_is_used_even_when_snapshots_are_dear(monkeypatch):
    spider, buffer = Spider(), WriteBuffer(lambda *_: False)
    keeper = StateKeeper(spider, buffer, shared=False)

    async def main():
        start = await keeper.begin()
        counts(spider)
        keeper.submit(start, Pages(spilled=[1]))
        running = asyncio.create_task(keeper.run())
        monkeypatch.setattr(spider_state, "_REST", 10**9)
        await asyncio.sleep(0.15)  # past the first check, which finds start() part-way
        assert not buffer.batch.pages.spilled
        keeper.pause(start)
        running.cancel()

    monkeypatch.setattr(spider_state, "_LEAST_PATIENCE", 60)
    asyncio.run(main())
    assert buffer.batch.pages.spilled == [1]


def test_a_state_that_the_class_declares_is_exact_too(stopped_and_resumed):
    assert stopped_and_resumed(counts, counts, state={"pages": 0}) == (0, PAGES + 1)


def test_an_emptied_state_is_saved(serve, crawl):
    site = serve({"/": "", "/second": "", "/third": ["bad", "ok"]})

    class Emptying(Spider):
        def parse(self, response):
            self.state["pending"] = 1
            yield response.follow("/second", self.second)

        def second(self, response):
            self.state.clear()
            yield response.follow("/third", self.third)

        def third(self, response):
            assert response.text == "ok"
            yield {"p": len(self.state)}

    assert [crawl(site.url, spider=Emptying, job="x").values() for _ in range(2)] == [[], [0]]


def test_overlapping_callbacks_make_way_for_a_checkpoint(serve, crawl, project):
    site, written = serve({...: ""}), []

    class Overlapping(Spider):
        async def parse(self, response):
            counts(self)
            if not project.items():
                await asyncio.sleep(0.2)
                written.append(bool(project.items()))
            yield {}

    crawled = crawl(*(site / n for n in range(150)), spider=Overlapping, delay=0.02)
    assert len(crawled.items) == 150 and any(written)


def at_once(coroutine):
    """The result of a coroutine that has nothing to wait for."""
    with pytest.raises(StopIteration) as returned:
        coroutine.send(None)
    return returned.value.value


@pytest.mark.parametrize("seed", range(50))
def test_the_saved_state_reflects_exactly_the_pages_that_are_passed_on(seed):
    rng, spider, buffer = random.Random(seed), Spider(), WriteBuffer(lambda *_: False)
    spider.state = {}
    keeper, running, changes = StateKeeper(spider, buffer, shared=False), {}, {}

    def verify():
        saved = json.loads(buffer.batch.shared.get((Shared.SPIDER_STATE, ""), "{}"))
        passed_on = {str(n): changes[n] for n in buffer.batch.pages.spilled if changes[n]}
        assert saved == passed_on

    def end(number):
        user = running.pop(number)
        keeper.submit(user, Pages(spilled=[number]))
        keeper.end(user)

    for step in range(200):
        action = rng.choice(["begin", "read", "change", "end", "end", "check"])
        if action == "begin":
            running[step], changes[step] = at_once(keeper.begin()), 0
        elif action == "check":
            keeper.check()
        elif running:
            number = rng.choice(list(running))
            running[number].enter()
            if action == "end":
                end(number)
            elif action == "change":
                spider.state[str(number)] = changes[number] = changes[number] + 1
            else:
                spider.state.get("anything")
        verify()
    for number in list(running):
        end(number)
    keeper.check()
    verify()
    assert sorted(buffer.batch.pages.spilled) == sorted(changes)
