"""Threads for blocking work.

They are daemons, so a stuck callback cannot keep the process alive, and they hand results back in
batches, so the event loop is woken once for many. The standard executor does neither.
"""

import asyncio
import contextlib
import threading
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterable
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
_Job = tuple[asyncio.Future[Any], Callable[[], Any], Callable[[], Any] | None]

_MOST_WAITING = 2  # jobs that are prepared and wait for their turn; each may hold a parsed page
_STILL = 0.05  # seconds without a value, after which a source counts as waiting
_BATCH, _LONGEST_WAIT = 24, 0.01  # results that a busy pool gathers, and for how many seconds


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

    def run_in_turn(self, prepare: Callable[[], Any], work: Callable[[], T]) -> asyncio.Future[T]:
        """Run `prepare` in parallel with other jobs, then `work` while no other `work` runs."""
        return self._submit(work, prepare)

    def close(self) -> None:
        for _ in range(self._threads):
            self._inbox.put(None)

    def _submit(
        self, work: Callable[[], T], prepare: Callable[[], Any] | None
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
        elif self._finish(future, prepare, on_success=False):
            self._waiting.append(job)
            self._take_turns()
        return True

    def _take_turns(self) -> None:
        """Whichever thread has the turn serves all who wait, so that waiting holds no thread."""
        waiting = self._waiting
        while waiting and self._turn.acquire(blocking=len(waiting) > _MOST_WAITING):
            if waiting:
                self._finish(*waiting.popleft()[:2])
            self._turn.release()

    def _finish(
        self, future: asyncio.Future[Any], work: Callable[[], Any], on_success: bool = True
    ) -> bool:
        if future.cancelled():
            return False
        try:
            result, error = work(), None
        except BaseException as raised:  # native libraries panic with a BaseException
            result, error = None, raised
        if error or on_success:
            self._results.append((future, result, error))
            if not self._delivery_due and (self._inbox.empty() or len(self._results) >= _BATCH):
                self._delivery_due = True
                with contextlib.suppress(RuntimeError):  # the loop has closed; nobody waits
                    self._loop.call_soon_threadsafe(self._deliver)
        return error is None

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


async def in_batches(source: Iterable[T], size: int) -> AsyncGenerator[list[T], None]:
    """Read a blocking iterable in a thread. What has arrived is given at once, however little.

    An empty batch says that all has been handed over and the reader is still: it rests after each
    `size` values, or its source keeps it waiting.
    """
    loop, iterator = asyncio.get_running_loop(), iter(source)
    arrived: deque[T] = deque()
    news, abandoned = asyncio.Event(), threading.Event()

    def read_some() -> bool:
        for count, value in enumerate(iterator, 1):
            arrived.append(value)
            if abandoned.is_set():
                return False
            if len(arrived) == 1:
                loop.call_soon_threadsafe(news.set)
            if count == size:
                return True
        return False

    with contextlib.closing(Pool(1, "start")) as pool:
        try:
            while True:
                reading = pool.run(read_some)
                reading.add_done_callback(lambda _: news.set())
                while arrived or not reading.done():
                    if arrived:
                        yield [arrived.popleft() for _ in range(len(arrived))]
                    elif await _is_set_soon(news):
                        news.clear()
                    elif not arrived:
                        yield []
                if not reading.result():
                    return
                yield []
        finally:
            abandoned.set()


async def _is_set_soon(event: asyncio.Event) -> bool:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), _STILL)
    return event.is_set()
