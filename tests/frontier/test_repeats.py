"""What a page or start() adds when it runs again."""

import json
import time

import pytest
from pydantic import BaseModel

from crawler import Spider
from crawler.frontier import repeats
from crawler.frontier.repeats import Repeats


def added(earlier, again):
    """Each letter is an item. "-" is a gap, and "?" an item with an empty field."""

    def items(letters):
        pairs = enumerate(letters)
        return [(n, json.dumps({"v": letter.strip("?")})) for n, letter in pairs if letter != "-"]

    known = Repeats(items(earlier))
    new = [item for each in items(again) for _, item in known.take(*each, by_position=True)]
    return "".join(json.loads(item)["v"] for item in new)


@pytest.mark.parametrize(
    ("earlier", "again", "new"),
    [
        ("ab", "abc", "c"),
        ("ab", "ABc", "c"),
        ("ab", "xab", "x"),
        ("abc", "bcd", "d"),
        ("aa", "aaa", "a"),
        ("ab", "ba", ""),
        ("a-c", "AbC", "b"),
        ("abc", "A", ""),
        ("a?", "Ab", "b"),
    ],
)
def test_items_are_matched_by_content_and_then_by_position(earlier, again, new):
    assert added(earlier, again) == new


def test_only_so_many_items_wait_for_a_match(monkeypatch):
    monkeypatch.setattr(repeats, "_MOST_WAITING", 1)
    assert added("abc", "xyabc") == "y"


class Priced(BaseModel):
    n: int
    at: float


def test_a_retry_adds_the_item_that_was_lost_among_stamped_ones(serve, crawl):
    class Stamping(Spider):
        item_model = Priced

        def parse(self, response):
            yield from ({"n": n, "at": time.time()} for n in response.text.split())

    site = serve({"/": ["0 x 2", "0 1 2"]})
    assert crawl(site.url, spider=Stamping, job="x").values("n") == [0, 2]
    crawled = crawl(site.url, spider=Stamping, job="x")
    assert crawled.report.ok and crawled.values("n") == [0, 1, 2]
    assert crawled.report.tallies["changed items taken for repeats"] == 2


@pytest.mark.parametrize("keeps_its_place", [False, True])
def test_a_start_that_runs_again(crawl, keeps_its_place):
    ends = iter([2, 5])

    class Counting(Spider):
        async def start(self):
            end = next(ends)
            for n in range(self.state.get("next", 0) if keeps_its_place else 0, end):
                if keeps_its_place:
                    self.state["next"] = n + 1
                yield {"n": n, "at": time.time()}
            assert end == 5

    assert crawl(spider=Counting, job="x").values("n") == [0, 1]
    assert crawl(spider=Counting, job="x").values("n") == [0, 1, 2, 3, 4]
