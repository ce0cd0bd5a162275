"""The user's parts of a crawl, loaded and checked: spider, pipelines, middleware and formats."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from crawler import usercode
from crawler.downloader import transports
from crawler.errors import UsageError
from crawler.jobs import Job
from crawler.runner import writing
from crawler.runner.options import RunOptions
from crawler.runner.spider import allowed_hosts, create_spider
from crawler.settings import Settings
from crawler.store import values
from crawler.store.shared_state import Shared


class Components:
    def __init__(self, options: RunOptions) -> None:
        settings = options.settings
        self.spider = create_spider(options.spider, settings, options.arguments)
        self.allowed = allowed_hosts(self.spider)
        with naming_source(settings, "pipelines"):
            self.pipelines = [usercode.create(name, "pipelines") for name in settings.pipelines]
        with naming_source(settings, "middleware"):
            self.middleware = [_middleware(name) for name in settings.middleware]
        with naming_source(settings, "formats"):
            self.formats = writing.users_formats(settings)
        with naming_source(settings, "files"):
            writing.refuse_url(settings.files or "")
        if options.shared and self.spider.state:
            raise UsageError("The spider uses self.state, which several workers cannot share.")
        with naming_source(settings, "transport", "verify", "client_cert"):
            transports.check(settings)

    def restore(self, job: Job) -> None:
        """Give the spider back its cookies and its state."""
        store, spider = job.store, self.spider
        spider.resumed = not job.is_new and bool(store.shared(Shared.JOB, "touched"))
        for name, cookie in store.all_shared(Shared.COOKIE):
            spider.cookies.restore(name, cookie)
        if state := store.shared(Shared.SPIDER_STATE):
            try:
                saved = values.decode(json.loads(state))
            except LookupError as error:
                raise UsageError(f"Cannot resume: {error}. Restore it, or use --fresh.") from None
            spider.state.clear()
            spider.state.update(saved)


def _middleware(name: str) -> Any:
    if not callable(middleware := usercode.create(name, "middleware")):
        raise UsageError(
            f"middleware: {name} needs `async def __call__(self, request, call_next)`."
        )
    return middleware


@contextlib.contextmanager
def naming_source(settings: Settings, *keys: str) -> Iterator[None]:
    """Add to a UsageError where these settings were written, for those that fail only in use."""
    try:
        yield
    except UsageError as error:
        given = settings.provenance.given.items()
        sources = sorted(
            {source for path, (_, source) in given if {*path[:1], *path[2:3]} & {*keys}}
        )
        raise UsageError(f"{' or '.join(sources)}: {error}".removeprefix(": ")) from None
