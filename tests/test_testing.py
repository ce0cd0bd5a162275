import httpx
import pytest

from crawler import Spider
from crawler.testing import fake_response, run_callback, run_spider

pytestmark = pytest.mark.usefixtures("here")

HOME = "https://shop.invalid/"


class Shop(Spider):
    start_urls = [HOME]
    custom_settings = {"delay": 60}
    factor: int = 1

    def parse(self, response):
        yield from response.follow_all(css="a", callback=self.product, cb_kwargs={"shelf": "A"})

    async def product(self, response, shelf):
        yield {"shelf": shelf, "price": response.css("b").number() * self.factor}


def test_a_callback_on_a_saved_page(here):
    page = here.write("page.html", '<meta charset="gbk"><a href="茶">茶</a>'.encode("gbk"))
    response = fake_response(page, HOME)
    result = run_callback(Shop, response)
    assert response.css("a").text() == "茶" and not result.items
    assert [request.url for request in result.requests] == [HOME + "%E8%8C%B6"]


def test_an_async_callback_with_arguments():
    response = fake_response("<b>$4", cb_kwargs={"shelf": "B"})
    assert run_callback(Shop, response, "product", factor=2).items == [{"shelf": "B", "price": 8}]


def test_a_callbacks_error_reaches_the_test():
    with pytest.raises(TypeError, match="NoneType"):
        run_callback(Shop, fake_response("no price", cb_kwargs={"shelf": "B"}), "product")


def test_a_response_of_any_kind():
    response = fake_response(httpx.Response(201, json={"a": 1}))
    assert (response.status, response.json()) == (201, {"a": 1})


def test_a_whole_spider_with_its_pipelines(here):
    here.write("settings.toml", "pipelines = 'pipelines.bare.Price'")
    source = "class Price:\n    def process_item(self, item):\n        return {'p': item['price']}"
    here.write("pipelines/bare.py", source)
    pages = {
        HOME: "".join(f'<a href="{path}">.</a>' for path in ("old", "7", "bad", "gone")),
        HOME + "old": httpx.Response(301, headers={"location": "/new"}),
        HOME + "new": b"<b>3",
        HOME + "7": lambda request: f"<b>{request.url.path[1:]}",
        HOME + "bad": httpx.Response(500),
    }
    result = run_spider(Shop, pages, args={"factor": 10})
    assert sorted(item["p"] for item in result.items) == [30, 70]
    assert (result.report.lost, result.report.skipped) == (1, 1)
    assert not (here.root / "output").exists() and not (here.root / ".crawler").exists()
