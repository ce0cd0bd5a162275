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
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

_MOST_WAITING, _WAITING_BYTES = 8, 1_000_000  # of jobs that are prepared and wait for their turn
_LONGEST_WAIT = 0.025  # seconds for which a busy pool gathers results


class Steps(NamedTuple):
    """What comes before a job's turn, in parallel with other jobs."""

    unpack: Callable[[], int]  # returns the size of what the job holds from then on
    parse: Callable[[], object]


_Job = tuple[asyncio.Future[Any], Callable[[], Any], Steps | None]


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

    def run_in_turn(self, steps: Steps, work: Callable[[], T]) -> asyncio.Future[T]:
        """Take the steps, then run `work` while no other job's `work` runs."""
        return self._submit(work, steps)

    def close(self) -> None:
        for _ in range(self._threads):
            self._inbox.put(None)

    def _submit(self, work: Callable[[], T], steps: Steps | None) -> asyncio.Future[T]:
        future = self._loop.create_future()
        self._inbox.put((future, work, steps))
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
        future, work, steps = job
        if steps is None:
            self._finish(future, work)
        elif not future.cancelled():
            self._prepare(job, steps)
        # Those who wait are left to the next job, if there is one. A plain job has no steps to
        # serve them between, so it does that here.
        while (steps is None or self._inbox.empty()) and self._take_turn(_MOST_WAITING):
            pass
        return True

    def _prepare(self, job: _Job, steps: Steps) -> None:
        """Earlier jobs get their turn between the two steps, and not after them.

        Both steps give up the GIL, but only parsing for long enough to be of use. In this order one
        thread parses while another works. Otherwise they fall into step, and both parse at once.
        """
        try:
            most_waiting = min(_MOST_WAITING, _WAITING_BYTES // (steps.unpack() + 1))
            for _ in range(len(self._waiting)):  # and no more, or this job might never go on
                if not self._take_turn(most_waiting):
                    break
            steps.parse()
        except BaseException as error:
            self._hand_back(job[0], None, error)
        else:
            self._waiting.append(job)

    def _take_turn(self, most_waiting: int) -> bool:
        """Serve the job that has waited longest. While few wait, leave it to a thread that has the
        turn already, so that waiting holds no thread."""
        waiting = self._waiting
        if not (waiting and self._turn.acquire(blocking=len(waiting) > most_waiting)):
            return False
        if waiting:
            self._finish(*waiting.popleft()[:2])
        self._turn.release()
        return True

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
