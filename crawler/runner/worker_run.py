"""The run of a worker process. Its parent runs start(), writes the outputs and finishes the job."""

from crawler.reporting.report import Report
from crawler.runner.run import Run
from crawler.store import metadata


class WorkerRun(Run):
    async def run(self, token: int) -> int:
        """Crawl under the parent's token. Returns the exit code."""
        store = self.job.store
        await self._in_store(self._components.restore, self.job)
        if await self._in_store(store.get, metadata.FINISHED):
            return 0
        pipelines, ending = await self._open_pipelines(), None
        try:
            ending = await self._crawl(self._engine_options(pipelines), token)
        except Exception as error:
            self._fail(error)
        finally:
            faults = await self._close_users_code(pipelines, ending)
            await self._in_store(store.add_faults, faults)
        return Report(self.options.name, self.job.name, bool(ending), self._reason).exit_code
