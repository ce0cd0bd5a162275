"""One run of a callback, whatever its kind: plain or async, generator or returning."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from crawler import usercode
from crawler.errors import CloseSpider, Retry
from crawler.parsing.intake import Harvest, Intake
from crawler.spiders.results import all_outputs, as_outputs


class CallbackRun:
    """Each `advance` goes on until the callback ends or its harvest should be spilled."""

    __slots__ = ("_call", "_harvest", "_intake", "_outputs", "async_outputs", "done")

    def __init__(self, call: Callable[[], Any], harvest: Harvest, intake: Intake) -> None:
        self._call, self._harvest, self._intake = call, harvest, intake
        self._outputs: Iterator[Any] | None = None
        self.async_outputs: AsyncIterator[Any] | None = None  # once it has turned out to be async
        self.done = False

    def advance(self) -> None:
        take, harvest = self._intake.take, self._harvest
        try:
            if self._outputs is None:
                result = self._call()
                if inspect.iscoroutine(result) or inspect.isasyncgen(result):
                    self.async_outputs = all_outputs(result)
                    return
                self._outputs = iter(as_outputs(result))
            for output in self._outputs:
                if take(output, harvest):
                    return
        except BaseException as error:
            record(error, harvest)
        self.done = True

    async def advance_async(self) -> None:
        assert self.async_outputs
        try:
            async for output in self.async_outputs:
                if self._intake.take(output, self._harvest):
                    return
        except BaseException as error:
            if is_our_cancellation(error):
                raise
            record(error, self._harvest)
        self.done = True


def is_our_cancellation(error: BaseException) -> bool:
    if isinstance(error, usercode.Abandoned | GeneratorExit | KeyboardInterrupt):
        return True
    task = asyncio.current_task()
    return isinstance(error, asyncio.CancelledError) and bool(task and task.cancelling())


def record(error: BaseException, harvest: Harvest) -> None:
    """A callback that raises keeps what it gave before."""
    if isinstance(error, Retry):
        raise error
    if isinstance(error, CloseSpider):
        harvest.closing = error
    else:
        harvest.failure = usercode.failure_from(error)
