from pydantic import BaseModel

from crawler import Spider
from crawler.practice import practice_shop


class Product(BaseModel):
    url: str
    name: str
    price: float
    in_stock: int = 0


class MySpider(Spider):
    """Every product of the practice shop, or of a shop like it: -a url=..."""

    name = "myspider"
    item_model = Product

    def __init__(self, url: str | None = None):
        self.start_urls = [url or practice_shop()]

    def parse(self, response):
        yield from response.follow_all(css=".product a", callback=self.product)
        yield from response.follow_all(css="a.next", priority=1)

    def product(self, response):
        yield {
            "url": response.url,
            "name": response.css("h1").text(),
            "price": response.css(".price").number(),
            "in_stock": response.css(".stock").number() or 0,
        }
