"""Explains the query that most often works in parsel and finds nothing here: `table/tr`.

It is not mended silently, because a spider that asks both ways would then get each row twice.
"""

import logging
import re
from functools import lru_cache

logger = logging.getLogger("crawler")

_XPATH_ROW = re.compile(r"(?:^|(?<=[^/]/))(?<!tbody/)(?=tr(?![\w:.-]))")
_CSS_ROW = re.compile(r"(?<!tbody)(?<!\s)\s*>\s*(?=tr(?![\w-]))")


@lru_cache(maxsize=1024)
def mend_xpath(query: str) -> str | None:
    """The query with a `tbody` above its rows, if it asks for rows as children."""
    mended, changes = _XPATH_ROW.subn("tbody/", query)
    return mended if changes else None


@lru_cache(maxsize=1024)
def mend_css(query: str) -> str | None:
    mended, changes = _CSS_ROW.subn(" > tbody > ", query)
    return mended if changes else None


@lru_cache(maxsize=1024)  # once for each query
def warn(query: str, mended: str) -> None:
    logger.warning(
        "%r finds nothing, but %r does: as in a browser, a table's rows are in a tbody.",
        query,
        mended,
    )
