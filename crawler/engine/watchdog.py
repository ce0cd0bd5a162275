"""Names the user code that blocks the event loop."""

import asyncio
import logging
import sys
import threading
import time
import traceback
from pathlib import Path
from types import FrameType

from crawler import usercode
from crawler.clock import Clock

logger = logging.getLogger("crawler")

_BLOCKED = 0.2  # seconds


class Watchdog:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._loop_thread = threading.get_ident()

    async def run(self) -> None:
        stopped = threading.Event()
        threading.Thread(
            target=self._watch, args=[stopped], name="crawler-watchdog", daemon=True
        ).start()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    def _watch(self, stopped: threading.Event) -> None:
        named, suspect = set(), ""
        while not stopped.wait(_BLOCKED / 2):
            late = time.monotonic() - self._clock.ticked > _BLOCKED / 2
            frame = sys._current_frames().get(self._loop_thread) if late else None
            place = blocking_place(frame) if frame and not _is_importing(frame) else ""
            if place and place == suspect and place not in named:  # twice, so it is no accident
                named.add(place)
                logger.warning(
                    "%s blocks the event loop, so nothing is downloaded meanwhile. "
                    "Await something async there, or make the function a plain def.",
                    place,
                )
            suspect = place


def _is_importing(frame: FrameType) -> bool:
    """Whether a module is being loaded on its first use, which happens only once."""
    return any("importlib" in each.f_code.co_filename for each, _ in traceback.walk_stack(frame))


def blocking_place(frame: FrameType | None) -> str:
    """The innermost line of user code, if it runs within a coroutine."""
    place = ""
    while frame:
        code = frame.f_code
        if not place and usercode.is_users(code.co_filename):
            place = f"{Path(code.co_filename).name}:{frame.f_lineno}"
        if place and code.co_flags & usercode.ASYNC_FLAGS:
            return place
        frame = frame.f_back
    return ""
