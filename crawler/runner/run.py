"""What every process of a crawl does: open the pipelines, run an engine, close the user's code."""

import contextlib
import logging
import signal
from collections.abc import Coroutine
from typing import Any

import uvloop

from crawler import usercode
from crawler.crash_marks import CrashMarks
from crawler.engine.assembly import EngineOptions, assemble
from crawler.engine.engine import GRACE, Engine
from crawler.errors import CannotContinue, InternalError, Stuck, UsageError
from crawler.frontier.site_memory import SiteMemory
from crawler.frontier.suspects import count_crashes
from crawler.jobs import Job, secret_arguments
from crawler.pipelines import Pipelines
from crawler.pipelines.pipelines import without_flush
from crawler.runner.closing import close_users_code
from crawler.runner.collector import fewer_collections
from crawler.runner.components import Components
from crawler.runner.options import RunOptions
from crawler.store import metadata, tokens
from crawler.store.database import LeaseLost
from crawler.store.thread import StoreThread
from crawler.store.worker import Worker
from crawler.supervisor import Supervisor

logger = logging.getLogger("crawler")


class Run:
    """Make it and call `close` on the event loop that runs it."""

    def __init__(self, options: RunOptions, components: Components, job: Job) -> None:
        self.options, self.job = options, job
        self._components = components
        self._thread = StoreThread()
        self._in_store = self._thread.insist
        self._engine: Engine | None = None
        self._key = tokens.first()  # of this process, among those with open pipelines
        self._reason = ""  # why it has stopped early
        self._stopped = self._signalled = False
        settings = options.settings
        self.supervisor = Supervisor(
            settings.callback_timeout, CrashMarks(job.marks), settings.redact
        )

    @property
    def may_hang_at_exit(self) -> bool:
        """Whether user code may have been left running."""
        return self._stopped or self.supervisor.has_given_up

    def stop(self, reason: str, at_once: bool = False) -> None:
        self._reason, self._stopped = self._reason or reason, True
        self.job.store.database.stop_waiting()
        if self._engine:
            self._engine.stop(0 if at_once else GRACE)

    def stop_for_signal(self, number: signal.Signals) -> None:
        self._signalled = True
        self.stop(number.name)

    async def close(self) -> None:
        self.supervisor.close()
        await self._in_store(self.job.held.close)
        self._thread.close()

    async def _open_pipelines(self) -> Pipelines:
        spider = self._components.spider
        pipelines = Pipelines(spider, self._components.pipelines, self.supervisor)
        try:
            await pipelines.open()
        except UsageError as error:
            await close_users_code(spider, pipelines, self.supervisor, None)
            if isinstance(error.__cause__, Stuck):
                raise CannotContinue(str(error)) from None
            raise
        return pipelines

    def _engine_options(self, pipelines: Pipelines) -> EngineOptions:
        return EngineOptions(
            spider=self._components.spider,
            secrets=secret_arguments(self.options.arguments),
            allowed=self._components.allowed,
            pipelines=pipelines,
            supervisor=self.supervisor,
            middleware=self._components.middleware,
            store_thread=self._thread,
            cache=self.options.cache_path,
            memory=None if self.options.transport else SiteMemory(self.options.settings.root),
            transport=self.options.transport,
        )

    async def _crawl(self, options: EngineOptions, token: int) -> str | None:
        """Run an engine, and a new one whenever the lease is lost.

        Returns why the job is over, or None if the run was stopped before that.
        """
        store = self.job.store
        await self._in_store(count_crashes, store, self.job.marks)
        if unflushed := without_flush(self._components.pipelines):
            await self._in_store(store.set_unflushed, self._key, unflushed)
        limit, max_depth = self.options.limit, self.options.settings.max_depth
        worker = Worker(store, token, self.options.shared, limit, max_depth)
        while True:
            try:
                with fewer_collections():
                    is_over = await self._run_engine(options, worker)
                break
            except LeaseLost as lost:
                logger.warning("Joining the job anew: %s.", lost)
                await self._in_store(tokens.dismiss_process, store, token)
                await self._before_rejoining()
                worker.token = tokens.after(worker.token)
        if not is_over:
            return None
        closing = await self._in_store(store.get, metadata.CLOSING)
        return closing.reason if closing and closing.reason else "finished"

    async def _run_engine(self, options: EngineOptions, worker: Worker) -> bool:
        async with assemble(options, worker) as engine:
            self._engine, self.supervisor.is_crawling = engine, True
            if self._stopped:
                engine.stop(0)
            try:
                return await engine.run()
            finally:
                self._engine, self.supervisor.is_crawling = None, False

    async def _before_rejoining(self) -> None:
        """Raise CannotContinue if what was not committed cannot be done again."""

    async def _close_users_code(self, pipelines: Pipelines, ending: str | None) -> list[str]:
        """Returns the faults."""
        spider = self._components.spider
        faults = await close_users_code(spider, pipelines, self.supervisor, ending or "shutdown")
        if pipelines.is_closed and without_flush(self._components.pipelines):
            with contextlib.suppress(CannotContinue):  # the store is away, as is known already
                await self._in_store(self.job.store.set_unflushed, self._key, [])
        return faults

    def _fail(self, error: Exception) -> None:
        """Log why the run cannot go on. An error that nothing has explained is our own fault."""
        problem = error if isinstance(error, CannotContinue | UsageError) else InternalError(error)
        message = self.options.settings.redact(str(problem))
        trace = problem.__cause__ if isinstance(problem, InternalError) else None
        logger.error("%s", message, exc_info=trace)
        if not self._signalled:
            self._reason = message


def run_on_new_loop[T](main: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine on uvloop. A sys.exit() in any task ends the loop, and is no success."""
    try:
        return uvloop.run(main)
    except SystemExit as error:
        raise CannotContinue(f"A task ended the crawl. {usercode.one_line(error)}") from error
