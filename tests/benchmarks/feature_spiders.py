"""The spiders that features.py times. The same code runs on whichever framework loads it."""

import os
import signal
import sys

from pydantic import BaseModel

if "scrapy" in sys.modules:
    from scrapy import Request, Spider
    from scrapy.exceptions import CloseSpider
    from scrapy.linkextractors import LinkExtractor
    from scrapy.spiders import CrawlSpider, Rule, SitemapSpider
else:
    from crawler import (
        CloseSpider,
        CrawlSpider,
        LinkExtractor,
        Request,
        Rule,
        SitemapSpider,
        Spider,
    )

URL, SIZE = os.environ["BENCHMARK_URL"], int(os.environ["BENCHMARK_SIZE"])


class Pages(Spider):
    """The server ignores the query, so one file is as many pages as are wanted."""

    name = "pages"
    path, pages = "page.html", SIZE

    async def start(self):
        for number in range(self.pages):
            yield Request(f"{URL}/{self.path}?n={number}")

    def parse(self, response):
        yield {"url": response.url, "title": response.css("h1::text").get()}


class XPath(Pages):
    name = "xpath"

    def parse(self, response):
        yield {
            "title": response.xpath("normalize-space(//h1)").get(),
            "links": response.xpath("//nav//a/@href").getall()[:5],
            "brand": response.xpath("//th[.='Brand']/following-sibling::td/text()").get(),
            "offers": [
                {
                    "name": card.xpath("./h2/a/text()").get(),
                    "price": card.xpath(".//*[contains(@class, 'price')]").re_first(r"\d+\.\d+"),
                }
                for card in response.xpath("//div[@class='card'][position() <= 10]")
            ],
        }


class Async(Pages):
    name = "async"

    async def parse(self, response):
        yield {"url": response.url, "title": response.css("h1::text").get()}


class Offer(BaseModel):
    name: str
    url: str
    price: float


class Models(Pages):
    name = "models"

    def parse(self, response):
        for card in response.css(".card")[:20]:
            name, price = card.css("h2 a::text").get(), card.css(".price::text").get()
            yield Offer(name=name, url=response.url, price=price)


class Api(Pages):
    """Ten listings, in each of which a page leads to the next."""

    name = "api"
    path, pages = "records.json", 10

    def parse(self, response):
        yield from response.json()["results"]
        if (number := int(response.url.rpartition("=")[2]) + self.pages) < SIZE:
            yield response.follow(f"?n={number}")


class Manual(CrawlSpider):
    """Every link is extracted, but only the pages that the first one lists are fetched."""

    name = "manual"
    allowed_domains = ["127.0.0.1"]
    start_urls = [f"{URL}/contents.html"]
    rules = [Rule(LinkExtractor(), "parse_page", follow=True, process_links="only_listed")]

    def parse_start_url(self, response):
        self.listed = set(map(response.urljoin, response.css("a::attr(href)").getall()))
        return []

    def only_listed(self, links):
        return [link for link in links if link.url in self.listed]

    def parse_page(self, response):
        yield {"url": response.url, "title": response.css("title::text").get()}


class Sitemap(SitemapSpider):
    name = "sitemap"
    sitemap_urls = [f"{URL}/sitemap.xml"]
    sitemap_rules = [(r"0$", "parse")]

    def parse(self, response):
        yield {"url": response.url}


class Cookies(Spider):
    """Each page sets a cookie for its own path, and shows it on the second visit."""

    name = "cookies"

    async def start(self):
        for number in range(SIZE):
            yield Request(f"{URL}/cookie/{number}", self.first_visit)

    def first_visit(self, response):
        yield response.follow("?again")

    def parse(self, response):
        if response.text == "cookie: yes":
            yield {"url": response.url}


class Robots(Pages):
    name = "robots"

    async def start(self):
        for number in range(SIZE // 10):
            yield Request(f"{URL}/small.html?n={number}")
            yield Request(f"{URL}/small.html?private={number}&n=1")


class Records(Pages):
    name = "records"
    path, pages = "small.html", SIZE // 100

    def parse(self, response):
        for n in range(100):
            yield {"url": response.url, "name": f"Kettle {n}", "price": n + 0.5, "stock": n}


class Backlog(Pages):
    """The first run fills the queue and stops itself. The second takes 100 items from it."""

    name = "backlog"
    path, pages = "small.html", 1
    is_first_run, taken = False, 0

    def parse(self, response):
        self.is_first_run = True
        for number in range(SIZE):
            yield Request(f"{URL}/small.html?queued={number}", self.take)
        os.kill(os.getpid(), signal.SIGTERM)

    def take(self, response):
        self.taken += not self.is_first_run
        if 0 < self.taken <= 100:
            yield {"url": response.url}
        elif self.taken == 200:  # later, since a stop may cut off the pages just before it
            self.enough()

    def enough(self):
        """Both frameworks keep the rest of the queue for another run."""
        os.kill(os.getpid(), signal.SIGINT)


class Abandoned(Backlog):
    name = "abandoned"

    def enough(self):
        raise CloseSpider("enough")
