"""A job, and the rules for resuming one."""

import hashlib
import json
import re
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from crawler.errors import UsageError
from crawler.http import urls
from crawler.store import metadata, schema
from crawler.store.database import Database
from crawler.store.shared_state import Shared
from crawler.store.store import Store

STALE = 12 * 3600
TIME_FORMAT = "%Y-%m-%dT%H-%M-%S"
_SECRET = re.compile(r"pass(?!age|enger)|secret|token|key(?!word)|auth(?!or(?!i[sz]))|cookie", re.I)


@dataclass
class Job:
    name: str
    store: Store
    marks: Path  # the folder for its processes' crash marks, on this machine
    is_new: bool = False
    held: ExitStack = field(default_factory=ExitStack)  # its lock and its connection
    discard: Callable[[], None] = lambda: None  # for a new job that never got going


@dataclass
class JobOptions:
    """Which job a command means, and what to do if that one is unfinished."""

    arguments: Mapping[str, Any] = field(default_factory=dict)
    id: str | None = None
    resume: bool | None = None  # None: where it is plainly safe
    fingerprint: str = ""  # of the code and the URL list
    holds_results: str = ""  # the user code that may keep results in memory, if any
    ask: Callable[[str], bool] | None = None

    @property
    def identity(self) -> str:
        return f"id-{self.id}" if self.id else self._arguments_digest

    def create(self, database: Database, started: str) -> Store:
        """Create the job's tables and metadata. Needs a transaction."""
        schema.create(database)
        store = Store(database)
        shown = {
            name: value
            for name, value in self.arguments.items()
            if isinstance(value, str) and not (_SECRET.search(name) or _has_password(value))
        }
        store.put(metadata.ID, self.id)
        store.put(metadata.ARGUMENTS, shown)
        store.put(metadata.WITHHELD, sorted(self.arguments.keys() - shown.keys()))
        store.put(metadata.ARGUMENTS_DIGEST, self._arguments_digest)
        store.put(metadata.STARTED, started)
        store.put(metadata.FINGERPRINT, self.fingerprint)
        return store

    def check_arguments(self, store: Store) -> None:
        if store.get(metadata.ARGUMENTS_DIGEST) != self._arguments_digest:
            raise UsageError(
                f"The job {self.id!r} was started with other -a values. "
                "Give the same ones, another --job, or --fresh."
            )

    def resumes(self, store: Store) -> bool:
        """Whether to go on with an unfinished job. In doubt it asks, or raises UsageError."""
        resumes = self._decide(store) if self.resume is None else self.resume
        if resumes:
            store.delete(metadata.UNFLUSHED)  # the user has accepted that
        return resumes

    def _decide(self, store: Store) -> bool:
        if names := store.unflushed():
            doubt = f"{names} was not closed, and may have lost rows: it has no flush()"
        elif self.id or not (doubt := self._doubt(store)):
            return True
        totals = store.totals()
        situation = (
            f"The job from {store.get(metadata.STARTED)} is unfinished ({totals.done:,} done, "
            f"{totals.open:,} to go), but {doubt}."
        )
        if self.ask:
            return self.ask(f"{situation} Resume it?")
        raise UsageError(f"{situation} Add --resume to go on with it, or --fresh to start again.")

    def _doubt(self, store: Store) -> str:
        touched = float(store.shared(Shared.JOB, "touched") or time.time())
        if store.get(metadata.FINGERPRINT) != self.fingerprint:
            return "its spider, pipelines or URL list may have changed since"
        if time.time() - touched > STALE:
            return f"it has lain for over {STALE // 3600} hours"
        return (
            self.holds_results and f"{self.holds_results} may need what the last run had in memory"
        )

    @property
    def _arguments_digest(self) -> str:
        # A password changes without making it another job, and a digest of one could be cracked.
        known = {
            k: "" if re.search("pass|secret", k, re.I) else v for k, v in self.arguments.items()
        }
        return digest(json.dumps(known, sort_keys=True, default=repr))


class Jobs(Protocol):
    """The jobs of one spider."""

    def for_crawl(self, options: JobOptions) -> Job | None:
        """A new job or one to go on with. None: it was finished so long ago that it is gone."""

    def find(self, options: JobOptions, to_run: bool = False) -> Job:
        """The latest job, of those that match the options' ID or arguments if they have any."""

    def join(self, name: str) -> Job:
        """A job that this process's parent is running."""

    def prune(self, keep: int) -> None:
        """Delete all but so many finished jobs, besides those that are open."""


def secret_arguments(arguments: Mapping[str, Any]) -> dict[str, str]:
    """The arguments whose names mark them as secret."""
    return {k: v for k, v in arguments.items() if isinstance(v, str) and _SECRET.search(k)}


def _has_password(value: str) -> bool:
    return urls.without_password(value) != value


def is_over(store: Store) -> bool:
    return bool(store.get(metadata.FINISHED) or store.get(metadata.ABANDONED))


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=6).hexdigest()
