"""`--workers`: more processes that run the same command and join the job through its store."""

import asyncio
import contextlib
import logging
import signal
import time
from functools import partial
from typing import IO

from crawler.errors import CannotContinue
from crawler.frontier.suspects import count_crashes
from crawler.jobs import Job
from crawler.runner import processes
from crawler.store import tokens
from crawler.store.thread import StoreThread
from crawler.threads import ThreadPool

logger = logging.getLogger("crawler")

_MOST_QUICK_DEATHS = 5
_QUICK = 5.0  # seconds


class Workers:
    def __init__(self, job: Job, thread: StoreThread, started: list[processes.Process]) -> None:
        self._job, self._thread, self._started = job, thread, started
        self._running: set[processes.Process] = set()
        self._ending = self._stopping = False

    async def keep_one(self) -> None:
        """Run a worker, and replace it if it dies."""
        quick_deaths = 0
        while not self._ending:
            token, began = tokens.first(), time.monotonic()
            code = await self._run(token)
            was_on_a_page = await self._thread.insist(
                count_crashes, self._job.store, self._job.marks
            )
            await self._thread.insist(tokens.dismiss_process, self._job.store, token)
            if self._stopping or code == 0:
                return
            is_quick = time.monotonic() - began < _QUICK and not was_on_a_page
            quick_deaths = quick_deaths + 1 if is_quick else 0
            if code in (2, 3):
                raise CannotContinue("A worker cannot go on; its reason is above.")
            if quick_deaths > _MOST_QUICK_DEATHS:
                raise CannotContinue(f"Workers keep dying as they start (exit code {code}).")
            sequel = "" if self._ending else ", and is replaced"
            logger.warning("A worker died (exit code %d)%s.", code, sequel)

    def let_end(self) -> None:
        """Replace no more workers. Each sees that the job is over, and takes its time to close."""
        self._ending = True
        self._send(signal.SIGCONT)

    def stop(self, seconds: float) -> None:
        """Ask them to stop, and kill those that take longer."""
        self._ending = self._stopping = True
        self._send(signal.SIGTERM)
        asyncio.get_running_loop().call_later(seconds, self._send, signal.SIGKILL)

    def _send(self, number: signal.Signals) -> None:
        for process in self._running:
            process.send_signal(number)

    async def _run(self, token: int) -> int:
        process = self._started.pop() if self._started else processes.start()
        processes.assign(process, self._job.name, token)
        assert process.stdin and process.stderr
        self._running.add(process)
        with process.stdin, contextlib.closing(ThreadPool(2, "worker")) as threads:
            try:
                relaying = threads.run(partial(_relay, process.stderr))
                code = await threads.run(process.wait)
                await asyncio.wait([relaying], timeout=1)  # its own children may keep the pipe open
                return code
            finally:
                self._running.discard(process)
                process.kill()


def _relay(stream: IO[bytes]) -> None:
    """Pass a worker's lines to our log, which minds the live view and --logfile."""
    with stream:
        for line in stream:
            text = line.decode(errors="replace").rstrip()
            logger.critical("%s", text, extra={"relayed": True})
