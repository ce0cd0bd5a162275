"""A thread pool for blocking work.

Its threads are daemons, so a stuck callback cannot keep the process alive, and it hands results
back in batches, so the event loop is woken once for many. The standard executor does neither.
"""

import asyncio
import contextlib
import logging
import threading
from collections import deque
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any

logger = logging.getLogger("crawler")


_LONGEST_WAIT = 0.025  # seconds for which a busy pool gathers results


class ThreadPool:
    """Make it on the event loop, and call `run` there. Any thread may call the other methods."""

    def __init__(self, threads: int, name: str) -> None:
        self._loop = asyncio.get_running_loop()
        self._threads = threads
        self._jobs: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._results: deque[tuple[asyncio.Future[Any], Any, BaseException | None]] = deque()
        self._delivery_due = self._timer_set = False
        for _ in range(threads):
            threading.Thread(target=self._serve, name=f"crawler-{name}", daemon=True).start()

    def run[T](self, work: Callable[[], T]) -> asyncio.Future[T]:
        """Run `work` with the caller's context variables, and return a future for its result."""
        future: asyncio.Future[T] = self._loop.create_future()
        self.submit(partial(copy_context().run, self.resolve, future, work))
        return future

    def submit(self, job: Callable[[], object]) -> None:
        """Run a job whose result nobody waits for."""
        self._jobs.put(job)

    def resolve[T](self, future: asyncio.Future[T], work: Callable[[], T]) -> None:
        """Run `work` in the calling thread, unless the future is cancelled, and set its result."""
        try:
            self._hand_back(future, None if future.cancelled() else work(), None)
        except BaseException as error:  # native libraries panic with a BaseException
            self.fail(future, error)

    def fail(self, future: asyncio.Future[Any], error: BaseException) -> None:
        self._hand_back(future, None, error)

    def close(self) -> None:
        """End the threads once they have run the jobs so far. It does not wait for that."""
        for _ in range(self._threads):
            self._jobs.put(None)

    def _serve(self) -> None:
        while job := self._jobs.get():
            try:
                job()
            except Exception:
                logger.exception("A job in the background failed.")
            del job  # or an idle thread would keep its last page in memory

    def _hand_back(
        self, future: asyncio.Future[Any], result: Any, error: BaseException | None
    ) -> None:
        """Deliver the results at once if no job is queued, and otherwise within _LONGEST_WAIT."""
        self._results.append((future, result, error))
        if self._jobs.empty():
            if not self._delivery_due:
                self._delivery_due = True
                self._on_loop(self._deliver)
        elif not self._timer_set:
            self._timer_set = True
            self._on_loop(partial(self._loop.call_later, _LONGEST_WAIT, self._on_timer))

    def _on_loop(self, callback: Callable[[], object]) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed; nobody waits
            self._loop.call_soon_threadsafe(callback)

    def _on_timer(self) -> None:
        self._timer_set = False
        self._deliver()

    def _deliver(self) -> None:
        self._delivery_due = False
        while self._results:
            future, result, error = self._results.popleft()
            if future.cancelled():
                continue
            if error is None:
                future.set_result(result)
            else:
                future.set_exception(_as_exception(error))


def _as_exception(error: BaseException) -> Exception:
    """Wrap what would otherwise end the event loop, or cannot be put in a future."""
    if isinstance(error, Exception) and not isinstance(error, StopIteration):
        return error
    wrapped = RuntimeError(f"{type(error).__name__}: {error}")
    wrapped.__cause__ = error
    return wrapped
