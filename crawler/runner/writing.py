"""Connects a job's item log to its output files."""

import asyncio
import contextlib
import fcntl
import os
import re
import socket
from collections.abc import AsyncIterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from crawler import usercode
from crawler.errors import UsageError
from crawler.outputs import Format, Outputs, Target, Unwritten
from crawler.settings import Settings
from crawler.store import metadata
from crawler.store.batch import Reject
from crawler.store.store import Store
from crawler.threads import ThreadPool

_INTERVAL = 0.1


class StoredLog:
    """The item log as outputs see it. With `remember` off, it leaves no checkpoint in the job."""

    def __init__(
        self, store: Store, thread: ThreadPool, remote: bool = False, remember: bool = True
    ):
        self._store, self._thread = store, thread
        self._host = socket.gethostname() if remote else None
        self._checkpoints: dict[str, Any] | None = None if remember else {}

    async def items_after(self, position: int) -> list[str]:
        return await self._thread.run(partial(self._store.items_after, position))

    async def load_checkpoint(self, name: str) -> Any:
        if self._checkpoints is not None:
            return self._checkpoints.get(name)
        return await self._thread.run(
            partial(self._store.get, metadata.checkpoint(self._host, name))
        )

    async def save_checkpoint(self, name: str, checkpoint: Any) -> None:
        if self._checkpoints is not None:
            self._checkpoints[name] = checkpoint
        else:
            key = metadata.checkpoint(self._host, name)
            await self._thread.run(partial(self._store.put, key, checkpoint))


def users_formats(settings: Settings) -> dict[str, type[Format]]:
    return {suffix: usercode.load(name, "formats") for suffix, name in settings.formats.items()}


def refuse_url(place: str) -> None:
    """Raise UsageError for a URL, which would otherwise be taken for a folder's name."""
    # A Path has turned its two slashes into one.
    if scheme := re.match(r"\s*([a-z][a-z0-9+.-]+):/", place, re.IGNORECASE):
        raise UsageError(
            f"Cannot write to a URL ({scheme[1]}://...). Name a file or folder on this machine."
        )


def target(path: str | Path, base: Path, replace: bool = False) -> Target:
    refuse_url(str(path))
    return Target("-" if path == "-" else str(base / Path(path).expanduser()), replace)


def named(targets: Sequence[Target], spider: str, started: str) -> list[Target]:
    """Fill in {spider} and {time}."""
    spider = re.sub(r"[^\w.-]", "_", spider)
    return [
        Target(each.path.replace("{spider}", spider).replace("{time}", started), each.replace)
        for each in targets
    ]


async def follow(outputs: Outputs) -> None:
    while True:
        await asyncio.sleep(_INTERVAL)
        await outputs.catch_up()


@contextlib.asynccontextmanager
async def in_turn(project: Path) -> AsyncIterator[None]:
    """Lock the project. Of commands that share a job and outputs, the first writes them for all."""
    descriptor = os.open(project, os.O_RDONLY)
    try:
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                await asyncio.sleep(_INTERVAL)
        yield
    finally:
        os.close(descriptor)


def record_unwritten(store: Store, unwritten: Sequence[Unwritten]) -> list[str]:
    """Keep each as a named loss, in place of those from earlier runs. Returns the faults."""
    rejects = [
        Reject(
            None,
            "lost",
            f"not written to {Path(each.path).name}",
            f"item {each.position}: {each.reason}",
            "",
        )
        for each in unwritten
    ]
    with store.database.transaction():
        store.database.execute("DELETE FROM rejects WHERE request IS NULL")
        store.reject(rejects)
    return [f"{len(rejects):,} items do not fit an output"] if rejects else []
