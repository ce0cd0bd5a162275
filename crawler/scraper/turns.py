"""Runs plain callbacks in the thread pool one at a time, while other threads prepare pages."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from typing import NamedTuple

from crawler.threads import ThreadPool

_MOST_WAITING, _WAITING_BYTES = 8, 1_000_000  # of pages that are parsed and wait for their turn


class Preparation(NamedTuple):
    """What comes before a job's turn, in parallel with other jobs."""

    unpack: Callable[[], int]  # returns the size of what the job holds from then on
    parse: Callable[[], object]


NO_PREPARATION = Preparation(unpack=lambda: 0, parse=lambda: None)


class _Job(NamedTuple):
    future: asyncio.Future[None]
    preparation: Preparation
    work: Callable[[], None]


class _Abandoned(BaseException):
    """Unwinds a thread that has woken from a job which was given up."""


class Turns:
    """A job that waits for its turn holds no thread: the thread that has the turn runs it next."""

    def __init__(self, pool: ThreadPool) -> None:
        self._pool, self._loop = pool, asyncio.get_running_loop()
        self._turn = threading.Lock()
        # The future of the job that has the turn, with any job that its thread has put aside for
        # that. Whoever pops it ends the turn.
        self._holder: dict[asyncio.Future[None], list[_Job]] = {}
        self._unprepared: deque[_Job] = deque()
        self._waiting: deque[_Job] = deque()

    def run(self, preparation: Preparation, work: Callable[[], None]) -> asyncio.Future[None]:
        """Prepare a job, and then run its `work` while no other job's runs."""
        future: asyncio.Future[None] = self._loop.create_future()
        self._unprepared.append(_Job(future, preparation, partial(copy_context().run, work)))
        self._pool.submit(self._serve)
        return future

    def end_abandoned(self) -> None:
        """End the turn of a job whose thread has been given up, and run those that wait."""
        for future in self._holder.copy():
            has_failed = future.done() and not future.cancelled() and future.exception()
            if has_failed and (put_aside := self._holder.pop(future, None)) is not None:
                self._unprepared += put_aside
                self._turn.release()
                self._pool.submit(partial(self._serve, bool(put_aside)))

    def _serve(self, has_job: bool = True) -> None:
        """Prepare the next job. The last one to be prepared runs all that still wait."""
        try:
            if has_job and not (job := self._unprepared.popleft()).future.cancelled():
                self._prepare(job)
            while not self._unprepared and self._take_turn(_MOST_WAITING):
                pass
        except _Abandoned:
            return

    def _prepare(self, job: _Job) -> None:
        """Unpack a page, run the jobs that wait, and then parse the page.

        Both steps give up the GIL, but only parsing for long enough to be of use. In this order one
        thread parses while another runs Python. Otherwise they fall into step, and both parse.
        """
        try:
            most_waiting = min(_MOST_WAITING, _WAITING_BYTES // (job.preparation.unpack() + 1))
            for _ in range(len(self._waiting)):  # and no more, or this job might never go on
                if not self._take_turn(most_waiting, job):
                    break
            job.preparation.parse()
        except _Abandoned:
            raise
        except BaseException as error:
            self._pool.fail(job.future, error)
        else:
            self._waiting.append(job)

    def _take_turn(self, most_waiting: int, *put_aside: _Job) -> bool:
        """Run the job that has waited longest, and say whether the turn was had.

        This waits for the turn only if more than `most_waiting` jobs do.
        """
        waiting = self._waiting
        if not (waiting and self._turn.acquire(blocking=len(waiting) > most_waiting)):
            return False
        if waiting:
            job = waiting.popleft()
            self._holder[job.future] = list(put_aside)
            self._pool.resolve(job.future, job.work)
            if self._holder.pop(job.future, None) is None:
                raise _Abandoned
        self._turn.release()
        return True
