"""Test a callback on saved HTML, or a whole spider on a dict of pages, with no network."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Unpack

import httpx

from crawler import library
from crawler.http import urls
from crawler.http.request import Request, RequestOptions
from crawler.http.response import Response
from crawler.reporting.report import Report
from crawler.runner.options import RunOptions
from crawler.runner.project import find_root
from crawler.runner.reader import ItemStream
from crawler.runner.spider import create_spider
from crawler.settings import load_settings
from crawler.spiders.base import Spider
from crawler.spiders.results import all_outputs

__all__ = ["Result", "fake_response", "run_callback", "run_spider"]

Content = str | bytes | Path | httpx.Response
Page = Content | Callable[[httpx.Request], Content]

# Nothing is gained by waiting for pages in a dict.
_UNHURRIED = {"delay": 0, "rate": None, "retries": 0, "patience": 0, "proxy": (), "render": False}


@dataclass
class Result:
    items: list[Any] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)  # from `run_callback`
    report: Report | None = None  # from `run_spider`


def fake_response(
    page: Content, url: str = "https://example.com/", **options: Unpack[RequestOptions]
) -> Response:
    """A response from markup, a saved file or httpx's. The options are those of its request."""
    reply, request = _as_httpx(page), Request(url, **options)
    return Response(request.url, reply.status_code, reply.headers, reply.content, request)


def run_callback(
    spider: type[Spider], response: Response, callback: str = "parse", **args: Any
) -> Result:
    """What one callback gives for a response, before `item_model` and the pipelines."""
    instance = create_spider(spider, load_settings(find_root(), spider.custom_settings), args)
    result = Result()

    async def collect() -> None:
        async for output in all_outputs(
            getattr(instance, callback)(response, **response.cb_kwargs)
        ):
            if output is not None:
                (result.requests if isinstance(output, Request) else result.items).append(output)

    library.run_blocking(collect())
    return result


def run_spider(
    spider: type[Spider], pages: Mapping[str, Page], **options: Unpack[library.CrawlOptions]
) -> Result:
    """A whole crawl, pipelines included, of these pages by URL. Any other URL is a 404."""
    known = {urls.canonical(urls.parse(url)): page for url, page in pages.items()}

    def serve(request: httpx.Request) -> httpx.Response:
        page = known.get(urls.canonical(request.extensions["url"]), httpx.Response(404))
        reply = _as_httpx(page(request) if callable(page) else page)
        return httpx.Response(reply.status_code, headers=reply.headers, stream=reply.stream)

    @contextlib.contextmanager
    def offline() -> Iterator[RunOptions]:
        with library.run_options_for(spider, {"output": [], **options}) as run_options:
            rules = {
                k: v.model_copy(update=_UNHURRIED) for k, v in run_options.settings.domains.items()
            }
            # With private addresses allowed, no name is looked up.
            changes = {"domains": rules, "allow_private": True}
            run_options.settings = run_options.settings.model_copy(update=changes)
            run_options.transport = httpx.MockTransport(serve)
            yield run_options

    async def collect() -> Result:
        items = ItemStream(offline(), on_end=lambda _: None)
        return Result([item async for item in items], [], items.report)

    return library.run_blocking(collect())


def _as_httpx(page: Content) -> httpx.Response:
    if isinstance(page, httpx.Response):
        return page
    if isinstance(page, str):
        return httpx.Response(200, html=page)
    return httpx.Response(200, content=page.read_bytes() if isinstance(page, Path) else page)
