import ast
from collections import Counter
from pathlib import Path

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


def test_no_two_classes_share_a_name():
    sources = Path(crawler.__file__).parent.rglob("*.py")
    names = Counter(
        node.name
        for path in sources
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []
