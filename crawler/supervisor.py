"""Watches calls of user code: it names one that makes no progress, and in the end gives it up.

Giving up raises `CallbackTimeout` inside the call. A pool's thread may be blocked where no
exception reaches it, so its job fails at once, and another thread takes its place.
"""

import asyncio
import contextlib
import gc
import inspect
import logging
import math
import signal
import sys
import threading
import time
import traceback
import types
from collections.abc import Callable, Coroutine, Generator, Iterator
from dataclasses import dataclass
from functools import partial
from threading import get_ident
from typing import Any, NamedTuple, Protocol
lazy import ctypes

from crawler import threads, usercode
from crawler.crash_marks import CrashMarks
from crawler.errors import Stuck
from crawler.threads import ThreadPool
from crawler.usercode import CallbackTimeout, Place

logger = logging.getLogger("crawler")

NAMED_AFTER = 30.0  # seconds
# It does nothing by default. With a handler, it ends the main thread's blocking system call.
NUDGE = signal.SIGURG
_TICK = 0.25


class Subject(Protocol):
    """What calls are about: a page, or a `Method`."""

    @property
    def name(self) -> str: ...

    @property
    def request(self) -> int:
        """The page's id, or 0."""

    def progress(self) -> int | None:
        """A number that grows with the work, or None while that waits for the crawler."""


class Method(NamedTuple):
    """A subject that is no page, such as a pipeline's flush()."""

    name: str
    request: int = 0

    def progress(self) -> int:
        return 0


@dataclass(slots=True, eq=False)
class _Call:
    subject: Subject
    coroutine: Coroutine[Any, Any, Any] | None = None
    progress: int | None = -1  # when the supervisor last looked
    idle: float = 0.0  # seconds, without those for which the process has stood still
    is_named: bool = False
    failure: Stuck | None = None  # once it has been given up, whatever it does after that
    is_cancelled: bool = False  # by the supervisor, and it has yet to hear of that


class Supervisor:
    """Make it on the event loop. `on_tick` is called from its thread, a few times a second."""

    def __init__(self, timeout: float, marks: CrashMarks, redact: Callable[[str], str]) -> None:
        self._redact = redact
        self.on_tick: Callable[[], None] = lambda: None
        self.has_given_up = False
        self.is_crawling = False  # pages are then not hurried, but left for the next run
        self._timeout, self._marks = timeout, marks
        self._hurry = math.inf, 0.0  # from when, and the seconds that a call then has
        self._loop, self._loop_thread = asyncio.get_running_loop(), get_ident()
        self._running: dict[int, _Call] = {}  # by thread
        self._awaited: dict[_Call, asyncio.Task[Any]] = {}
        self._strays: dict[int, types.FrameType] = {}  # by abandoned thread: its call's frame
        self._closed = threading.Event()
        threading.Thread(target=self._watch, name="crawler-supervisor", daemon=True).start()

    def call[T](self, subject: Subject, work: Callable[[], T]) -> T:
        """Run plain user code in this thread."""
        return self._run(_Call(subject), work)

    def mark[T](self, request: int, work: Callable[[], T]) -> T:
        """Run work that is not timed, but that a page may make crash, such as parsing it."""
        self._marks.set(thread := get_ident(), request)
        try:
            return work()
        finally:
            self._marks.set(thread, 0)

    async def call_async[T](self, subject: Subject, coroutine: Coroutine[Any, Any, T]) -> T:
        call, task = _Call(subject, coroutine), asyncio.current_task()
        assert task
        self._awaited[call] = task
        try:
            result = await self._in_steps(call, coroutine, task)
        except CallbackTimeout, Exception:
            if call.failure:
                raise call.failure from None
            raise
        finally:
            del self._awaited[call]
        if call.failure:
            raise call.failure
        return result

    async def call_either(
        self, subject: Subject, method: Callable[[], Any], pool: ThreadPool
    ) -> None:
        """Call a method: on the loop if it is async, and otherwise in the pool."""
        if inspect.iscoroutinefunction(method):
            await self.call_async(subject, method())
        else:
            await pool.run(partial(self.call, subject, method))

    def hurry(self, since: float, seconds: float) -> None:
        """From a time on, give opening and closing code only so long. Any thread may call it."""
        self._hurry = min(self._hurry, (since, seconds))

    def close(self) -> None:
        self._closed.set()
        self._marks.close()

    def _run[T](self, call: _Call, work: Callable[[], T]) -> T:
        self._running[thread := get_ident()] = call
        self._marks.set(thread, call.subject.request)
        try:
            return work()
        finally:
            self._running.pop(thread, None)
            self._marks.set(thread, 0)

    @types.coroutine
    def _in_steps[T](
        self, call: _Call, coroutine: Coroutine[Any, Any, T], task: asyncio.Task[Any]
    ) -> Generator[Any, Any, T]:
        """Await a coroutine, which counts as running only between its own awaits."""
        step: Callable[[], Any] = partial(coroutine.send, None)
        was_told = False
        while True:
            try:
                awaited = self._run(call, step)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            try:
                step = partial(coroutine.send, (yield awaited))
            except BaseException as error:
                is_ours = call.is_cancelled and not task.uncancel()
                call.is_cancelled = False
                if is_ours and was_told:  # it has swallowed the exception
                    with contextlib.suppress(RuntimeError):
                        coroutine.close()
                    raise CallbackTimeout from None
                was_told |= is_ours
                step = partial(coroutine.throw, CallbackTimeout() if is_ours else error)

    # In the supervisor's thread

    def _watch(self) -> None:
        while not self._closed.wait(tick := min(_TICK, self._timeout / 4)):
            self.on_tick()
            self._interrupt_strays()
            threads_of = {call: thread for thread, call in self._running.copy().items()}
            is_loop_held = self._loop_thread in threads_of.values()  # no other call can go on then
            for call in threads_of.keys() | (() if is_loop_held else self._awaited.copy().keys()):
                progress = call.subject.progress()
                is_idle = progress is not None and progress == call.progress
                call.progress, call.idle = progress, call.idle + tick if is_idle else 0.0
                if call.idle >= self._time_allowed():
                    call.idle, self.has_given_up = 0.0, True
                    self._give_up(call, threads_of.get(call))
                elif call.idle >= NAMED_AFTER and not call.is_named:
                    call.is_named = True
                    logger.warning(
                        "No progress for %g s with %s, in %s. It is given up after %g s "
                        "(`callback_timeout`).",
                        NAMED_AFTER,
                        self._redact(call.subject.name),
                        usercode.place_in(_stack(call, threads_of.get(call))) or "a library",
                        self._timeout,
                    )

    def _time_allowed(self) -> float:
        since, seconds = self._hurry
        is_hurried = time.monotonic() > since + seconds and not self.is_crawling
        return min(seconds, self._timeout) if is_hurried else self._timeout

    def _give_up(self, call: _Call, thread: int | None) -> None:
        stack, is_hurried = _stack(call, thread), self._time_allowed() < self._timeout
        call.failure = call.failure or usercode.timed_out(stack, is_hurried)
        if thread is None:
            self._loop.call_soon_threadsafe(self._cancel, call)
        elif self._running.get(thread) is call:  # or else it has just ended
            if thread != self._loop_thread:
                self._running.pop(thread, None)
                self._marks.set(thread, 0)
                self._strays.update((thread, f) for f, _ in stack if f.f_code is self._run.__code__)
                threads.abandon(thread, call.failure)
            _interrupt(thread)

    def _interrupt_strays(self) -> None:
        """Raise again in each abandoned thread that has swallowed the exception."""
        for thread, frame in list(self._strays.items()):
            if any(each is frame for each, _ in _stack_of(thread)):
                _interrupt(thread)
            else:
                del self._strays[thread]

    def _cancel(self, call: _Call) -> None:
        if call in self._awaited and not call.is_cancelled:
            call.is_cancelled = self._awaited[call].cancel()


def _interrupt(thread: int) -> None:
    raise_in = ctypes.pythonapi.PyThreadState_SetAsyncExc
    raise_in(ctypes.c_ulong(thread), ctypes.py_object(CallbackTimeout))
    if thread == threading.main_thread().ident:
        signal.pthread_kill(thread, NUDGE)


def _stack(call: _Call, thread: int | None) -> list[Place]:
    """Where a call stands, the outermost place first."""
    if thread is None:
        return [(frame, frame.f_lineno) for frame in _awaiting(call.coroutine)]
    return _stack_of(thread)


def _stack_of(thread: int) -> list[Place]:
    frame = sys._current_frames().get(thread)
    return list(traceback.walk_stack(frame))[::-1] if frame else []


def _awaiting(awaited: Any) -> Iterator[types.FrameType]:
    """The frames of a suspended coroutine, and of those that it awaits."""
    while awaited is not None:
        if type(awaited).__name__ == "async_generator_asend":  # it does not say whose it is
            awaited = gc.get_referents(awaited)[0]
        if frame := getattr(awaited, "cr_frame", None) or getattr(awaited, "ag_frame", None):
            yield frame
        awaited = getattr(awaited, "cr_await", None) or getattr(awaited, "ag_await", None)
