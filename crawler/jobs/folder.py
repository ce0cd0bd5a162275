"""Jobs on this machine: .crawler/jobs/SPIDER/START-TIME/, each with a lock and a store."""

import contextlib
import fcntl
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from crawler import durable, home
from crawler.errors import CannotContinue, UsageError
from crawler.jobs.job import TIME_FORMAT, Job, JobOptions, is_over
from crawler.store import metadata
from crawler.store.sqlite import Sqlite
from crawler.store.store import Store

_MARKS = "running"


class JobFolder:
    def __init__(self, root: Path, spider: str, durable: bool = True) -> None:
        self._home = root / home.NAME
        self._folder = self._home / "jobs" / home.file_name(spider)
        self._spider, self._durable = spider, durable

    def for_crawl(self, options: JobOptions) -> Job | None:
        with self._choosing():
            tombstone = self._tombstone(options.identity)
            by_id = options.id and options.resume is not False
            if by_id and tombstone.exists():
                return None
            tombstone.unlink(missing_ok=True)
            if not (latest := next(self._jobs(options.identity), None)):
                return self._create(options)
            job = self._open(latest, to_run=True)
        with ExitStack() as closing:  # the job's lock keeps others out while the user is asked
            closing.enter_context(job.held)
            if by_id:
                options.check_arguments(job.store)
            goes_on = by_id if is_over(job.store) else options.resumes(job.store)
            if goes_on:
                closing.pop_all()
                return job
            with self._choosing():
                job.store.put(metadata.ABANDONED, not job.store.get(metadata.FINISHED))
                return self._create(options)

    def find(self, options: JobOptions, to_run: bool = False) -> Job:
        identity = options.identity if options.id or options.arguments else None
        latest = next(self._jobs(identity), None)
        if latest is None:
            which = " with that --job or those -a values" if identity else ""
            raise UsageError(f"{self._spider} has no job{which} in {self._home}.")
        return self._open(latest, to_run)

    def join(self, name: str) -> Job:
        return self._open(self._folder / name, to_run=False)

    def prune(self, keep: int) -> None:
        with self._choosing():
            for folder in self._jobs():
                # It may be running, or not ours to read.
                with contextlib.suppress(UsageError, CannotContinue):
                    job = self._open(folder, to_run=True)
                    with job.held:
                        if not is_over(job.store):
                            continue
                        keep -= 1
                        if keep < 0:
                            if job.store.get(metadata.ID) and job.store.get(metadata.FINISHED):
                                self._tombstone(_identity(folder)).touch()
                            _remove(folder)

    def _jobs(self, identity: str | None = None) -> Iterator[Path]:
        """Job folders, latest first. The identity file is written last, so none is half-made."""
        files = sorted(self._folder.glob("*/identity"), key=lambda f: (f.stat().st_mtime_ns, f))
        return (f.parent for f in reversed(files) if identity in (None, f.read_text()))

    def _open(self, folder: Path, to_run: bool) -> Job:
        with ExitStack() as held:
            if to_run and not _lock(folder / "lock", held, wait=False):
                raise UsageError(
                    f"This job of {self._spider} is running already, in another process."
                )
            database = Sqlite(folder / "job.sqlite", self._durable)
            held.callback(database.close)
            store = Store(database)
            if to_run:
                store.dismiss_all()  # with the lock in our hands, they are all dead
            return Job(folder.name, store, folder / _MARKS, held=held.pop_all())

    def _create(self, options: JobOptions) -> Job:
        started = time.time()
        while (
            folder := self._folder / time.strftime(TIME_FORMAT, time.localtime(started))
        ).exists():
            started += 1  # {time} in an output's name must tell jobs apart
        folder.mkdir(0o700)
        with ExitStack() as held:
            _lock(folder / "lock", held, wait=True)
            database = Sqlite(folder / "job.sqlite", self._durable)
            held.callback(database.close)
            with database.transaction():
                store = options.create(database, folder.name)
            self._write_identity(folder, options.identity)
            return Job(
                folder.name, store, folder / _MARKS, True, held.pop_all(), lambda: _remove(folder)
            )

    def _write_identity(self, folder: Path, identity: str) -> None:
        (folder / "identity").write_text(identity)
        if self._durable:
            durable.sync(folder / "identity", folder, self._folder)

    @contextlib.contextmanager
    def _choosing(self) -> Iterator[None]:
        """Lock the spider's folder, so that two commands at once do not both start a job."""
        try:
            home.create(self._home.parent)
            self._folder.mkdir(parents=True, exist_ok=True)
            with ExitStack() as held:
                _lock(self._folder / "lock", held, wait=True)
                yield
        except OSError as error:
            raise UsageError(f"Cannot keep the job in {self._home}: {error.strerror}.") from None

    def _tombstone(self, identity: str) -> Path:
        return self._folder / f"{home.file_name(identity)}.finished"


def _identity(folder: Path) -> str:
    return (folder / "identity").read_text()


def _remove(folder: Path) -> None:
    (folder / "identity").unlink()
    shutil.rmtree(folder)


def _lock(path: Path, held: ExitStack, wait: bool) -> bool:
    try:
        fcntl.flock(
            held.enter_context(path.open("a")), fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB)
        )
    except BlockingIOError:
        return False
    return True
