"""Commits the write batch to the store, one transaction at a time, at least ten times a second."""

import asyncio
import contextlib
import math
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import Protocol

from crawler.errors import CannotContinue
from crawler.events import Committed, Events
from crawler.frontier.buffer import WriteBuffer
from crawler.frontier.scheduler import Scheduler
from crawler.store.batch import CommitResult, Totals, WriteBatch
from crawler.store.worker import Worker
from crawler.threads import ThreadPool

INTERVAL = 0.1  # the most finished work that a crash can cost
_QUICK_INTERVAL = 0.01  # for a worker that has just run out: more work, or the end, is near
_LAST_FLUSH = 2.0  # seconds
_FULL_INTERVAL = 0.5  # for what may be a little out of date: learnt limits, stats, the live view


class Participant(Protocol):
    """Something that is kept in step with the store at each commit.

    The last one to prepare a batch is the first to see its result.
    """

    def prepare(self, batch: WriteBatch, now: float, full: bool) -> None:
        """Add to the batch. With `full`, add what may be a little out of date too."""

    def apply(self, result: CommitResult, now: float) -> None: ...


class StoreSync:
    def __init__(
        self,
        worker: Worker,
        thread: ThreadPool,
        buffer: WriteBuffer,
        scheduler: Scheduler,
        participants: Sequence[Participant],
        flush: Callable[[], Awaitable[bool]] | None,
        events: Events,
        wake: Callable[[], None],
    ) -> None:
        self.totals = Totals()
        self.is_over = False  # whether the job has no open request, or is closing
        self._worker, self._thread, self._buffer = worker, thread, buffer
        self._scheduler, self._participants = scheduler, participants
        self._flush, self._events, self._wake = flush, events, wake
        self._flush_by = math.inf
        self._finishing = self._under_way = False
        self._next_full = -math.inf

    async def run(self) -> None:
        """Commit until `finish`, and then once more."""
        with self._heartbeat() if self._worker.shared else contextlib.nullcontext():
            idle_interval = _QUICK_INTERVAL
            while not self._finishing:
                began = time.monotonic()
                await self._commit()
                if self._scheduler.open:  # with requests under way, let the next batch grow
                    await asyncio.sleep(min(2 * (time.monotonic() - began), INTERVAL / 4))
                busy = self._scheduler.entries
                due = began + (INTERVAL if busy else idle_interval)
                idle_interval = _QUICK_INTERVAL if busy else min(1.5 * idle_interval, INTERVAL)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(max(0, due - time.monotonic())):
                        await self._buffer.urgent.wait()
            self._next_full = -math.inf
            await self._commit()

    def finish(self) -> None:
        self._finishing = True
        self._flush_by = math.inf if self.is_over else time.monotonic() + _LAST_FLUSH
        self._buffer.urgent.set()

    def hurry_if_needed(self, idle: bool) -> None:
        """Commit now if the scheduler is short of requests, or if the job may just have ended."""
        if self._under_way:
            return  # that commit may bring what is short, and wakes the engine to ask again
        if self._scheduler.short or (idle and self._buffer.batch.pages.finished):
            self._buffer.urgent.set()

    async def _commit(self) -> None:
        (batch, waiters), now = self._buffer.take(), time.monotonic()
        if full := now >= self._next_full:
            self._next_full = now + _FULL_INTERVAL
        for participant in self._participants:
            participant.prepare(batch, now, full)
        if self._finishing:
            batch.wants.clear()
        self._under_way = True
        if self._flush and batch.pages.rows and not await self._wait_for_flush(self._flush()):
            self._buffer.postpone_pages(batch)  # the rest may be what a pipeline is waiting for
        result = await self._send(batch)
        self.totals, self.is_over = result.totals, result.closing or not result.totals.open
        for participant in reversed(self._participants):
            participant.apply(result, time.monotonic())
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(result)
        self._events.emit(Committed(result.totals))
        self._wake()

    async def _wait_for_flush(self, flush: Awaitable[bool]) -> bool:
        """Wait for the pipelines to write what they hold; but not for long once the crawl stops."""
        flushing = asyncio.ensure_future(flush)
        while not flushing.done():
            await asyncio.wait([flushing], timeout=INTERVAL)
            is_late = time.monotonic() > self._flush_by and flushing.cancel()
            if is_late or flushing.cancelled():  # as when a stop has interrupted it
                raise CannotContinue("A pipeline's flush() did not finish in time.")
        return flushing.result()

    async def _send(self, batch: WriteBatch) -> CommitResult:
        result = self._thread.run(partial(self._worker.commit, batch))
        if self._worker.shared:
            await asyncio.wait([result], timeout=self._worker.lease / 2)
            if not result.done():  # stop sending: our shares may soon be another worker's
                for domain in self._scheduler.domains.values():
                    domain.set_share(0)
        await result
        self._under_way = False
        return result.result()

    @contextlib.contextmanager
    def _heartbeat(self) -> Iterator[None]:
        """Renew the worker's lease from a thread.

        Otherwise a callback that blocks the event loop for longer than a lease would lose its page
        to the next worker, and that one likewise, for ever.
        """
        done = threading.Event()

        def beat() -> None:
            while not done.wait(self._worker.lease / 4):
                self._thread.submit(self._worker.keep_lease)

        threading.Thread(target=beat, name="crawler-heartbeat", daemon=True).start()
        try:
            yield
        finally:
            done.set()
