"""What a run has been asked to do, by the command line or by the library."""

import hashlib
import inspect
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from crawler import home, usercode
from crawler.downloader.transports import Override
from crawler.http import urls
from crawler.jobs import JobOptions, Jobs, secret_arguments
from crawler.outputs import Target
from crawler.runner.processes import Process
from crawler.settings import Settings
from crawler.spiders.base import Spider


@dataclass
class RunOptions:
    spider: type[Spider]
    settings: Settings
    jobs: Jobs
    arguments: Mapping[str, Any] = field(default_factory=dict)
    job: str | None = None
    resume: bool | None = None
    ask: Callable[[str], bool] | None = None
    retry: bool = False  # go on with the latest job, and fetch again what it lost
    targets: Sequence[Target] | None = None  # None: the job's own, or those in the settings
    urls: str | None = None
    url_column: str | None = None
    limit: int | None = None
    cache: bool = False
    workers: int = 1
    started_workers: list[Process] = field(default_factory=list)  # they wait for a job
    remote: bool = False  # the store is a database that other machines share
    transport: Override = None

    def __post_init__(self) -> None:
        self.settings.hide(secret_arguments(self.arguments).values())

    @property
    def name(self) -> str:
        return name_of(self.spider)

    @property
    def shared(self) -> bool:
        return self.remote or self.workers > 1

    @property
    def cache_path(self) -> Path | None:
        name = f"{quote(self.name, safe='')}.sqlite"
        return self.settings.root / home.NAME / "cache" / name if self.cache else None

    def job_options(self, pipelines: Sequence[Any]) -> JobOptions:
        keepers = [
            f"{type(p).__name__}.open_spider()" for p in pipelines if hasattr(p, "open_spider")
        ]
        if hasattr(self.spider, "closed"):
            keepers.append("the spider's closed()")
        return JobOptions(
            self.arguments,
            self.job,
            self.resume,
            self._fingerprint(pipelines),
            ", ".join(keepers),
            self.ask,
        )

    def _fingerprint(self, pipelines: Sequence[Any]) -> str:
        if self.urls and not Path(self.urls).is_file():  # a pipe is never known to be the same
            return uuid.uuid4().hex
        kinds = [base for kind in (self.spider, *map(type, pipelines)) for base in kind.__mro__]
        files = [getattr(inspect.getmodule(kind), "__file__", None) or "" for kind in kinds]
        # Start URLs need not be in the source: `crawler crawl URL` has one spider for each host.
        starts = self.spider.start_urls if isinstance(self.spider.start_urls, list) else None
        named = urls.without_password(repr([self.url_column, starts]))  # a digest can be cracked
        digest = hashlib.blake2b(named.encode(), digest_size=16)
        for name in [*filter(usercode.is_users, dict.fromkeys(files)), *filter(None, [self.urls])]:
            if Path(name).is_file():
                with open(name, "rb") as file:
                    digest.update(hashlib.file_digest(file, "blake2b").digest())
        return digest.hexdigest()


def name_of(spider: type[Spider]) -> str:
    return spider.name or spider.__name__
