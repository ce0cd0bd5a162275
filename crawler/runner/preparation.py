"""Everything that can be refused before a request is sent: users' classes, the input, the job."""

import contextlib
import json
import logging
import socket
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from crawler import outputs, usercode
from crawler.downloader import transports
from crawler.errors import UsageError
from crawler.http.request import Request
from crawler.jobs import Job
from crawler.outputs import Target
from crawler.parsing.start import Unusable
from crawler.runner import writing
from crawler.runner.plan import Plan
from crawler.runner.spider import allowed_hosts, create_spider
from crawler.settings import Settings
from crawler.store import metadata, values
from crawler.store.closing import requeue_lost
from crawler.store.shared_state import Shared

if TYPE_CHECKING:
    from crawler.inputs import UrlList

logger = logging.getLogger("crawler")


class Prepared:
    def __init__(self, plan: Plan) -> None:
        settings = plan.settings
        self.plan = plan
        self.spider = create_spider(plan.spider, settings, plan.arguments)
        self.allowed = allowed_hosts(self.spider)
        with _naming_source(settings, "pipelines"):
            self.pipelines = [usercode.create(name, "pipelines") for name in settings.pipelines]
        with _naming_source(settings, "middleware"):
            self.middleware = [_middleware(name) for name in settings.middleware]
        with _naming_source(settings, "formats"):
            self.formats = writing.users_formats(settings)
        if plan.shared and self.spider.state:
            raise UsageError("The spider uses self.state, which several workers cannot share.")
        with _naming_source(settings, "transport", "verify", "client_cert"):
            transports.check(settings)
        if not plan.parent:
            outputs.check(writing.named(plan.targets or [], plan.name, ""), self.formats)
        self._list = self._open_list() if plan.urls and not (plan.parent or plan.retry) else None

    def open_job(self) -> Job | None:
        plan = self.plan
        if plan.parent:
            return plan.jobs.join(plan.parent[0])
        choice = plan.choice(self.pipelines)
        return plan.jobs.find(choice, to_run=True) if plan.retry else plan.jobs.for_crawl(choice)

    def take_up(self, job: Job) -> None:
        """Bring back what the spider had, and note what this run brings to the job."""
        plan, store, spider = self.plan, job.store, self.spider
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
        if plan.parent:
            return
        retrying = plan.retry or (plan.job and store.get(metadata.FINISHED))
        if retrying and (lost := requeue_lost(store, self._may_post_again)):
            logger.info("Trying %s lost requests again.", f"{lost:,}")
        elif not job.is_new and not store.get(metadata.FINISHED):
            totals = store.totals()
            verb = "Joining" if plan.remote else "Resuming"
            so_far = f"{totals.done:,} done, {totals.open:,} to go"
            logger.info("%s the job %s: %s.", verb, job.name, so_far)

    def remember(self, job: Job, targets: list[Target]) -> None:
        plan, store = self.plan, job.store
        thresholds = plan.settings.model_dump(include={"tolerate", "min_items"})
        fingerprint = None if plan.retry else plan.choice(self.pipelines).fingerprint
        with store.database.transaction():
            store.put(metadata.OUTPUTS, [each.path for each in targets])
            store.put(metadata.THRESHOLDS, thresholds)
            if plan.targets is not None:
                store.put(self._targets_key, [(each.path, each.replace) for each in plan.targets])
            if fingerprint:
                store.put(metadata.FINGERPRINT, fingerprint)
                store.put(metadata.URL_LIST, [plan.urls, plan.url_column])

    def targets(self, job: Job) -> list[Target]:
        plan, settings = self.plan, self.plan.settings
        targets = plan.targets
        if targets is None and (stored := job.store.get(self._targets_key)) is not None:
            targets = [Target(*each) for each in stored]
        keys = ["output"] * (targets is None)
        if targets is None:
            targets = [writing.target(path, settings.root) for path in settings.output]
        named = writing.named(targets, plan.name, job.store.get(metadata.STARTED))
        with _naming_source(settings, *keys):
            outputs.check(named, self.formats)
        return named

    def listed(self) -> Iterator[Request | Unusable]:
        from crawler.inputs import BadLine

        url_list, self._list = self._list or self._open_list(), None
        for row in url_list:
            if isinstance(row, BadLine):
                yield Unusable(row.text, f"line {row.line}: {row.reason}")
            else:
                yield Request(row.url, meta={"row": row.fields})

    def _may_post_again(self, domain: str) -> bool:
        """`crawler retry` is the user's own word for it. The same --job, as from cron, is not."""
        return self.plan.retry or self.plan.settings.rule(domain).idempotent

    @property
    def _targets_key(self) -> metadata.Key[list[tuple[str, bool]] | None]:
        return metadata.targets(socket.gethostname() if self.plan.remote else None)

    def _open_list(self) -> "UrlList":
        from crawler.inputs import UrlList

        return UrlList(self.plan.urls or "-", self.plan.url_column)


def _middleware(name: str) -> Any:
    if not callable(middleware := usercode.create(name, "middleware")):
        raise UsageError(
            f"middleware: {name} needs `async def __call__(self, request, call_next)`."
        )
    return middleware


@contextlib.contextmanager
def _naming_source(settings: Settings, *keys: str) -> Iterator[None]:
    """Some settings prove wrong only in use. The message still says where they were written."""
    try:
        yield
    except UsageError as error:
        given = settings.provenance.given.items()
        sources = sorted(
            {source for path, (_, source) in given if {*path[:1], *path[2:3]} & {*keys}}
        )
        raise UsageError(f"{' or '.join(sources)}: {error}".removeprefix(": ")) from None
