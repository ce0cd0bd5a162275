"""Crawls from Python code. They leave logging and signal handlers alone."""

import asyncio
import contextlib
import logging
import os
import tempfile
import threading
import time
from collections.abc import Coroutine, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypedDict, Unpack

from crawler.jobs.folder import JobFolder
from crawler.jobs.job import TIME_FORMAT
from crawler.reporting import text
from crawler.reporting.report import Report
from crawler.runner import writing
from crawler.runner.crawl import Crawl
from crawler.runner.options import RunOptions, name_of
from crawler.runner.project import find_root
from crawler.runner.reader import ItemStream
from crawler.runner.run import run_on_new_loop
from crawler.runner.setup import CrawlSetup
from crawler.settings import load_settings
from crawler.spiders.base import Spider

logger = logging.getLogger("crawler")

_Path = str | os.PathLike[str]
_starting = threading.Lock()
_last_start: dict[str, int] = {}


class CrawlOptions(TypedDict, total=False):
    args: Mapping[str, Any]  # as -a
    settings: Mapping[str, Any]  # as in settings.toml, and over it
    output: _Path | Sequence[_Path]  # as -o
    job: str  # as --job; without it the job is temporary
    limit: int
    cache: bool


def run(spider: type[Spider], **options: Unpack[CrawlOptions]) -> Report:
    """Crawl to the end. The items go to `output`, or else to the outputs in the settings."""
    with run_options_for(spider, options) as run_options:
        return run_blocking(execute(run_options))


def crawl(spider: type[Spider], **options: Unpack[CrawlOptions]) -> ItemStream:
    """For `async for`: the items, in their JSON form. Leaving the loop stops the crawl."""
    return ItemStream(run_options_for(spider, {"output": [], **options}), _loudly)


@contextlib.contextmanager
def run_options_for(spider: type[Spider], options: CrawlOptions) -> Iterator[RunOptions]:
    """Check a caller's options, and complete them. A temporary job is deleted at the end."""
    if unknown := options.keys() - CrawlOptions.__annotations__.keys():
        raise TypeError(
            f"There is no option {unknown.pop()!r}. The spider's own go in args={{...}}."
        )
    if not (isinstance(spider, type) and issubclass(spider, Spider)):
        raise TypeError(f"Give a subclass of Spider, not {spider!r}. Arguments go in args={{...}}.")
    root, job, output = find_root(), options.get("job"), options.get("output")
    settings = load_settings(root, spider.custom_settings, overrides=options.get("settings"))
    paths = [output] if isinstance(output, str | os.PathLike) else output
    name, targets = name_of(spider), None
    if paths is not None:
        targets = [writing.target(os.fspath(path), Path.cwd()) for path in paths]
    if not job:
        if targets is None:
            targets = [writing.target(path, root) for path in settings.output]
        if any("{time}" in each.path for each in targets):
            targets = writing.named(targets, name, _unused_time(name))
    with tempfile.TemporaryDirectory(prefix="crawler-") as temporary:
        yield RunOptions(
            spider,
            settings,
            JobFolder(root if job else Path(temporary), name, durable=bool(job)),
            arguments=options.get("args", {}),
            job=job,
            targets=targets,
            limit=options.get("limit"),
            cache=options.get("cache", False),
        )


async def execute(run_options: RunOptions) -> Report:
    setup = CrawlSetup(run_options)
    if (job := setup.open_job()) is None:
        return Report(run_options.name, run_options.job or "")
    running = Crawl(setup, job)
    try:
        return _loudly(await running.run())
    finally:
        await running.close()


def run_blocking[T](work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine in a new thread, so that it works inside a running loop, as in Jupyter."""
    running: Future[tuple[asyncio.AbstractEventLoop, asyncio.Task[T]]] = Future()

    async def main() -> T:
        task = asyncio.create_task(work)
        running.set_result((asyncio.get_running_loop(), task))
        return await task

    with ThreadPoolExecutor(1, "crawler-loop") as thread:
        result = thread.submit(run_on_new_loop, main())
        try:
            return result.result()
        finally:
            if not result.done():  # Ctrl-C, or whatever else a signal handler raises
                loop, task = running.result()
                with contextlib.suppress(RuntimeError):  # it has just ended
                    loop.call_soon_threadsafe(task.cancel)


def _unused_time(spider: str) -> str:
    """A value for {time} that no other temporary job of this process has had."""
    with _starting:
        _last_start[spider] = second = max(int(time.time()), _last_start.get(spider, 0) + 1)
    return time.strftime(TIME_FORMAT, time.localtime(second))


def _loudly(report: Report) -> Report:
    if report.faults:
        problems = [f"{p.count:,} × {p.cause}" for p in report.problems if p.state == "lost"]
        logger.warning("%s", text.harmless("; ".join([text.headline(report), *problems])))
    return report
