"""`--workers`: more processes that run the same command and join the job through its store."""

import asyncio
import contextlib
import logging
import os
import secrets
import signal
import sys
import threading
import time
from collections.abc import Awaitable, Callable

from crawler.errors import CannotContinue
from crawler.store.store import Store

logger = logging.getLogger("crawler")

_JOIN = "_CRAWLER_JOIN"
_TOKENS = 1000  # for one process, which takes a new one each time that it has lost its lease
_MOST_QUICK_DEATHS = 5
_QUICK = 5.0  # seconds


def new_token() -> int:
    return (secrets.randbits(40) + 1) * _TOKENS


def next_token(token: int) -> int:
    return token - token % _TOKENS + (token + 1) % _TOKENS


def dismiss_process(store: Store, token: int) -> None:
    """Free at once whatever that process has held, under any of its tokens."""
    with store.database.transaction():
        for worker in store.live_workers(within=1e18):
            if worker // _TOKENS == token // _TOKENS:
                store.dismiss(worker)


def parent() -> tuple[str, int] | None:
    """In a worker process: the job to join, and a token. It will not outlive its parent."""
    if not (given := os.environ.pop(_JOIN, None)):
        return None

    def exit_with_parent(pipe: int) -> None:
        os.read(pipe, 1)  # returns when the other end closes, however the parent died
        os._exit(3)

    threading.Thread(target=exit_with_parent, args=[os.dup(0)], daemon=True).start()
    job, _, token = given.rpartition(" ")
    return job, int(token)


class Workers:
    def __init__(self, job: str, dismiss: Callable[[int], Awaitable[None]]) -> None:
        self._job, self._dismiss = job, dismiss
        self._running: set[asyncio.subprocess.Process] = set()
        self._stopping = False

    async def keep_one(self) -> None:
        """Run a worker, and replace it if it dies."""
        quick_deaths = 0
        while not self._stopping:
            token, began = new_token(), time.monotonic()
            code = await self._run(token)
            await self._dismiss(token)
            if self._stopping or code == 0:
                return
            quick_deaths = quick_deaths + 1 if time.monotonic() - began < _QUICK else 0
            if code in (2, 3) or quick_deaths > _MOST_QUICK_DEATHS:
                raise CannotContinue("A worker cannot go on; its reason is above.")
            logger.warning("A worker died (exit code %d), and is replaced.", code)

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        self._stopping = True
        for process in self._running:
            with contextlib.suppress(ProcessLookupError):
                process.send_signal(how)

    async def _run(self, token: int) -> int:
        process = await asyncio.create_subprocess_exec(
            sys.executable,
            *sys.orig_argv[1:],
            env=os.environ | {_JOIN: f"{self._job} {token}"},
            stdin=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            limit=2**24,
        )
        self._running.add(process)
        try:
            if self._stopping:
                self.stop()
            assert process.stderr
            async for line in process.stderr:  # through our log, which minds the live view
                logger.log(
                    logging.CRITICAL,
                    "%s",
                    line.decode(errors="replace").rstrip(),
                    extra={"relayed": True},
                )
            return await process.wait()
        finally:
            self._running.discard(process)
            with contextlib.suppress(ProcessLookupError):
                process.kill()
