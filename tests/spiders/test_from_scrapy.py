"""docs/scrapy.md stays true."""

import re
from pathlib import Path

from crawler.settings.scrapy_names import OURS

PAGE = (Path(__file__).parents[2] / "docs/scrapy.md").read_text("utf-8")


def test_the_table_of_settings_is_what_the_error_messages_say():
    table = PAGE.partition("## Settings")[2]
    assert dict(re.findall(r"^\| `(\w+)` \| (.+) \|$", table, re.MULTILINE)) == OURS


def test_the_new_imports_work():
    names = {}
    exec(re.search(r"```python\n(.+?)```", PAGE, re.DOTALL)[1], names)
    assert issubclass(names["CrawlSpider"], names["scrapy"].Spider)
