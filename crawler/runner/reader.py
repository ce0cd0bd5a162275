"""A crawl's items for `async for`. The reader follows the item log, as an output does.

The crawl and its cleaning up live in a task, and not in an async generator: a generator that is
left by `break` is closed late, and as the event loop ends it may not get to await anything.
"""

import asyncio
import contextlib
import json
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager
from typing import Any, cast

from crawler.errors import CannotContinue
from crawler.reporting import text
from crawler.reporting.report import Report
from crawler.runner.crawl import Crawl
from crawler.runner.options import RunOptions
from crawler.runner.setup import CrawlSetup

_MOST_UNREAD = 1000
_POLL = 0.05
_CHECKPOINT = "reader"


class ItemStream(AsyncIterator[dict[str, Any]]):
    """A crawl's items. It begins when the first is asked for, and stops when this is dropped."""

    def __init__(
        self, run_options: AbstractContextManager[RunOptions], on_end: Callable[[Report], object]
    ) -> None:
        self.report: Report | None = None  # once the items have run out
        self._run_options, self._on_end = run_options, on_end
        self._feed: _Feed | None = None

    async def __anext__(self) -> dict[str, Any]:
        feed = self._feed = self._feed or _Feed(self._run_options)
        try:
            item = await feed.take()
        except asyncio.CancelledError:
            await self.aclose()
            raise
        if item is not None:
            return cast(dict[str, Any], json.loads(item))
        if not (self.report or feed.is_left):
            self.report = feed.task.result()
            self._on_end(self.report)
            if not self.report.finished:
                raise CannotContinue(text.headline(self.report))
        raise StopAsyncIteration

    async def aclose(self) -> None:
        """Stop the crawl, and wait until its outputs are closed."""
        if self._feed:
            self._feed.leave()
            await asyncio.wait([self._feed.task])

    def __del__(self) -> None:
        if self._feed:
            self._feed.leave()


class _Feed:
    """Runs the crawl, and keeps one batch of its items ready."""

    _running: set[_Feed] = set()

    def __init__(self, run_options: AbstractContextManager[RunOptions]) -> None:
        self.is_left = False
        self._position = 0
        self._unread: deque[str] = deque()
        self._arrived, self._wanted = asyncio.Event(), asyncio.Event()
        self.task = asyncio.create_task(self._run(run_options))
        self.task.add_done_callback(self._ended)
        self._running.add(self)

    async def take(self) -> str | None:
        while not (self._unread or self.task.done()):
            self._arrived.clear()
            self._wanted.set()
            await self._arrived.wait()
        if self.is_left or not self._unread:
            return None
        self._position += 1
        return self._unread.popleft()

    def leave(self) -> None:
        """Stop following the crawl. The garbage collector may call this from any thread."""
        self.is_left = True
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self.task.get_loop().call_soon_threadsafe(self._wanted.set)

    def _ended(self, _: object) -> None:
        self._running.discard(self)
        self._arrived.set()

    async def _run(self, run_options: AbstractContextManager[RunOptions]) -> Report:
        with run_options as options:
            if options.job:
                await self._wait_for_those_left()
            setup = CrawlSetup(options)
            if (job := setup.open_job()) is None:
                return Report(options.name, options.job or "")
            crawl = Crawl(setup, job)
            crawl.is_reader_behind = lambda logged: logged - self._position > _MOST_UNREAD
            crawling = asyncio.create_task(crawl.run())
            try:
                await self._follow(crawl, crawling)
            finally:
                await self._wind_up(crawl, crawling)
            return crawling.result()

    async def _wait_for_those_left(self) -> None:
        """Wait for crawls whose readers have just left, since one may still hold this very job."""
        loop = asyncio.get_running_loop()
        for other in self._running - {self}:
            if other.is_left and other.task.get_loop() is loop and not self.is_left:
                await asyncio.wait([other.task])

    async def _follow(self, crawl: Crawl, crawling: asyncio.Task[Report]) -> None:
        self._position = await crawl.log.load_checkpoint(_CHECKPOINT) or 0
        while not self.is_left:
            ended = crawling.done()
            if items := await crawl.log.items_after(self._position):
                self._unread += items
                self._arrived.set()
                while self._unread and not self.is_left:
                    self._wanted.clear()
                    await self._wanted.wait()
                await crawl.log.save_checkpoint(_CHECKPOINT, self._position)
            elif ended:
                return
            else:
                await asyncio.wait([crawling], timeout=_POLL)

    async def _wind_up(self, crawl: Crawl, crawling: asyncio.Task[Report]) -> None:
        """Stop the crawl and let go of the job, even while an ending loop cancels every task."""
        crawl.stop("the reader left", at_once=True)
        while not crawling.done():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.wait([crawling])
        with contextlib.suppress(asyncio.CancelledError, CannotContinue):
            if self._position:
                await crawl.log.save_checkpoint(_CHECKPOINT, self._position)
        while True:
            with contextlib.suppress(asyncio.CancelledError):
                return await crawl.close()
