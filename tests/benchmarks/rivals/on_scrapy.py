from scrapy import Spider
from scrapy.crawler import AsyncCrawlerProcess
from work import FOLLOW, PER_HOST, TOTAL, URLS, item


class Products(Spider):
    name = "products"
    start_urls = URLS

    def parse(self, response):
        for main in response.css("main"):
            yield item(response.url, main.css("h1::text").get(), main.css("data::text").get())
        if FOLLOW:
            yield from response.follow_all(response.css("a::attr(href)").getall())


runner = AsyncCrawlerProcess(
    {
        "CONCURRENT_REQUESTS": TOTAL,
        "CONCURRENT_REQUESTS_PER_DOMAIN": PER_HOST,
        "FEEDS": {"items.jsonl": {"format": "jsonl"}},
        "ASYNCIO_EVENT_LOOP": "uvloop.Loop",
        "LOG_ENABLED": False,
        "LOG_LEVEL": "ERROR",
        "TELNETCONSOLE_ENABLED": False,
    }
)
runner.crawl(Products)
runner.start()
