"""Takes a callback's items through the pipelines, to the JSON or the rejects that are stored."""

import asyncio
from collections.abc import Iterable
from functools import partial

from crawler.errors import Failure
from crawler.frontier import CallbackOutput, Frontier, purposes
from crawler.frontier.output import SPILL_BYTES, SPILL_ROWS
from crawler.http.request import Request, current_fetch
from crawler.http.response import Response
from crawler.pipelines import Pipelines, Rejected
from crawler.pipelines.files import FilesPipeline
from crawler.store.batch import Reject


class ItemProcessor:
    def __init__(
        self, pipelines: Pipelines, files: FilesPipeline | None, frontier: Frontier
    ) -> None:
        self.fetches_files = files is not None
        self._pipelines, self._files, self._frontier = pipelines, files, frontier
        self._batch_size = 32  # it follows the size of the results, as a pipeline may add much

    async def process(self, output: CallbackOutput, page: Response | None) -> None:
        """Process the output's raw items. It is spilled on the way if it grows large."""
        raw, output.raw_items, output.raw_size = output.raw_items, [], 0
        if self._pipelines.is_empty:
            _collect(raw, output)
            return
        fetch = partial(self.fetch_for, output)
        on_missing = partial(self._frontier.add_failed, output.entry)
        files = partial(self._files, page, fetch, on_missing) if self._files else None
        token = current_fetch.set(fetch)
        while raw:
            batch, raw = raw[: self._batch_size], raw[self._batch_size :]
            largest = _collect(await self._pipelines.process(batch, files, output), output)
            self._batch_size = max(1, min(SPILL_BYTES // largest, 2 * self._batch_size, SPILL_ROWS))
            if raw and output.is_large:
                await self.spill(output)
        current_fetch.reset(token)
        output.closing = output.closing or self._pipelines.closing

    async def spill(self, output: CallbackOutput) -> None:
        await self._frontier.wait_for_space()
        self._frontier.add(output)
        await asyncio.sleep(0)  # an async callback that only yields would never let others run

    async def fetch_for(self, output: CallbackOutput, request: Request) -> Response:
        """Fetch a request that the output's callback, or a pipeline, awaits."""
        output.fetching += 1
        try:
            return await self._frontier.fetch(request, purposes.AWAITED, output.entry)
        finally:
            output.fetching, output.fetched = output.fetching - 1, output.fetched + 1


def _collect(results: Iterable[str | Rejected], output: CallbackOutput) -> int:
    """Add results to the output, but none that its last run gave. Returns the largest size."""
    # A start() that keeps its place in `self.state` goes on from there, at position 0 again.
    by_position = not (output.entry.is_start and output.state_user.used)
    repeats, largest = output.repeats, 1
    for result in results:
        position = output.position
        output.position += 1
        if isinstance(result, Rejected):
            size = len(result.item) + len(result.detail)
            _reject(result, output)
        elif repeats:
            new = repeats.take(position, result, by_position)
            size = sum(len(item) for _, item in new)
            output.items += new
        else:
            size = len(result)
            output.items.append((position, result))
        output.size += size
        largest = max(largest, size)
    return largest


def _reject(result: Rejected, output: CallbackOutput) -> None:
    state = "lost" if result.lost else "dropped"
    output.rejects.append(Reject(output.entry.id, state, result.cause, result.detail, result.item))
    if result.lost:  # so that `crawler retry` runs the page again
        output.failure = output.failure or Failure(result.cause, result.detail)
