"""One run of a callback, whatever its kind: plain or async, generator or returning."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from crawler import usercode
from crawler.errors import CloseSpider, Retry
from crawler.frontier import CallbackOutput
from crawler.scraper.output_filter import OutputFilter
from crawler.spiders.results import all_outputs, as_outputs


class CallbackRun:
    """Each `advance` goes on until the callback ends or its output should be spilled."""

    __slots__ = ("_call", "_filter", "_values", "async_values", "done", "output")

    def __init__(
        self, call: Callable[[], Any], output: CallbackOutput, output_filter: OutputFilter
    ) -> None:
        self.output = output
        self.async_values: AsyncIterator[Any] | None = None  # once it has turned out to be async
        self.done = False
        self._call, self._filter = call, output_filter
        self._values: Iterator[Any] | None = None

    def advance(self) -> None:
        try:
            if self._values is None:
                result = self._call()
                if inspect.iscoroutine(result) or inspect.isasyncgen(result):
                    self.async_values = all_outputs(result)
                    return
                self._values = iter(as_outputs(result))
            if self._filter.take(self._values, self.output):
                return
        except BaseException as error:
            record_error(error, self.output)
        self.done = True

    async def advance_async(self, on_value: Callable[[], None]) -> None:
        assert self.async_values
        try:
            async for value in self.async_values:
                if self._filter.take([value], self.output):
                    return
                on_value()
        except BaseException as error:
            usercode.raise_if_interrupted(error)
            record_error(error, self.output)
        self.done = True


def record_error(error: BaseException, output: CallbackOutput) -> None:
    """Add what a callback has raised to its output, which keeps what it gave before."""
    if isinstance(error, Retry):
        raise error
    if isinstance(error, CloseSpider):
        output.closing = error
    else:
        output.failure = usercode.failure_from(error)
