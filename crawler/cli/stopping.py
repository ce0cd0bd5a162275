"""Ends the process in seconds after a signal or `max_time`, whatever user code is doing."""

import asyncio
import contextlib
import faulthandler
import math
import os
import select
import signal
import sys
import threading
import time
from collections.abc import AsyncIterator, Iterator
from types import FrameType
from typing import Self

from crawler import supervisor, usercode
from crawler.engine.engine import GRACE
from crawler.engine.watchdog import blocking_place
from crawler.runner.run import Run

_STDERR = 2
_LONGEST_TIMER = 1e8  # seconds; setitimer() takes no infinite time
_LEAST_FROZEN = 10.0  # seconds; the crawler's own work may hold the GIL for some


@contextlib.asynccontextmanager
async def stopped_by(run: Run, *signals: signal.Signals) -> AsyncIterator[None]:
    """Let these signals stop a run, and close it at the end.

    The handlers are Python's own, not the loop's, so that they run even while that is blocked.
    """
    loop, stopping, max_time = asyncio.get_running_loop(), False, run.options.settings.max_time
    full_since = math.inf  # when standard error last began to take nothing

    def stop(number: int, frame: FrameType | None) -> None:
        nonlocal stopping
        if stopping and number == signal.SIGINT:  # as safe as kill -9, which is to say safe
            os.write(_STDERR, b"\x1b[?25h\n" if sys.stderr.isatty() else b"")
            os._exit(130)
        if not stopping and not loop.is_closed():
            stopping = True
            run.supervisor.hurry(time.monotonic(), GRACE)
            loop.call_soon_threadsafe(run.stop_for_signal, signal.Signals(number))
            unblock_after(0)

    def unblock_after(seconds: float) -> None:
        signal.setitimer(signal.ITIMER_REAL, seconds + GRACE / 2, GRACE / 10)

    def unblock(number: int, frame: FrameType | None) -> None:
        nonlocal full_since
        if select.select([], [_STDERR], [], 0)[1]:
            full_since = math.inf
        elif time.monotonic() - (full_since := min(full_since, time.monotonic())) > GRACE / 2:
            os.dup2(os.open(os.devnull, os.O_WRONLY), _STDERR)
        if run.supervisor.is_crawling and blocking_place(frame):
            raise usercode.Abandoned

    signal.signal(signal.SIGALRM, unblock)
    signal.signal(supervisor.NUDGE, lambda number, frame: None)
    for number in signals:
        signal.signal(number, stop)
    if max_time is not None:
        unblock_after(min(max_time, _LONGEST_TIMER))
    try:
        with _dying_if_frozen(run):
            yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        await run.close()


@contextlib.contextmanager
def _dying_if_frozen(run: Run) -> Iterator[None]:
    """Have the kernel end the process, with a traceback, if native code keeps the GIL for too long.

    A regular expression can do that, and no Python runs meanwhile. The timer counts CPU time, so a
    process that is stopped does not use it up.
    """
    settings, lock, is_armed = run.options.settings, threading.Lock(), True
    ends = time.monotonic() + (math.inf if settings.max_time is None else settings.max_time)

    def put_off() -> None:
        seconds = min(settings.callback_timeout, ends - time.monotonic(), _LONGEST_TIMER)
        with lock:
            if is_armed:
                signal.setitimer(signal.ITIMER_PROF, max(seconds, _LEAST_FROZEN))

    faulthandler.register(signal.SIGPROF, _STDERR, chain=True)
    run.supervisor.on_tick = put_off
    put_off()
    try:
        yield
    finally:
        with lock:
            is_armed = False
            signal.setitimer(signal.ITIMER_PROF, 0)
        faulthandler.unregister(signal.SIGPROF)


class LastResort:
    """Ends the process if the block takes too long: Python would wait for each task and thread."""

    def __init__(self) -> None:
        self._timer: threading.Timer | None = None

    def __enter__(self) -> Self:
        return self

    def exit_soon(self, code: int) -> None:
        self._timer = threading.Timer(GRACE, os._exit, [code])
        self._timer.start()

    def __exit__(self, *_: object) -> None:
        if self._timer:
            with contextlib.suppress(OSError):
                sys.stdout.flush()  # a print() may be stuck there
            self._timer.cancel()
