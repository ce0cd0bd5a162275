"""The engine loop's wake-up event, and its sets of tasks."""

import asyncio
import math
from collections.abc import Callable, Coroutine
from typing import Any


class WakeUp:
    """Wakes its one waiter when set, or after a time. Setting it with no waiter does nothing."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._waiter: asyncio.Future[None] | None = None

    def set(self) -> None:
        waiter, self._waiter = self._waiter, None
        if waiter and not waiter.done():
            waiter.set_result(None)

    async def wait(self, seconds: float) -> None:
        self._waiter = self._loop.create_future()
        # Timers have a grain of a millisecond; asking for less would spin.
        timer = self._loop.call_later(max(seconds, 0.001), self.set) if seconds < math.inf else None
        await self._waiter
        if timer:
            timer.cancel()


class Tasks:
    """Running tasks. An error in one is kept for the engine, which stops."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self.error: BaseException | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._create, self._wake = asyncio.get_running_loop().create_task, wake

    def __len__(self) -> int:
        return len(self._tasks)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self._create(work)
        self._tasks.add(task)
        task.add_done_callback(self._done)
        return task

    async def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self.wait(0.5)  # user code may ignore the cancellation

    async def wait(self, seconds: float | None) -> None:
        """Wait until all have ended, or for so many seconds."""
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=seconds)

    def raise_error(self) -> None:
        if self.error:
            raise self.error

    def _done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.error = self.error or error
        if self.error or not self._tasks:
            self._wake()
