"""Runs users' pipelines. What goes wrong with one item costs no other."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any

from crawler import usercode
from crawler.errors import CannotContinue, CloseSpider, DropItem, Failure, Stuck, UsageError
from crawler.pipelines import items
from crawler.pipelines.items import Rejected
from crawler.spiders.base import Spider
from crawler.spiders.results import is_item
from crawler.supervisor import Method, Subject, Supervisor
from crawler.threads import ThreadPool

Stage = Callable[[list[Any]], Awaitable[list[Any]]]

_DRAINING = 0.1  # seconds for which flush() waits for the items that are inside a pipeline


class Pipelines:
    """A spider's pipelines. Plain methods share a thread, so a connection stays usable in all."""

    def __init__(self, spider: Spider, pipelines: Sequence[Any], supervisor: Supervisor) -> None:
        self._spider, self._pipelines, self._supervisor = spider, pipelines, supervisor
        self._opened: list[Any] = []
        self._thread: ThreadPool | None = ThreadPool(1, "pipelines") if pipelines else None
        self.is_empty = not pipelines and not spider.settings.files
        self.is_closed = False  # without an error
        self.closing: CloseSpider | None = None
        for pipeline in pipelines:
            if not hasattr(pipeline, "process_item"):
                raise UsageError(f"pipelines: {type(pipeline).__name__} has no process_item(item).")
        self._steps = [(type(p).__name__, self._method(p, "process_item", 1)) for p in pipelines]
        self.flushers = [pipeline for pipeline in pipelines if hasattr(pipeline, "flush")]
        self._needs_flush = False
        self._steps_running = 0
        self._admitting, self._idle = asyncio.Event(), asyncio.Event()
        self._admitting.set()
        self._idle.set()

    async def open(self) -> None:
        for pipeline in self._pipelines:
            try:
                await self._call(pipeline, "open_spider")
            except BaseException as error:
                usercode.raise_if_interrupted(error)
                name = type(pipeline).__name__
                raise UsageError(f"{name} could not open. {usercode.one_line(error)}") from error
            self._opened.append(pipeline)

    async def close(self) -> list[Failure]:
        failures = []
        while self._opened:
            try:
                await self._call(self._opened.pop(0), "close_spider")
            except BaseException as error:
                usercode.raise_if_interrupted(error)
                failures.append(usercode.failure_from(error))
        self.is_closed = not failures
        if self._thread:
            self._thread.close()
        return failures

    async def flush(self) -> bool:
        """Call each flush(), at a moment when no item is inside a pipeline.

        Returns False if that moment has not come yet, as when a pipeline awaits a request. New
        items are then kept out until a later call succeeds.
        """
        if not self._needs_flush:
            return True
        self._admitting.clear()
        try:
            await asyncio.wait_for(self._idle.wait(), _DRAINING)
        except TimeoutError:
            return False
        for pipeline in self.flushers:
            try:
                await self._call(pipeline, "flush")
            except BaseException as error:
                usercode.raise_if_interrupted(error)
                name, reason = type(pipeline).__name__, usercode.one_line(error)
                raise CannotContinue(f"{name}.flush() failed. {reason}") from error
        self._needs_flush = False
        self._admitting.set()
        return True

    def admit(self, item: Any) -> Any:
        """Take an item as it is yielded, in the callback's own thread.

        Returns its final form if there are no pipelines, and otherwise a copy for `process`.
        """
        model = self._spider.item_model
        try:
            if model and isinstance(item, Mapping):
                checked = items.validate(item, model)
                item = checked if self.is_empty else checked.model_dump()
            return items.encode(item) if self.is_empty else items.snapshot(item)
        except BaseException as error:
            usercode.raise_if_interrupted(error)
            return Rejected.of(item, usercode.failure_from(error))

    async def process(
        self, batch: list[Any], files: Stage | None, page: Subject
    ) -> list[str | Rejected]:
        if files:
            batch = await files(batch)
        for name, step in self._steps:
            if inspect.iscoroutinefunction(step) or not self._thread:
                batch = [await self._apply_async(name, step, item, page) for item in batch]
            else:
                apply_all = partial(self._apply_all, name, step, batch, page)
                try:
                    batch = await self._between_flushes(partial(self._thread.run, apply_all))
                except Stuck as stuck:
                    batch = [_rejected(item, stuck) for item in batch]
        return [item if isinstance(item, Rejected) else _encoded(item) for item in batch]

    async def _between_flushes[T](self, step: Callable[[], Awaitable[T]]) -> T:
        """Run a step while no flush() does, since that may be about to clear its rows."""
        while not self._admitting.is_set():
            await self._admitting.wait()
        self._steps_running += 1
        self._idle.clear()
        try:
            return await step()
        finally:
            self._needs_flush = True
            self._steps_running -= 1
            if not self._steps_running:
                self._idle.set()

    def _apply_all(
        self, name: str, step: Callable[[Any], Any], batch: list[Any], page: Subject
    ) -> list[Any]:
        results = []
        for item in batch:
            try:
                if not isinstance(item, Rejected):
                    item = _checked(name, self._supervisor.call(page, partial(step, item)))
                results.append(item)
            except BaseException as error:
                usercode.raise_if_interrupted(error)
                results.append(self._rejection(name, item, error))
        return results

    async def _apply_async(
        self, name: str, step: Callable[[Any], Any], item: Any, page: Subject
    ) -> Any:
        if isinstance(item, Rejected):
            return item
        try:
            call = self._supervisor.call_async
            return _checked(name, await self._between_flushes(lambda: call(page, step(item))))
        except BaseException as error:
            usercode.raise_if_interrupted(error)
            return self._rejection(name, item, error)

    def _rejection(self, name: str, item: Any, error: BaseException) -> Rejected:
        if isinstance(error, CloseSpider):
            self.closing = error
        if isinstance(error, DropItem | CloseSpider):
            return Rejected.of(item, Failure(f"dropped by {name}", str(error)), lost=False)
        return Rejected.of(item, usercode.failure_from(error))

    async def _call(self, pipeline: Any, name: str) -> None:
        if hasattr(pipeline, name) and self._thread:
            method = self._method(pipeline, name, 0)
            subject = Method(f"{type(pipeline).__name__}.{name}()")
            await self._supervisor.call_either(subject, method, self._thread)

    def _method(self, pipeline: Any, name: str, arguments: int) -> Callable[..., Any]:
        """The method, bound to the spider if it takes that as one more argument, as in Scrapy."""
        method: Callable[..., Any] = getattr(pipeline, name)
        extra = list(usercode.parameters_of(method).values())[arguments:]
        if extra and extra[0].kind is inspect.Parameter.POSITIONAL_OR_KEYWORD:
            return partial(method, **{extra[0].name: self._spider})
        return method


def without_flush(pipelines: Sequence[Any]) -> list[str]:
    """The names of those that may keep rows until close_spider(), and so lose them in a crash."""
    return [
        type(each).__name__
        for each in pipelines
        if hasattr(each, "close_spider") and not hasattr(each, "flush")
    ]


def _rejected(item: Any, failure: Failure) -> Rejected:
    return item if isinstance(item, Rejected) else Rejected.of(item, failure)


def _checked(name: str, result: Any) -> Any:
    if not is_item(result):
        raise Failure(
            f"{name}.process_item did not return the item", f"It returned {result!r:.80}."
        )
    return result


def _encoded(item: Any) -> str | Rejected:
    try:
        return items.encode(item)
    except Failure as failure:
        return Rejected.of(item, failure)
