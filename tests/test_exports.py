import crawler
from crawler import testing

NAMES = """
    Blocked CannotContinue CloseSpider CrawlSpider DropItem Failure FormRequest Format HttpError
    JsonRequest LinkExtractor NetworkError Render Report Request Response Retry Rule Selector
    SelectorList SitemapSpider Skipped Spider UsageError crawl run
"""


def test_the_public_names():
    assert crawler.__all__ == dir(crawler) == NAMES.split()
    assert [getattr(crawler, name).__name__ for name in crawler.__all__] == crawler.__all__
    assert testing.__all__ == ["Result", "fake_response", "run_callback", "run_spider"]


def test_no_other_name_loads():
    assert not hasattr(crawler, "Item")
