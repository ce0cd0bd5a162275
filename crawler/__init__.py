"""A web crawling framework that finds each site's limit, keeps memory flat and loses nothing."""

# Lazy, so that `crawler --help` does not pay for an HTTP stack.
lazy from crawler.errors import (
    Blocked,
    CannotContinue,
    CloseSpider,
    DropItem,
    Failure,
    HttpError,
    NetworkError,
    Retry,
    Skipped,
    UsageError,
)
lazy from crawler.http.forms import FormRequest, JsonRequest
lazy from crawler.http.request import Render, Request
lazy from crawler.http.response import Response
lazy from crawler.library import crawl, run
lazy from crawler.outputs import Format
lazy from crawler.reporting.report import Report
lazy from crawler.selectors import Selector, SelectorList
lazy from crawler.spiders.base import Spider
lazy from crawler.spiders.links import LinkExtractor
lazy from crawler.spiders.rules import CrawlSpider, Rule
lazy from crawler.spiders.sitemap import SitemapSpider

__version__ = "0.1.0"
__all__ = [
    "Blocked",
    "CannotContinue",
    "CloseSpider",
    "CrawlSpider",
    "DropItem",
    "Failure",
    "FormRequest",
    "Format",
    "HttpError",
    "JsonRequest",
    "LinkExtractor",
    "NetworkError",
    "Render",
    "Report",
    "Request",
    "Response",
    "Retry",
    "Rule",
    "Selector",
    "SelectorList",
    "SitemapSpider",
    "Skipped",
    "Spider",
    "UsageError",
    "crawl",
    "run",
]


def __dir__() -> list[str]:
    return __all__
