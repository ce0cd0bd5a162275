from crawler import CrawlSpider, LinkExtractor, Rule
from crawler.practice import practice_shop


class RulesSpider(CrawlSpider):
    """The practice shop again, with rules in place of follow(). Or a shop like it: -a url=..."""

    name = "rules"
    rules = [
        Rule(LinkExtractor(allow=r"/product/\d+$"), callback="parse_product"),
        Rule(LinkExtractor(restrict_css="a.next")),  # no callback: only followed
    ]

    def __init__(self, url: str | None = None):
        self.start_urls = [url or practice_shop()]
        self.allowed_domains = self.start_urls  # a URL stands for its host

    def parse_product(self, response):
        yield {
            "url": response.url,
            "name": response.xpath("normalize-space(//h1)").get(),
            "price": response.xpath("//p[has-class('price')]").number(),
            "sold_out": bool(response.xpath("//p[has-class('stock')][. = 'Sold out']")),
        }
