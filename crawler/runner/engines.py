"""This process's part in the crawling: one engine, and a new one whenever it loses its lease."""

import dataclasses
import logging
from collections.abc import Callable
from pathlib import Path

from crawler.engine.assembly import Setup, assemble
from crawler.engine.engine import Engine
from crawler.errors import CannotContinue
from crawler.pipelines import Pipelines
from crawler.runner.preparation import Prepared
from crawler.store import queries, tokens
from crawler.store.database import LeaseLost
from crawler.store.store import Store
from crawler.store.thread import StoreThread
from crawler.store.worker import Worker

logger = logging.getLogger("crawler")


@dataclasses.dataclass
class Engines:
    prepared: Prepared
    store: Store
    thread: StoreThread
    outputs_behind: Callable[[], bool]
    current: Engine | None = None
    _stopped: bool = False

    async def run(self, pipelines: Pipelines) -> bool:
        """Crawl until the job is over, or until `stop`. Returns whether it is over."""
        plan, setup = self.prepared.plan, self._setup(pipelines)
        token = plan.parent[1] if plan.parent else tokens.first()
        worker = Worker(self.store, token, plan.shared, plan.limit)
        while True:
            try:
                return await self._run_one(setup, worker)
            except LeaseLost as lost:
                logger.warning("Joining the job anew: %s.", lost)
                await self.thread.insist(tokens.dismiss_process, self.store, token)
                if await self._was_reading_a_pipe():
                    raise CannotContinue("The piped URL list cannot be read again.") from lost
                worker.token = tokens.after(worker.token)

    def stop(self, grace: float) -> None:
        self._stopped = True
        if self.current:
            self.current.stop(grace)

    async def _run_one(self, setup: Setup, worker: Worker) -> bool:
        async with assemble(setup, worker) as engine:
            self.current = engine
            if self._stopped:
                engine.stop(0)
            try:
                return await engine.run()
            finally:
                self.current = None

    async def _was_reading_a_pipe(self) -> bool:
        """If so, lines that were read and not yet committed are gone."""
        plan = self.prepared.plan
        if plan.parent or not plan.urls or Path(plan.urls).is_file():
            return False
        return not await self.thread.insist(queries.has_started, self.store)

    def _setup(self, pipelines: Pipelines) -> Setup:
        prepared, plan = self.prepared, self.prepared.plan
        return Setup(
            spider=prepared.spider,
            allowed=prepared.allowed,
            pipelines=pipelines,
            middleware=prepared.middleware,
            store_thread=self.thread,
            shared=plan.shared,
            runs_start=not plan.parent,
            listed=prepared.listed if plan.urls else None,
            outputs_behind=self.outputs_behind,
            cache=plan.cache_path,
            transport=plan.transport,
        )
