"""The spider: where to start, and what to make of each page."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from crawler.http.request import Request

if TYPE_CHECKING:
    from pydantic import BaseModel

    from crawler.http.cookies import CookieJars
    from crawler.settings import Settings


class Stats(Counter[str]):
    """The spider's own counters. They appear in the summary."""

    def inc_value(self, key: str, count: int = 1) -> None:
        self[key] += count

    def get_value(self, key: str, default: int | None = None) -> int | None:
        return self.get(key, default)

    def set_value(self, key: str, value: int) -> None:
        self[key] = value


class Spider:
    """Subclass this and write `parse(response)`.

    Also optional: `start()` in place of `start_requests()`, plain or async; `async login()`,
    which may return headers; and `closed(reason)`.
    """

    name: str = ""
    start_urls: Iterable[str] = ()
    allowed_domains: Sequence[str] = ()
    custom_settings: Mapping[str, Any] = {}
    handle_httpstatus_list: Sequence[int] = ()
    item_model: type[BaseModel] | None = None

    # The crawl sets these before `__init__` runs.
    settings: Settings
    cookies: CookieJars
    stats: Stats
    resumed: bool = False  # known from `start()` on
    _on_state_use: Callable[[], None] = staticmethod(lambda: None)
    # The callbacks of links that are followed wholesale. Some lead to pages for members only.
    _link_callbacks: tuple[str, ...] = ()

    if TYPE_CHECKING:
        parse: Callable[..., Any]
    else:

        def parse(self, response):
            raise NotImplementedError(f"{type(self).__name__} needs a parse(response) method.")

    def __init__(self, name: str | None = None, **arguments: Any) -> None:
        if name:
            self.name = name
        vars(self).update(arguments)

    @property
    def state(self) -> dict[str, Any]:
        """A dict that is saved with the job, and restored after `__init__`."""
        self._on_state_use()
        return cast(dict[str, Any], vars(self).setdefault("state", {}))

    @state.setter
    def state(self, value: dict[str, Any]) -> None:
        self._on_state_use()
        vars(self)["state"] = value

    @property
    def logger(self) -> logging.Logger:
        return logging.getLogger(f"crawler.spider.{self.name}")

    @property
    def default_callback(self) -> Callable[..., Any]:
        """Where the response to a request without a callback goes."""
        return self.parse

    def log(self, message: object, level: int = logging.DEBUG) -> None:
        self.logger.log(level, message)

    def start_requests(self) -> Iterable[Request | str]:
        """Requests, or URLs for `parse`. A URL that cannot be used is a loss of its own."""
        return self.start_urls


def watch_state(spider: Spider, on_use: Callable[[], None]) -> Callable[[], dict[str, Any]]:
    """Have `on_use` called at each use of `spider.state`. Returns a way to read it without that."""
    spider._on_state_use = on_use
    return lambda: vars(spider).setdefault("state", {})
