"""Jobs on PostgreSQL: one schema each, which any number of workers join and leave."""

import re
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from crawler import home
from crawler.errors import UsageError
from crawler.jobs.job import TIME_FORMAT, Job, JobOptions, digest
from crawler.store import metadata
from crawler.store.postgres import Postgres
from crawler.store.shared_state import Shared
from crawler.store.store import Store

LEAVING = 30.0  # seconds to wait for the last users of a finished job


class SharedJobs:
    def __init__(self, url: str, spider: str, root: Path) -> None:
        self._url, self._spider, self._root = url, spider, root

    def for_crawl(self, options: JobOptions) -> Job:
        with ExitStack() as held:
            database = self._connect(self._schema(options), held)
            store, is_new, is_running = self._attend(database, options)
            if not is_new and not self._goes_on(store, options, is_running):
                store, is_new = self._replace(database, options), True
            marks, discard = self._marks(database.schema, store), partial(_discard, database)
            return Job(database.schema, store, marks, is_new, held.pop_all(), discard)

    def find(self, options: JobOptions, to_run: bool = False) -> Job:
        return self.join(self._schema(options))

    def join(self, name: str) -> Job:
        with ExitStack() as held:
            database = self._connect(name, held)
            if not database.has_tables():
                raise UsageError(
                    f"The store has no job of {self._spider} with that --job or those -a values."
                )
            database.attend()
            store = Store(database)
            return Job(name, store, self._marks(name, store), held=held.pop_all())

    def prune(self, keep: int) -> None:
        """Nothing in a shared database is deleted unasked."""

    def _attend(self, database: Postgres, options: JobOptions) -> tuple[Store, bool, bool]:
        """Join the job or make it. Returns its store, whether it is new, and whether it is running.

        A finished job without an ID makes way for a new one, once its last users have left.
        """
        give_up = time.monotonic() + LEAVING
        while True:
            with database.transaction():
                is_new, is_running = not database.has_tables(), not database.is_alone()
                is_spent = not (is_new or options.id) and Store(database).get(metadata.FINISHED)
                if is_spent and not is_running:
                    _set_aside(database)
                    is_new = True
                if is_new or not is_spent:
                    store = self._create(database, options) if is_new else Store(database)
                    if is_new or options.resume is not False:
                        database.attend()
                    return store, is_new, is_running
            if time.monotonic() > give_up:
                raise UsageError(
                    f"The last job of {self._spider} is finished, but another command still has it "
                    "open. Wait for that to end, or give the new job a name with --job."
                )
            time.sleep(0.1)

    def _goes_on(self, store: Store, options: JobOptions, is_running: bool) -> bool:
        if options.resume is False:
            return False
        options.check_arguments(store)
        same_code = store.get(metadata.FINGERPRINT) == options.fingerprint
        return bool(
            store.get(metadata.FINISHED) or (is_running and same_code) or options.resumes(store)
        )

    def _replace(self, database: Postgres, options: JobOptions) -> Store:
        with database.transaction():
            if not database.is_alone():
                raise UsageError("Others are running this job. To join them, leave out --fresh.")
            _set_aside(database)
            database.attend()
            return self._create(database, options)

    def _create(self, database: Postgres, options: JobOptions) -> Store:
        database.execute(f'CREATE SCHEMA IF NOT EXISTS "{database.schema}"')
        return options.create(database, time.strftime(TIME_FORMAT))

    def _marks(self, schema: str, store: Store) -> Path:
        return self._root / home.NAME / "running" / f"{schema}-{store.get(metadata.STARTED)}"

    def _connect(self, schema: str, held: ExitStack) -> Postgres:
        database = Postgres(self._url, schema)
        held.callback(database.close)
        return database

    def _schema(self, options: JobOptions) -> str:
        """crawler_SPIDER, with a digest wherever the name alone would not tell jobs apart."""
        plain = re.sub(r"[^a-z0-9_]", "_", self._spider.lower())[:26]
        if plain == self._spider and not (options.id or options.arguments):
            return f"crawler_{plain}"
        return f"crawler_{plain}_{digest(f'{self._spider} {options.identity}')}"


def _set_aside(database: Postgres) -> None:
    """Rename a job's schema. It is not dropped, since its items are a table that people query."""
    aside = f"{database.schema}_{time.time_ns() // 10**6}"
    database.execute(f'ALTER SCHEMA "{database.schema}" RENAME TO "{aside}"')


def _discard(database: Postgres) -> None:
    """Take back a new job that never got going, unless another machine has worked on it."""
    with database.transaction():
        if database.is_alone() and not Store(database).shared(Shared.JOB, "touched"):
            database.execute(f'DROP SCHEMA "{database.schema}" CASCADE')
