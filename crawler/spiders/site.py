"""`crawler crawl URL`: every page of one site, as its URL, title and text."""

from collections.abc import Iterator
from typing import Any

from crawler.errors import UsageError
from crawler.http import urls
from crawler.http.response import Response
from crawler.spiders.base import Spider
from crawler.spiders.links import LinkExtractor


class SiteSpider(Spider):
    _links = LinkExtractor()
    _link_callbacks = ("parse",)

    def parse(self, response: Response) -> Iterator[Any]:
        if response.is_html:
            title, text = response.css("title").text(), response.css("body").text()
            yield {"url": response.url, "title": title, "text": text}
            yield from response.follow_all(self._links.extract_links(response))


def site_spider(url: str) -> type[Spider]:
    try:
        url = urls.parse(url)
    except ValueError:
        raise UsageError(f"{url!r} is not a valid URL.") from None
    host = urls.host(url)
    members = {
        "name": host,
        "start_urls": [url],
        "allowed_domains": [host.removeprefix("www."), host],
    }
    return type("SiteSpider", (SiteSpider,), members)
