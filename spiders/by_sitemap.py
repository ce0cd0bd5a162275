from datetime import date

from crawler import SitemapSpider


class PagesSpider(SitemapSpider):
    """What a site's sitemaps list: -a url=https://example.com/robots.txt [-a since=2026-01-31]"""

    name = "sitemap"

    def __init__(self, url: str, since: date | None = None):
        self.sitemap_urls = [url]  # a robots.txt, a sitemap or an index of sitemaps
        self.sitemap_since = since

    def parse(self, response):
        yield {
            "url": response.url,
            "title": response.css("title").text(),
            "description": response.css("meta[name=description]::attr(content)").get(),
            "json_ld": response.json_ld(),
        }
