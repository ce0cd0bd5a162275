"""`self.state` reflects exactly the committed pages, and holds back no more than that takes."""

import asyncio
import json
import random

import pytest

from crawler import Request, Spider
from crawler.frontier.buffer import WriteBuffer
from crawler.frontier.spider_state import StateKeeper, StateUser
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
    spider.seen.append(1)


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
        (counts, reads_it, PAGES, 1),
        (leaves_it_alone, counts, PAGES, PAGES),
        (counts, counts, 0, PAGES + 1),
    ],
)
def test_a_stop_keeps_what_can_be_kept(stopped_and_resumed, first, others, kept, counted):
    assert stopped_and_resumed(first, others) == (kept, counted)


def test_a_change_through_another_attribute_is_not_missed(stopped_and_resumed):
    def seen(self):
        if "alias" not in vars(self):
            self.alias = self.state.setdefault("seen", [])
        return self.alias

    def parse(self, response):
        self.state["begun"] = self.seen is not None
        yield response.follow("/hang", self.hang)

    result = stopped_and_resumed(counts_by_alias, counts, seen=property(seen), parse=parse)
    assert result == (0, PAGES + 1)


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


@pytest.mark.parametrize("seed", range(50))
def test_the_saved_state_reflects_exactly_the_pages_that_are_passed_on(seed):
    rng, spider, buffer = random.Random(seed), Spider(), WriteBuffer(lambda *_: False)
    spider.state = {}
    keeper, running, changes = StateKeeper(spider, [], buffer, shared=False), {}, {}

    def verify():
        saved = json.loads(buffer.batch.shared.get((Shared.SPIDER_STATE, ""), "{}"))
        passed_on = {str(n): changes[n] for n in buffer.batch.pages.spilled if changes[n]}
        assert saved == passed_on

    def end(number):
        user = running.pop(number)
        keeper.submit(user, number, Pages(spilled=[number]))
        keeper.end(user)

    for step in range(200):
        action = rng.choice(["begin", "read", "change", "end", "end", "check"])
        if action == "begin":
            running[step], changes[step] = StateUser(), 0
            keeper.begin(running[step])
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
