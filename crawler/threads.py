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

_working: dict[int, tuple[ThreadPool, asyncio.Future[Any]]] = {}  # by thread


class ThreadPool:
    """Make it on the event loop, and call `run` there. Any thread may call the other methods."""

    def __init__(self, threads: int, name: str) -> None:
        self._loop = asyncio.get_running_loop()
        self._threads = threads
        self._jobs: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._results: deque[tuple[asyncio.Future[Any], Any, BaseException | None]] = deque()
        self._delivery_due = self._timer_set = False
        self._name = f"crawler-{name}"
        self._abandoned: set[int] = set()  # threads that end as soon as their job does
        for _ in range(threads):
            self._start_thread()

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
        _working[thread := threading.get_ident()] = self, future
        try:
            self._hand_back(future, None if future.cancelled() else work(), None)
        except BaseException as error:  # native libraries panic with a BaseException
            self.fail(future, error)
        finally:
            _working.pop(thread, None)

    def fail(self, future: asyncio.Future[Any], error: BaseException) -> None:
        self._hand_back(future, None, error)

    def close(self) -> None:
        """End the threads once they have run the jobs so far. It does not wait for that."""
        for _ in range(self._threads):
            self._jobs.put(None)

    def replace(self, thread: int) -> None:
        """Start a thread in place of one that is stuck."""
        self._abandoned.add(thread)
        self._start_thread()

    def _start_thread(self) -> None:
        threading.Thread(target=self._serve, name=self._name, daemon=True).start()

    def _serve(self) -> None:
        thread = threading.get_ident()
        while thread not in self._abandoned and (job := self._jobs.get()):
            try:
                job()
            except Exception:
                logger.exception("A job in the background failed.")
            del job  # or an idle thread would keep its last page in memory
        self._abandoned.discard(thread)  # a later thread may get its number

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
            if future.done():  # it was cancelled, or its thread abandoned
                continue
            if error is None:
                future.set_result(result)
            else:
                future.set_exception(_as_exception(error))


def abandon(thread: int, error: Exception) -> None:
    """Fail the job that a pool's thread is stuck in, and go on without that thread."""
    if working := _working.pop(thread, None):
        pool, future = working
        pool.replace(thread)
        pool.fail(future, error)


def _as_exception(error: BaseException) -> Exception:
    """Wrap what would otherwise end the event loop, or cannot be put in a future."""
    if isinstance(error, Exception) and not isinstance(error, StopIteration):
        return error
    wrapped = RuntimeError(f"{type(error).__name__}: {error}")
    wrapped.__cause__ = error
    return wrapped
