"""The steps of a command's own run. The job is finished only after its outputs are closed."""

import asyncio
import contextlib
import dataclasses
import logging
import time
from collections.abc import Callable

from crawler.engine.assembly import EngineOptions
from crawler.engine.engine import GRACE
from crawler.engine.tasks import Tasks
from crawler.errors import CannotContinue, UsageError
from crawler.events import Committed, Events, Sampled
from crawler.jobs import Job
from crawler.outputs import Outputs, Target
from crawler.pipelines import Pipelines
from crawler.reporting.progress import Progress, Timeline
from crawler.reporting.report import Report, read_report
from crawler.runner import writing
from crawler.runner.run import Run
from crawler.runner.setup import CrawlSetup
from crawler.runner.workers import Workers
from crawler.store import metadata, tokens
from crawler.store.closing import conclude
from crawler.store.mending import mend_items

logger = logging.getLogger("crawler")

MOST_UNWRITTEN = 20_000  # items in the log that an output has yet to take
_CLOSING_AFTER_MAX_TIME = 5.0  # seconds for each closing method
_WORKERS_GRACE = 2 * GRACE + 1  # for their open requests, and then for their pipelines


class Crawl(Run):
    def __init__(self, setup: CrawlSetup, job: Job) -> None:
        super().__init__(setup.options, setup.components, job)
        self.on_progress: Callable[[Progress], None] = lambda _: None
        self.is_reader_behind: Callable[[int], bool] = lambda logged: False
        self.log = writing.StoredLog(job.store, self._thread, self.options.remote)
        self._setup = setup
        self._began, self._timeline = time.monotonic(), Timeline()
        self._workers = Workers(job, self._thread, self.options.started_workers)
        self._outputs: Outputs | None = None
        self._logged = 0  # items in the log

    def stop(self, reason: str, at_once: bool = False) -> None:
        super().stop(reason, at_once)
        self._workers.stop(_WORKERS_GRACE)
        if self._outputs:
            self._outputs.hurry(GRACE)

    async def run(self) -> Report:
        if (max_time := self.options.settings.max_time) is None:
            return await self._run()
        self.supervisor.hurry(time.monotonic() + max_time, _CLOSING_AFTER_MAX_TIME)
        timer = asyncio.get_running_loop().call_later(max_time, self.stop, "max_time")
        try:
            return await self._run()
        finally:
            timer.cancel()

    async def _run(self) -> Report:
        options, setup, job = self.options, self._setup, self.job
        try:
            await self._in_store(self._components.restore, job)
            await self._in_store(setup.reopen, job)
            if await self._in_store(job.store.get, metadata.FINISHED):
                rest = "nothing can be tried again" if options.retry else "--fresh starts another"
                logger.info("The job %s is finished; %s.", job.name, rest)
                return await self._report(over=True)
            targets = await self._in_store(setup.targets, job)
            pipelines = await self._open(targets)
        except UsageError:
            if job.is_new:
                await self._in_store(job.discard)
            raise
        ending = None
        try:
            await self._in_store(setup.remember, job, targets)
            ending = await self._crawl_with_workers(pipelines)
        except Exception as error:
            self._fail(error)
        finally:
            faults = await self._close_users_code(pipelines, ending)
            try:
                if ending:
                    await self._finish_job(targets, faults)
                elif self._outputs:
                    await self._outputs.close(finished=False)
            except Exception as error:
                ending = None
                self._fail(error)
        report = await self._report(over=bool(ending))
        if options.remote:  # the store may name another machine's files
            report.outputs = [each.path for each in targets] if ending else []
        return report

    async def _open(self, targets: list[Target]) -> Pipelines:
        """Open the outputs and the pipelines. On a shared store the outputs wait for the end."""
        if not self.options.remote:
            self._outputs = await self._open_outputs(targets)
        try:
            return await self._open_pipelines()
        except UsageError:
            if self._outputs:
                await self._outputs.close(finished=False)
            raise

    def _engine_options(self, pipelines: Pipelines) -> EngineOptions:
        return dataclasses.replace(
            super()._engine_options(pipelines),
            runs_start=True,
            url_list=self._setup.url_list if self.options.urls else None,
            outputs_behind=self._are_outputs_behind,
            subscribe=self._subscribe,
        )

    async def _crawl_with_workers(self, pipelines: Pipelines) -> str | None:
        """Crawl, with the outputs following and any worker processes beside this one."""
        background, processes = self._tasks(), self._tasks()
        if self._outputs:
            background.spawn(writing.follow(self._outputs))
        for _ in range(self.options.workers - 1):
            processes.spawn(self._workers.keep_one())
        ending = None
        try:
            ending = await self._crawl(self._engine_options(pipelines), tokens.first())
        finally:
            if ending:
                self._workers.let_end()
            else:
                self._workers.stop(_WORKERS_GRACE)
            await background.cancel()
            await processes.wait(None)
        background.raise_error()
        processes.raise_error()
        return ending

    async def _before_rejoining(self) -> None:
        await self._in_store(self._setup.check_start_can_rerun, self.job)

    async def _finish_job(self, targets: list[Target], faults: list[str]) -> None:
        options, store = self.options, self.job.store
        async with contextlib.AsyncExitStack() as turn:
            if options.remote:
                await self._let_others_leave()
                await turn.enter_async_context(writing.in_turn(options.settings.root))
            outputs = self._outputs = self._outputs or await self._open_outputs(targets)
            try:
                await self._in_store(conclude, store)
                await self._in_store(mend_items, store, outputs.written)
                outputs.mark_outdated(
                    outdated := await self._in_store(store.get, metadata.OUTDATED)
                )
            finally:
                unwritten = await outputs.close(finished=True)
        still_outdated = {path: outdated[path] for path in outputs.outdated}
        await self._in_store(store.put, metadata.OUTDATED, still_outdated)
        faults += await self._in_store(writing.record_unwritten, store, unwritten)
        if not options.remote and (names := await self._in_store(store.unflushed)):
            faults.append(f"a process did not close {names}, which has no flush()")
        await self._in_store(store.add_faults, faults)
        await self._in_store(store.delete, metadata.UNFLUSHED)
        await self._in_store(store.finish)
        await self._in_store(options.jobs.prune, options.settings.keep_jobs - 1)

    async def _let_others_leave(self) -> None:
        """Wait a moment for the last commits of workers on other machines."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(GRACE):
                while await self._in_store(self.job.store.live_workers, GRACE):
                    await asyncio.sleep(0.05)

    async def _open_outputs(self, targets: list[Target]) -> Outputs:
        outputs = Outputs(targets, self.log, self._components.formats)
        await outputs.open()
        if self._stopped:
            outputs.hurry(GRACE)
        return outputs

    async def _report(self, over: bool) -> Report:
        options, job = self.options, self.job
        report = Report(options.name, job.name, over)
        with contextlib.suppress(CannotContinue):  # the reason is known already
            report = await self._in_store(
                read_report, job.store, options.name, job.name, options.settings
            )
        report.seconds, report.timeline = time.monotonic() - self._began, self._timeline.samples
        report.finished &= over  # another machine's success says nothing of our outputs
        if not report.finished:
            report.reason = self._reason
        return report

    def _subscribe(self, events: Events) -> None:
        events.subscribe(Committed, self._committed)
        events.subscribe(Sampled, self._sampled)

    def _committed(self, event: Committed) -> None:
        self._logged = event.totals.items

    def _sampled(self, event: Sampled) -> None:
        self.on_progress(self._timeline.add(time.monotonic() - self._began, event))

    def _are_outputs_behind(self) -> bool:
        unwritten = self._logged - self._outputs.position if self._outputs else 0
        return unwritten > MOST_UNWRITTEN or self.is_reader_behind(self._logged)

    def _tasks(self) -> Tasks:
        """A set of tasks in which an error stops the crawl."""
        tasks: Tasks = Tasks(lambda: self.stop(str(tasks.error)) if tasks.error else None)
        return tasks
