"""The steps of one run of a job. The job is marked finished only after its outputs are closed."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable

from crawler.engine.engine import GRACE
from crawler.engine.tasks import Tasks
from crawler.errors import CannotContinue, InternalError, UsageError
from crawler.jobs import Job
from crawler.outputs import Outputs, Target
from crawler.pipelines import Pipelines
from crawler.reporting.progress import Progress, Timeline, merged
from crawler.reporting.report import Report, read_report
from crawler.runner import writing
from crawler.runner.closing import close_users_code
from crawler.runner.collector import fewer_collections
from crawler.runner.engines import Engines
from crawler.runner.preparation import Prepared
from crawler.runner.workers import Workers
from crawler.store import metadata
from crawler.store.closing import conclude
from crawler.store.thread import StoreThread

logger = logging.getLogger("crawler")

_MOST_UNWRITTEN = 20_000  # items in the log that an output has yet to take
_SAMPLE_INTERVAL = 0.5
_WORKERS_GRACE = 2 * GRACE + 1  # for their open requests, and then for their pipelines


class Crawl:
    """Make it and call `close` on the event loop that runs it."""

    def __init__(self, prepared: Prepared, job: Job) -> None:
        self.prepared, self.plan, self.job = prepared, prepared.plan, job
        self.on_progress: Callable[[Progress], None] = lambda _: None
        self.is_reader_behind: Callable[[int], bool] = lambda logged: False
        self._thread = StoreThread()
        self._in_store = self._thread.insist
        self.log = writing.StoredLog(job.store, self._thread, self.plan.remote)
        self._began, self._timeline = time.monotonic(), Timeline()
        self._engines = Engines(prepared, job.store, self._thread, self._are_outputs_behind)
        self._workers = Workers(job, self._thread, self.plan.started_workers)
        self._outputs: Outputs | None = None
        self._reason = ""

    @property
    def is_crawling(self) -> bool:
        return self._engines.current is not None

    def stop(self, reason: str, at_once: bool = False) -> None:
        self._reason = self._reason or reason
        self.job.store.database.stop_waiting()
        self._workers.stop(_WORKERS_GRACE)
        self._engines.stop(0 if at_once else GRACE)

    async def run(self) -> Report:
        plan, prepared = self.plan, self.prepared
        try:
            await self._in_store(prepared.take_up, self.job)
            if await self._in_store(self.job.store.get, metadata.FINISHED):
                if not plan.parent:
                    rest = "nothing can be tried again" if plan.retry else "--fresh starts another"
                    logger.info("The job %s is finished; %s.", self.job.name, rest)
                return await self._report(over=True)
            targets = [] if plan.parent else await self._in_store(prepared.targets, self.job)
            pipelines = await self._open(targets)
        except UsageError:
            if self.job.is_new:
                await self._in_store(self.job.discard)
            raise
        ending = None
        try:
            if not plan.parent:
                await self._in_store(prepared.remember, self.job, targets)
            with fewer_collections():
                ending = await self._crawl(pipelines)
        except CannotContinue as problem:
            self._fail(problem)
        except Exception as error:
            self._fail(InternalError(error))
        finally:
            # After a signal, not even a stuck pipeline may keep the outputs from being closed.
            seconds = GRACE if self._reason.startswith("SIG") else None
            faults = await close_users_code(
                prepared.spider, pipelines, ending or "shutdown", seconds
            )
            try:
                await self._conclude(bool(ending), targets, faults)
            except (CannotContinue, UsageError) as problem:
                ending = None
                self._fail(problem)
        report = await self._report(over=bool(ending))
        if plan.remote:  # the store may name another machine's files
            report.outputs = [each.path for each in targets if ending]
        return report

    async def close(self) -> None:
        await self._in_store(self.job.held.close)
        self._thread.close()

    async def _open(self, targets: list[Target]) -> Pipelines:
        plan, prepared = self.plan, self.prepared
        pipelines = Pipelines(prepared.spider, prepared.pipelines, bool(plan.settings.files))
        try:
            if not (plan.remote or plan.parent):
                self._outputs = await self._open_outputs(targets)
            await pipelines.open()
        except UsageError:
            await close_users_code(prepared.spider, pipelines, None)
            if self._outputs:
                await self._outputs.close(finished=False)
            raise
        return pipelines

    async def _crawl(self, pipelines: Pipelines) -> str | None:
        """Returns why the job is over, or None if the crawl was stopped before that."""
        beside, processes = self._tasks(), self._tasks()
        if not self.plan.parent:
            beside.spawn(self._sample())
            if self._outputs:
                beside.spawn(writing.follow(self._outputs))
            if (max_time := self.plan.settings.max_time) is not None:
                beside.spawn(self._stop_after(max_time))
            for _ in range(self.plan.workers - 1):
                processes.spawn(self._workers.keep_one())
        over = False
        try:
            over = await self._engines.run(pipelines)
        finally:
            if over:
                self._workers.let_end()
            else:
                self._workers.stop(_WORKERS_GRACE)
            await beside.cancel()
            await processes.wait(None)
        beside.raise_error()
        processes.raise_error()
        if not over:
            return None
        closing = await self._in_store(self.job.store.get, metadata.CLOSING)
        return closing.reason if closing and closing.reason else "finished"

    async def _conclude(self, over: bool, targets: list[Target], faults: list[str]) -> None:
        plan, store = self.plan, self.job.store
        if plan.parent:
            await self._in_store(store.add_faults, faults)
        elif not over:
            if self._outputs:
                await self._outputs.close(finished=False)
        else:
            async with contextlib.AsyncExitStack() as turn:
                if plan.remote:
                    await self._let_others_leave()
                    await turn.enter_async_context(writing.in_turn(plan.settings.root))
                outputs = self._outputs or await self._open_outputs(targets)
                try:
                    await self._in_store(conclude, store)
                finally:
                    unwritten = await outputs.close(finished=True)
            faults += await self._in_store(writing.record_unwritten, store, unwritten)
            await self._in_store(store.add_faults, faults)
            await self._in_store(store.finish)
            await self._in_store(plan.jobs.prune, plan.settings.keep_jobs - 1)

    async def _let_others_leave(self) -> None:
        """Workers on other machines have a last commit to make, unless they are dead."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(GRACE):
                while await self._in_store(self.job.store.live_workers, GRACE):
                    await asyncio.sleep(0.05)

    async def _open_outputs(self, targets: list[Target]) -> Outputs:
        outputs = Outputs(targets, self.log, self.prepared.formats)
        await outputs.open()
        return outputs

    async def _report(self, over: bool) -> Report:
        plan = self.plan
        report = Report(plan.name, self.job.name, over)
        if not plan.parent:
            with contextlib.suppress(CannotContinue):  # the reason is known already
                report = await self._in_store(
                    read_report, self.job.store, plan.name, self.job.name, plan.settings
                )
        report.seconds, report.timeline = time.monotonic() - self._began, self._timeline.samples
        report.finished &= over  # another machine's success says nothing of our outputs
        if not report.finished:
            report.reason = self._reason
        return report

    async def _sample(self) -> None:
        while True:
            await asyncio.sleep(_SAMPLE_INTERVAL)
            if engine := self._engines.current:
                courier, behind = engine.courier, engine.behind()
                rows = merged([*courier.domain_rows(), *courier.others])
                rows = [row._replace(held_by=behind or row.held_by) for row in rows]
                open = engine.scheduler.open + sum(row.open for row in courier.others)
                seconds = time.monotonic() - self._began
                self.on_progress(self._timeline.add(seconds, courier.totals, open, rows))

    async def _stop_after(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
        self.stop("max_time")

    def _are_outputs_behind(self) -> bool:
        engine = self._engines.current
        logged = engine.courier.totals.items if engine else 0
        unwritten = logged - self._outputs.position if self._outputs else 0
        return unwritten > _MOST_UNWRITTEN or self.is_reader_behind(logged)

    def _tasks(self) -> Tasks:
        """An error in one of these stops the crawl."""
        tasks: Tasks = Tasks(lambda: self.stop(str(tasks.error)) if tasks.error else None)
        return tasks

    def _fail(self, problem: Exception) -> None:
        message = self.plan.settings.redact(str(problem))
        trace = problem.__cause__ if isinstance(problem, InternalError) else None
        logger.error("%s", message, exc_info=trace)
        if not self._reason.startswith("SIG"):
            self._reason = message
