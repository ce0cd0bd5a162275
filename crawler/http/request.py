"""What to fetch, and what to call with the response."""

import os
from collections.abc import Awaitable, Callable, Generator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack

lazy import httpx

from crawler.http import urls

if TYPE_CHECKING:
    from crawler.http.response import Response

type GivenHeaders = Mapping[str, str] | httpx.Headers  # as an alias, it does not load httpx
Callback = Callable[..., Any] | str
Fetch = Callable[["Request"], Awaitable["Response"]]

# Set around users' async code, so that `await Request(...)` finds its own crawl.
current_fetch: ContextVar[Fetch] = ContextVar("current_fetch")

_IDEMPOTENT = frozenset({"GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE", "QUERY"})
_SCRAPY_SWITCHES = {
    "allow_offsite": "Request(dont_filter=True)",
    "bindaddress": "the domain setting `transport`",
    "cookiejar": "Request(session=...)",
    "dont_cache": "a run without --cache",
    "dont_merge_cookies": "Request(session=...) with a name of its own",
    "dont_obey_robotstxt": "the domain setting `robots`",
    "dont_redirect": "Request(follow_redirects=False)",
    "dont_retry": "the domain setting `retries`",
    "download_maxsize": "the domain setting `max_size`",
    "download_slot": "a domain rule in settings.toml",
    "download_timeout": "the domain setting `timeout`",
    "handle_httpstatus_all": "an errback, or the spider's handle_httpstatus_list",
    "handle_httpstatus_list": "an errback, or the spider's handle_httpstatus_list",
    "max_retry_times": "the domain setting `retries`",
    "playwright": "Request(render=True)",
    "proxy": "Request(proxy=...)",
    "referrer_policy": 'Request(headers={"Referer": ...})',
}


@dataclass(frozen=True)
class Render:
    """How to load a page in the browser.

    `wait_for` is a CSS selector. `then` is an async method of the spider (or its name) that is
    given the Playwright page. `media` lets images, fonts, audio and video load.
    """

    wait_for: str | None = None
    then: Callback | None = None
    media: bool = False


class RequestOptions(TypedDict, total=False):
    """The keyword arguments of a request."""

    method: str
    headers: GivenHeaders | None
    body: bytes | str | None
    cookies: Mapping[str, str] | None
    meta: Mapping[str, Any] | None
    priority: int
    dont_filter: bool
    errback: Callback | None
    cb_kwargs: Mapping[str, Any] | None
    follow_redirects: bool
    idempotent: bool
    proxy: str | None
    session: str | None
    render: bool | Render | None
    save_to: str | os.PathLike[str] | None


class Request:
    """A URL to fetch. An instance holds only what differs from the defaults, to stay small."""

    url: str
    callback: Callback | None = None
    errback: Callback | None = None
    method: str = "GET"
    body: bytes = b""
    priority: int = 0
    dont_filter: bool = False
    follow_redirects: bool = True
    idempotent: bool = False
    proxy: str | None = None
    session: str | None = None
    render: bool | Render | None = None
    save_to: str | None = None

    def __init__(
        self, url: str, callback: Callback | None = None, **options: Unpack[RequestOptions]
    ):
        self.url = urls.parse(url)
        if callback is not None:
            self.callback = callback
        if options:
            self._set(options)

    @cached_property
    def headers(self) -> httpx.Headers:
        return httpx.Headers(encoding="utf-8")

    @cached_property
    def cookies(self) -> dict[str, str]:
        return {}

    @cached_property
    def meta(self) -> dict[str, Any]:
        return {}

    @cached_property
    def cb_kwargs(self) -> dict[str, Any]:
        return {}

    def replace(self, **changes: Any) -> Self:
        """A copy, with the given arguments changed."""
        twin = object.__new__(type(self))
        for name, value in (vars(self) | changes).items():
            if name in _CONVERTERS or name not in vars(self):
                twin._set({name: value})
            else:  # an attribute that a subclass has added
                setattr(twin, name, value)
        return twin

    def copy(self) -> Self:
        return self.replace()

    def __await__(self) -> Generator[Any, None, Response]:
        fetch = current_fetch.get(None)
        if fetch is None:
            raise RuntimeError("A Request can be awaited only in a running spider's async code.")
        return fetch(normalize(self)).__await__()

    def __repr__(self) -> str:
        return f"<{self.method} {urls.without_password(self.url)}>"

    def _set(self, options: Mapping[str, Any]) -> None:
        for name, value in options.items():
            if name not in _CONVERTERS:
                raise TypeError(f"Request has no argument {name!r}.")
            if value is not None:
                setattr(self, name, _CONVERTERS[name](value))


def options_of(request: Request) -> Mapping[str, Any]:
    """What has been set on a request. Unlike its attributes, this creates no empty containers."""
    return vars(request)


def normalize(request: Request) -> Request:
    """Check and convert what has been assigned to a request, as if it had been passed to it."""
    if not isinstance(request, Request):
        raise TypeError(f"A Request is needed here, not {request!r:.50}.")
    options = vars(request)
    for name in options.keys() & _CONVERTERS.keys() - {"meta", "cb_kwargs"}:  # those are not sent
        if options[name] is None and name != "url":
            del options[name]
        else:
            options[name] = _CONVERTERS[name](options[name])
    return request


def is_repeatable(method: str, marked_idempotent: bool) -> bool:
    """Whether a request may be sent again when nobody knows if it was acted on."""
    return marked_idempotent or method in _IDEMPOTENT


def check_meta(meta: Mapping[str, Any]) -> dict[str, Any]:
    for key in meta:
        if key in _SCRAPY_SWITCHES:
            raise ValueError(f"meta[{key!r}] is a switch of Scrapy's. Use {_SCRAPY_SWITCHES[key]}.")
    return dict(meta)


def _headers(given: Mapping[str, Any]) -> httpx.Headers:
    if isinstance(given, httpx.Headers):
        return given.copy()
    pairs = {k: v if isinstance(v, bytes) else str(v) for k, v in given.items() if v is not None}
    return httpx.Headers(pairs, encoding="utf-8")  # type: ignore[arg-type]


def _cookies(given: Any) -> dict[str, str]:
    pairs = (
        given.items() if isinstance(given, Mapping) else ((c["name"], c["value"]) for c in given)
    )
    return {str(name): str(value) for name, value in pairs}


def _body(given: bytes | str) -> bytes:
    if not isinstance(given, bytes | str):
        raise TypeError("A request's body is bytes or text. See FormRequest and JsonRequest.")
    return given.encode() if isinstance(given, str) else given


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(["callback", "errback", "render"], lambda value: value),
    **dict.fromkeys(["dont_filter", "follow_redirects", "idempotent"], bool),
    "url": urls.parse,
    "method": str.upper,
    "headers": _headers,
    "body": _body,
    "cookies": _cookies,
    "meta": check_meta,
    "cb_kwargs": dict,
    "priority": int,
    "proxy": str,
    "session": str,
    "save_to": os.fspath,
}
