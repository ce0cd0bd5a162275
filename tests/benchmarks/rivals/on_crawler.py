from work import FOLLOW, PER_HOST, TOTAL, URLS, item

from crawler import Spider


class Products(Spider):
    name = "products"
    start_urls = URLS
    custom_settings = {"concurrency": TOTAL, "domains": {"default": {"concurrency": PER_HOST}}}

    def parse(self, response):
        for main in response.css("main"):
            yield item(response.url, main.css("h1::text").get(), main.css("data::text").get())
        if FOLLOW:
            yield from response.follow_all(response.css("a::attr(href)").getall())
