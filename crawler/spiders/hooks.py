"""What the spiders that are set up by class attributes have in common."""

from collections.abc import Callable
from typing import Any

from crawler.errors import suggestion
from crawler.http.request import Callback, Request
from crawler.spiders.base import Spider


def method_of(spider: Spider, given: Callback) -> Callable[..., Any]:
    """A rule is written before there is a spider, so it names methods by strings."""
    if not isinstance(given, str):
        return given
    method: Callable[..., Any] | None = getattr(spider, given, None)
    if not callable(method):
        hint = suggestion(given, dir(spider))
        raise ValueError(f"A rule of {type(spider).__name__} names no method: {given!r}.{hint}")
    return method


def start_request(url: str, callback: Callback) -> Request | str:
    """A URL that cannot be used is passed on as it is, to become a loss of its own."""
    try:
        return Request(url, callback)
    except ValueError:
        return url
