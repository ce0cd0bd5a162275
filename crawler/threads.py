"""Threads for blocking work.

They are daemons, so a stuck callback cannot keep the process alive, and they hand results back in
batches, so the event loop is woken once for many. The standard executor does neither.
"""

import asyncio
import contextlib
import threading
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
_Job = tuple[asyncio.Future[Any], Callable[[], Any], Callable[[], int] | None]

_MOST_WAITING, _WAITING_BYTES = 8, 1_000_000  # of jobs that are prepared and wait for their turn
_LONGEST_WAIT = 0.025  # seconds for which a busy pool gathers results


class Pool:
    def __init__(self, threads: int, name: str) -> None:
        self._loop = asyncio.get_running_loop()
        self._threads = threads
        self._inbox: SimpleQueue[_Job | None] = SimpleQueue()
        self._turn = threading.Lock()
        self._waiting: deque[_Job] = deque()
        self._results: deque[tuple[asyncio.Future[Any], Any, BaseException | None]] = deque()
        self._delivery_due = self._polling = False
        for _ in range(threads):
            threading.Thread(target=self._serve, name=f"crawler-{name}", daemon=True).start()

    def run(self, work: Callable[[], T]) -> asyncio.Future[T]:
        return self._submit(work, None)

    def run_in_turn(self, prepare: Callable[[], int], work: Callable[[], T]) -> asyncio.Future[T]:
        """Run `prepare` in parallel with other jobs, then `work` while no other `work` runs.

        `prepare` returns the size of what it holds meanwhile.
        """
        return self._submit(work, prepare)

    def close(self) -> None:
        for _ in range(self._threads):
            self._inbox.put(None)

    def _submit(
        self, work: Callable[[], T], prepare: Callable[[], int] | None
    ) -> asyncio.Future[T]:
        future = self._loop.create_future()
        self._inbox.put((future, work, prepare))
        if not self._polling:
            self._polling = True
            self._loop.call_later(_LONGEST_WAIT, self._poll)
        return future

    def _poll(self) -> None:
        """A result that waits for its batch must not also wait for a slow job behind it."""
        self._polling = not self._inbox.empty()
        if self._polling:
            self._loop.call_later(_LONGEST_WAIT, self._poll)
        self._deliver()

    def _serve(self) -> None:
        while self._take(self._inbox.get()):
            pass

    def _take(self, job: _Job | None) -> bool:
        if job is None:
            return False
        future, work, prepare = job
        if prepare is None:
            self._finish(future, work)
        elif not future.cancelled():
            try:
                size = prepare()
            except BaseException as error:
                self._hand_back(future, None, error)
            else:
                self._waiting.append(job)
                self._take_turns(min(_MOST_WAITING, _WAITING_BYTES // (size + 1)))
        return True

    def _take_turns(self, most_waiting: int) -> None:
        """Whichever thread has the turn serves all who wait, so that waiting holds no thread."""
        waiting = self._waiting
        while waiting and self._turn.acquire(blocking=len(waiting) > most_waiting):
            if waiting:
                self._finish(*waiting.popleft()[:2])
            self._turn.release()

    def _finish(self, future: asyncio.Future[Any], work: Callable[[], Any]) -> None:
        try:
            self._hand_back(future, None if future.cancelled() else work(), None)
        except BaseException as error:  # native libraries panic with a BaseException
            self._hand_back(future, None, error)

    def _hand_back(
        self, future: asyncio.Future[Any], result: Any, error: BaseException | None
    ) -> None:
        self._results.append((future, result, error))
        if not self._delivery_due and self._inbox.empty():
            self._delivery_due = True
            with contextlib.suppress(RuntimeError):  # the loop has closed; nobody waits
                self._loop.call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        self._delivery_due = False
        while self._results:
            future, result, error = self._results.popleft()
            if future.cancelled():
                continue
            if error is None:
                future.set_result(result)
            else:
                future.set_exception(as_exception(error))


def as_exception(error: BaseException) -> Exception:
    """Wrap what would otherwise end the event loop, or cannot be put in a future."""
    if isinstance(error, Exception) and not isinstance(error, StopIteration):
        return error
    wrapped = RuntimeError(f"{type(error).__name__}: {error}")
    wrapped.__cause__ = error
    return wrapped
