import logging

from scrapling.spiders import Spider
from work import FOLLOW, PER_HOST, TOTAL, URLS, item


class Products(Spider):
    name = "products"
    start_urls = URLS
    concurrent_requests, concurrent_requests_per_domain = TOTAL, PER_HOST

    async def parse(self, response):
        for main in response.css("main"):
            yield item(response.url, main.css("h1::text").get(), main.css("data::text").get())
        if FOLLOW:
            for link in response.css("a::attr(href)").getall():
                yield response.follow(link)


logging.disable()
result = Products().start(use_uvloop=True)
result.items.to_jsonl("items.jsonl")
