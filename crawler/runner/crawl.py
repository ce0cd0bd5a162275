"""One run of a job. The job is marked finished only after its outputs are closed."""

import asyncio
import contextlib
import inspect
import logging
import signal
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from crawler import usercode
from crawler.engine.assembly import Setup, assemble
from crawler.engine.engine import GRACE, Engine
from crawler.engine.tasks import Tasks
from crawler.errors import CannotContinue, UsageError
from crawler.jobs import Job
from crawler.outputs import Outputs, Target
from crawler.pipelines import Pipelines
from crawler.reporting.progress import Progress, Timeline, merged
from crawler.reporting.report import Report, read_report
from crawler.runner import workers, writing
from crawler.runner.preparation import Prepared
from crawler.store.database import LeaseLost
from crawler.store.worker import Worker
from crawler.threads import Pool

logger = logging.getLogger("crawler")

_MOST_UNWRITTEN = 20_000  # items in the log that an output has yet to take
_SAMPLE_INTERVAL = 0.5


class Crawl:
    """Make it and call `close` on the event loop that runs it."""

    def __init__(self, prepared: Prepared, job: Job) -> None:
        self.prepared, self.plan, self.job = prepared, prepared.plan, job
        self.on_progress: Callable[[Progress], None] = lambda _: None
        self.is_reader_behind: Callable[[int], bool] = lambda logged: False
        self._thread = Pool(1, "store")
        self.log = writing.StoredLog(job.store, self._thread, self.plan.remote)
        self._began, self._timeline = time.monotonic(), Timeline()
        self._engine: Engine | None = None
        self._outputs: Outputs | None = None
        self._workers = workers.Workers(job.name, self._dismiss)
        self._reason = ""
        self._faults: list[str] = []

    @property
    def is_crawling(self) -> bool:
        return self._engine is not None

    def stop(self, reason: str, at_once: bool = False) -> None:
        self._reason = self._reason or reason
        self._workers.stop()
        if self._engine:
            self._engine.stop(0 if at_once else GRACE)

    async def run(self) -> Report:
        plan, store = self.plan, self.job.store
        pipelines = None
        try:
            await self._in_store(self.prepared.take_up, self.job)
            targets = [] if plan.parent else await self._in_store(self.prepared.targets, self.job)
            if await self._in_store(store.fact, "finished"):
                logger.info("The job %s is finished; --fresh starts another.", self.job.name)
                return await self._report()
            pipelines = Pipelines(
                self.prepared.spider, self.prepared.pipelines, bool(plan.settings.files)
            )
            if not (plan.remote or plan.parent):
                self._outputs = await self._open_outputs(targets)
            await pipelines.open()
        except UsageError:
            await self._close_users_code(pipelines, None)
            await (self._outputs.close(finished=False) if self._outputs else asyncio.sleep(0))
            if self.job.is_new:
                self.job.discard()
            raise
        over = False
        try:
            if not plan.parent:
                await self._in_store(self.prepared.remember, self.job, targets)
            over = await self._crawl(pipelines)
        except CannotContinue as problem:
            self._fail(problem)
        finally:
            await self._close_users_code(pipelines, await self._closing_reason(over))
            try:
                await self._conclude(over, targets)
            except (CannotContinue, UsageError) as problem:
                self._fail(problem)
        return await self._report(finished=over if plan.parent else None)

    async def close(self) -> None:
        await self._in_store(self.job.held.close)
        self._thread.close()

    async def _crawl(self, pipelines: Pipelines) -> bool:
        """Run engines until the job is over or the crawl is stopped. Returns which."""
        plan = self.plan
        beside, processes = (
            Tasks(lambda: self._notice(beside)),
            Tasks(lambda: self._notice(processes)),
        )
        beside.spawn(self._sample())
        if self._outputs:
            beside.spawn(writing.follow(self._outputs))
        for _ in range(0 if plan.parent else plan.workers - 1):
            processes.spawn(self._workers.keep_one())
        token = plan.parent[1] if plan.parent else workers.new_token()
        try:
            while True:
                try:
                    return await self._run_engine(pipelines, token)
                except LeaseLost as lost:
                    logger.warning("Joining the job anew: %s.", lost)
                    token = workers.next_token(token)
        finally:
            await beside.cancel()
            self._workers.stop()
            if not await processes.wait(None if not self._reason else GRACE + 1):
                self._workers.stop(signal.SIGKILL)
                await processes.wait(1)
            beside.raise_error()
            processes.raise_error()

    async def _run_engine(self, pipelines: Pipelines, token: int) -> bool:
        plan, prepared = self.plan, self.prepared
        if plan.shared:
            await self._dismiss(token)
        setup = Setup(
            spider=prepared.spider,
            allowed=prepared.allowed,
            pipelines=pipelines,
            middleware=prepared.middleware,
            store_thread=self._thread,
            shared=plan.shared,
            runs_start=not plan.parent,
            listed=prepared.listed if plan.urls else None,
            outputs_behind=self._are_outputs_behind,
            cache=plan.cache_path,
            transport=plan.transport,
        )
        async with assemble(
            setup, Worker(self.job.store, token, plan.shared, plan.limit)
        ) as engine:
            self._engine = engine
            if self._reason:
                engine.stop(0)
            try:
                return await engine.run()
            finally:
                self._engine = None

    async def _sample(self) -> None:
        max_time = None if self.plan.parent else self.plan.settings.max_time
        if max_time is not None:
            asyncio.get_running_loop().call_later(max_time, self.stop, "max_time")
        while True:
            await asyncio.sleep(_SAMPLE_INTERVAL)
            if engine := self._engine:
                courier, behind = engine.courier, engine.behind()
                rows = merged([*courier.domain_rows(), *courier.others])
                rows = [row._replace(held_by=behind or row.held_by) for row in rows]
                open = engine.scheduler.open + sum(row.open for row in courier.others)
                seconds = time.monotonic() - self._began
                self.on_progress(self._timeline.add(seconds, courier.totals, open, rows))

    def _are_outputs_behind(self) -> bool:
        logged = self._engine.courier.totals.items if self._engine else 0
        unwritten = logged - self._outputs.position if self._outputs else 0
        return unwritten > _MOST_UNWRITTEN or self.is_reader_behind(logged)

    async def _closing_reason(self, over: bool) -> str:
        closing = await self._in_store(self.job.store.fact, "closing") if over else ["shutdown"]
        return str(closing[0]) if closing else "finished"

    async def _close_users_code(self, pipelines: Pipelines | None, reason: str | None) -> None:
        async def close() -> None:
            failures = await pipelines.close() if pipelines else []
            if reason and (closed := getattr(self.prepared.spider, "closed", None)):
                try:
                    await call_user(closed, reason)
                except Exception as error:
                    failures.append(usercode.failure_from(error))
            for failure in failures:
                logger.error("While closing: %s\n%s", failure.cause, failure.detail.rstrip())
                self._faults.append(f"{failure.cause} while closing")

        try:  # after a signal, not even a stuck pipeline may keep the outputs from being closed
            await asyncio.wait_for(close(), GRACE if self._reason.startswith("SIG") else None)
        except TimeoutError:
            logger.warning("The pipelines or closed() did not finish in time.")

    async def _conclude(self, over: bool, targets: list[Target]) -> None:
        store = self.job.store
        if self.plan.parent:
            if self._faults:
                await self._in_store(store.set_facts, {"faults": self._faults})
            return
        with contextlib.ExitStack() as turn:
            try:
                if over and self.plan.remote:
                    await self._in_store(turn.enter_context, self.job.exclusively())
                    self._outputs = await self._open_outputs(targets)
                if over:
                    await self._in_store(store.conclude)
            finally:
                unwritten = await self._outputs.close(over) if self._outputs else []
        if over:
            self._faults += await self._in_store(writing.record_unwritten, store, unwritten)
            self._faults += await self._in_store(store.fact, "faults", [])
            facts = {"finished": time.time(), "faults": sorted(set(self._faults))}
            await self._in_store(store.set_facts, facts)
            await self._in_store(self.plan.jobs.prune, self.plan.settings.keep_jobs - 1)

    async def _open_outputs(self, targets: list[Target]) -> Outputs:
        outputs = Outputs(targets, self.log, self.prepared.formats)
        await outputs.open()
        return outputs

    async def _report(self, finished: bool | None = None) -> Report:
        plan = self.plan
        report = Report(plan.name, self.job.name, bool(finished))
        if not plan.parent:
            with contextlib.suppress(CannotContinue):  # the reason is known already
                report = await self._in_store(
                    read_report, self.job.store, plan.name, self.job.name, plan.settings
                )
        report.seconds, report.timeline = time.monotonic() - self._began, self._timeline.samples
        if not report.finished:
            report.reason = self._reason
        return report

    def _notice(self, tasks: Tasks) -> None:
        if tasks.error:
            self.stop(str(tasks.error))

    def _fail(self, problem: Exception) -> None:
        self._reason = self.plan.settings.redact(str(problem))
        logger.error("%s", self._reason)

    async def _dismiss(self, token: int) -> None:
        while True:
            with contextlib.suppress(LeaseLost):  # the connection broke; the next try waits for it
                await self._in_store(workers.dismiss_process, self.job.store, token)
                return

    def _in_store(self, work: Callable[..., Any], *arguments: Any) -> asyncio.Future[Any]:
        return self._thread.run(partial(work, *arguments))


async def call_user(function: Callable[..., Any], *arguments: Any) -> None:
    if inspect.iscoroutinefunction(function):
        await function(*arguments)
    else:
        with contextlib.closing(Pool(1, "closing")) as thread:
            await thread.run(partial(function, *arguments))
