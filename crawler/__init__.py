"""A web crawling framework that finds each site's limit, keeps memory flat and loses nothing."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from crawler.errors import (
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
    from crawler.http.forms import FormRequest, JsonRequest
    from crawler.http.request import Render, Request
    from crawler.http.response import Response
    from crawler.library import crawl, run
    from crawler.outputs import Format
    from crawler.reporting.report import Report
    from crawler.selectors import Selector, SelectorList
    from crawler.spiders.base import Spider
    from crawler.spiders.links import LinkExtractor
    from crawler.spiders.rules import CrawlSpider, Rule
    from crawler.spiders.sitemap import SitemapSpider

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

# Names load on first use, so that `crawler --help` does not pay for an HTTP stack.
_HOMES = {
    "errors": "Blocked CannotContinue CloseSpider DropItem Failure HttpError NetworkError Retry "
    "Skipped UsageError",
    "http.forms": "FormRequest JsonRequest",
    "http.request": "Render Request",
    "http.response": "Response",
    "library": "crawl run",
    "outputs": "Format",
    "reporting.report": "Report",
    "selectors": "Selector SelectorList",
    "spiders.base": "Spider",
    "spiders.links": "LinkExtractor",
    "spiders.rules": "CrawlSpider Rule",
    "spiders.sitemap": "SitemapSpider",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names.split():
                value = globals()[name] = getattr(import_module(f"crawler.{module}"), name)
                return value
        raise AttributeError(f"module 'crawler' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
