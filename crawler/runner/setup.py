"""What the command's own process does before a crawl: it checks the input and chooses the job."""

import logging
import socket
from collections.abc import Iterator
from pathlib import Path

from crawler import outputs
from crawler.errors import CannotContinue
from crawler.frontier.passwords import StartPasswords
from crawler.http.request import Request
from crawler.jobs import Job
from crawler.outputs import Target
from crawler.runner import writing
from crawler.runner.components import Components, naming_source
from crawler.runner.options import RunOptions
from crawler.scraper.start import InvalidUrl
from crawler.store import metadata, migrations, queries
from crawler.store.closing import requeue_lost
from crawler.store.shared_state import Shared
lazy from crawler.inputs import BadLine, UrlList

logger = logging.getLogger("crawler")


class CrawlSetup:
    """Making one raises UsageError for whatever can be refused before a job exists."""

    def __init__(self, options: RunOptions) -> None:
        self.options, self.components = options, Components(options)
        outputs.check(
            writing.named(options.targets or [], options.name, ""), self.components.formats
        )
        self._list = self._open_list() if options.urls and not options.retry else None

    def open_job(self) -> Job | None:
        """The job to run. None: it was finished so long ago that it is gone."""
        jobs, which = self.options.jobs, self.options.job_options(self.components.pipelines)
        return jobs.find(which, to_run=True) if self.options.retry else jobs.for_crawl(which)

    def reopen(self, job: Job) -> None:
        """Queue the job's lost requests again if this is a retry, and log how the job goes on."""
        options, store = self.options, job.store
        retrying = options.retry or (options.job and store.get(metadata.FINISHED))
        if not store.get(metadata.FINISHED) or (retrying and store.totals().lost):
            migrations.upgrade(store)
        if options.limit is not None and store.totals().items >= options.limit:
            retrying = False  # nothing would be fetched, and the losses would pass for skips
        if retrying and (lost := requeue_lost(store, self._may_post_again)):
            logger.info("Trying %s lost requests again.", f"{lost:,}")
        elif not job.is_new and not store.get(metadata.FINISHED):
            totals = store.totals()
            verb = "Joining" if options.remote else "Resuming"
            so_far = f"{totals.done:,} done, {totals.open:,} to go"
            logger.info("%s the job %s: %s.", verb, job.name, so_far)
        if store.totals().open and self._lacks_passwords(job):
            store.start_again()

    def remember(self, job: Job, targets: list[Target]) -> None:
        """Store what this run brings to the job, for later runs and for the reports."""
        options, store = self.options, job.store
        thresholds = options.settings.model_dump(include={"tolerate", "min_items"})
        fingerprint = (
            None if options.retry else options.job_options(self.components.pipelines).fingerprint
        )
        with store.database.transaction():
            store.put(metadata.OUTPUTS, [each.path for each in targets])
            store.put(metadata.THRESHOLDS, thresholds)
            if options.targets is not None:
                store.put(
                    self._targets_key, [(each.path, each.replace) for each in options.targets]
                )
            if fingerprint:
                store.put(metadata.FINGERPRINT, fingerprint)
                store.put(metadata.LIMIT, options.limit)
                store.put(metadata.URL_LIST, [options.urls, options.url_column])

    def targets(self, job: Job) -> list[Target]:
        """The outputs: those given now, or else the job's own, or else those in the settings."""
        options, settings = self.options, self.options.settings
        targets = options.targets
        if targets is None and (stored := job.store.get(self._targets_key)) is not None:
            targets = [Target(*each) for each in stored]
        keys = ["output"] if targets is None else []
        with naming_source(settings, *keys):
            if targets is None:
                targets = [writing.target(path, settings.root) for path in settings.output]
            named = writing.named(targets, options.name, job.store.get(metadata.STARTED))
            outputs.check(named, self.components.formats)
        return named

    def url_list(self) -> Iterator[Request | InvalidUrl]:
        rows, self._list = self._list or self._open_list(), None
        for row in rows:
            if isinstance(row, BadLine):
                yield InvalidUrl(row.text, f"line {row.line}: {row.reason}")
            else:
                yield Request(row.url, meta={"row": row.fields})

    def check_start_can_rerun(self, job: Job) -> None:
        """Raise CannotContinue if a piped URL list was not read and committed to its end."""
        urls = self.options.urls
        if urls and not Path(urls).is_file() and not queries.has_started(job.store):
            raise CannotContinue("The piped URL list cannot be read again.")

    def _lacks_passwords(self, job: Job) -> bool:
        """Whether a start URL had a password that only running start() again would bring back."""
        passwords = StartPasswords(self.components.spider, self.options.shared)
        passwords.restore(job.store.all_shared(Shared.PASSWORD))
        is_piped = self.options.urls and not self._list and not Path(self.options.urls).is_file()
        return passwords.any_unknown and not is_piped

    def _may_post_again(self, domain: str) -> bool:
        """Whether a lost POST goes again. `crawler retry` asks for that; --job does not."""
        return self.options.retry or self.options.settings.rule(domain).idempotent

    @property
    def _targets_key(self) -> metadata.Key[list[tuple[str, bool]] | None]:
        return metadata.targets(socket.gethostname() if self.options.remote else None)

    def _open_list(self) -> UrlList:
        return UrlList(self.options.urls or "-", self.options.url_column)
