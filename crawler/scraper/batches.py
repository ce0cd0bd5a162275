"""Reads a plain `start()`, which may block, without holding up the event loop."""

import asyncio
import contextlib
import threading
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterable
from enum import Enum, auto

from crawler.threads import ThreadPool

_STILL = 0.05  # seconds without a value, after which a source counts as waiting


class Pause(Enum):
    RESTING = auto()  # the reader does nothing until the next batch is asked for
    BLOCKED = auto()  # its source keeps it waiting, and may go on at any moment


async def in_batches[T](
    source: Iterable[T], size: int, weigh: Callable[[T], int] = lambda value: 1
) -> AsyncGenerator[list[T] | Pause]:
    """Read a blocking iterable in a thread. What has arrived is given at once, however little.

    A `Pause` says that all has been handed over. The reader rests once its values weigh `size`.
    """
    loop, iterator = asyncio.get_running_loop(), iter(source)
    arrived: deque[T] = deque()
    arrival, abandoned = asyncio.Event(), threading.Event()

    def read_some() -> bool:
        weight = 0
        for value in iterator:
            weight += weigh(value)
            arrived.append(value)
            if abandoned.is_set():
                return False
            if len(arrived) == 1:
                loop.call_soon_threadsafe(arrival.set)
            if weight >= size:
                return True
        return False

    with contextlib.closing(ThreadPool(1, "start")) as pool:
        try:
            while True:
                reading = pool.run(read_some)
                reading.add_done_callback(lambda _: arrival.set())
                while arrived or not reading.done():
                    if arrived:
                        yield [arrived.popleft() for _ in range(len(arrived))]
                    elif await _is_set_soon(arrival):
                        arrival.clear()
                    elif not arrived:
                        yield Pause.BLOCKED
                if not reading.result():
                    return
                yield Pause.RESTING
        finally:
            abandoned.set()


async def _is_set_soon(event: asyncio.Event) -> bool:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), _STILL)
    return event.is_set()
