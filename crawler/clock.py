"""A clock that leaves out the time for which our own process stands still, and deadlines on it.

After Ctrl-Z, a frozen container or a blocked event loop, every ordinary timer would fire at once,
and the sites would be blamed.
"""

import asyncio
import math
import time
from collections.abc import Callable
from types import TracebackType
from typing import Self

TICK = 0.02
STALL = 1.0  # seconds by which a tick is late, from which the process counts as having stood still


class Clock:
    """It goes only while `run` does. Each stall's length is passed to `on_stall`."""

    def __init__(self, on_stall: Callable[[float], None]) -> None:
        self.lag = 0.0  # how late the event loop is running
        self.ticked = time.monotonic()
        self.deadlines: set[Deadline] = set()
        self._on_stall, self._stall_ended = on_stall, -math.inf

    async def run(self) -> None:
        self.ticked = time.monotonic()
        while True:
            await asyncio.sleep(TICK)
            now, before = time.monotonic(), self.ticked
            self.ticked, late = now, now - before - TICK
            if late > STALL:
                self._stall_ended = now
                self._on_stall(late)
            else:
                self.lag = max(late, self.lag * 0.8)
            for deadline in self.deadlines:
                deadline.ends += late if late > STALL else 0
                if deadline.ends <= now:
                    deadline.expire()

    def has_stalled(self, since: float) -> bool:
        """Whether the process has stood still since then, even if no tick has seen that yet."""
        return since < self._stall_ended or time.monotonic() - self.ticked > STALL + TICK


class Deadline:
    """A context manager like `asyncio.timeout`, on a `Clock`. It needs no timer of its own."""

    __slots__ = ("_cancelling", "_clock", "_has_expired", "_task", "ends")

    def __init__(self, clock: Clock, seconds: float) -> None:
        task = asyncio.current_task()
        assert task
        self._clock, self._task, self._cancelling = clock, task, task.cancelling()
        self._has_expired = False
        self.ends = time.monotonic() + seconds

    def __enter__(self) -> Self:
        self._clock.deadlines.add(self)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        self._clock.deadlines.discard(self)
        is_ours = self._has_expired and self._task.uncancel() <= self._cancelling
        if is_ours and kind is asyncio.CancelledError:
            raise TimeoutError

    def suspend(self) -> float:
        """Stop counting until `restart`. Returns the seconds that were left."""
        left, self.ends = self.ends - time.monotonic(), math.inf
        return left

    def restart(self, seconds: float) -> None:
        self.ends = time.monotonic() + seconds

    def expire(self) -> None:
        if not self._has_expired:
            self._has_expired = True
            self._task.cancel()
