"""Crawls from Python code. They leave logging and signal handlers alone."""

import asyncio
import contextlib
import json
import logging
import os
import tempfile
from collections.abc import AsyncGenerator, Coroutine, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypedDict, TypeVar, Unpack

import uvloop

from crawler.errors import CannotContinue
from crawler.jobs.folder import JobFolder
from crawler.reporting import text
from crawler.reporting.report import Report
from crawler.runner import writing
from crawler.runner.crawl import Crawl
from crawler.runner.plan import Plan, name_of
from crawler.runner.preparation import Prepared
from crawler.runner.project import find_root
from crawler.settings import load_settings
from crawler.spiders.base import Spider

logger = logging.getLogger("crawler")

T = TypeVar("T")
_Path = str | os.PathLike[str]
_MOST_UNREAD = 1000


class Options(TypedDict, total=False):
    args: Mapping[str, Any]  # as -a
    settings: Mapping[str, Any]  # as in settings.toml, and over it
    output: _Path | Sequence[_Path]  # as -o
    job: str  # as --job; without it the job is temporary
    limit: int
    cache: bool


def run(spider: type[Spider], **options: Unpack[Options]) -> Report:
    """Crawl to the end. The items go to `output`, or else to the outputs in the settings."""
    with planned(spider, options) as plan:
        return run_blocking(execute(plan))


async def crawl(
    spider: type[Spider], **options: Unpack[Options]
) -> AsyncGenerator[dict[str, Any], None]:
    """The items, in their JSON form, as they are committed. Leaving the loop stops the crawl."""
    with planned(spider, {"output": [], **options}) as plan:
        reports: list[Report] = []
        async with contextlib.aclosing(stream(plan, reports)) as items:
            async for item in items:
                yield item
    if not reports[0].finished:
        raise CannotContinue(text.headline(reports[0]))


@contextlib.contextmanager
def planned(spider: type[Spider], options: Options) -> Iterator[Plan]:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(
            f"There is no option {unknown.pop()!r}. The spider's own go in args={{...}}."
        )
    root, job, output = find_root(), options.get("job"), options.get("output")
    settings = load_settings(root, spider.custom_settings, overrides=options.get("settings"))
    paths = [output] if isinstance(output, str | os.PathLike) else output
    with tempfile.TemporaryDirectory(prefix="crawler-") as temporary:
        yield Plan(
            spider,
            settings,
            JobFolder(root if job else Path(temporary), name_of(spider), durable=bool(job)),
            arguments=options.get("args", {}),
            job=job,
            targets=None
            if paths is None
            else [writing.target(os.fspath(p), Path.cwd()) for p in paths],
            limit=options.get("limit"),
            cache=options.get("cache", False),
        )


async def execute(plan: Plan) -> Report:
    prepared = Prepared(plan)
    if (job := prepared.open_job()) is None:
        return Report(plan.name, plan.job or "")
    running = Crawl(prepared, job)
    try:
        return _loudly(await running.run())
    finally:
        await running.close()


async def stream(plan: Plan, reports: list[Report]) -> AsyncGenerator[dict[str, Any], None]:
    """Follows the item log like an output. The report is put in `reports` at the end."""
    prepared = Prepared(plan)
    if (job := prepared.open_job()) is None:
        reports.append(Report(plan.name, plan.job or ""))
        return
    running = Crawl(prepared, job)
    position = await running.log.load_mark("reader") or 0
    running.is_reader_behind = lambda logged: logged - position > _MOST_UNREAD
    task = asyncio.create_task(running.run())
    try:
        while True:
            ended, items = task.done(), await running.log.items_after(position)
            for item in items:
                position += 1
                yield json.loads(item)
            if items and plan.job:
                await running.log.save_mark("reader", position)
            elif ended and not items:
                break
            elif not items:
                await asyncio.wait([task], timeout=0.05)
        reports.append(_loudly(task.result()))
    finally:
        running.stop("the reader left", at_once=True)
        await asyncio.wait([task])
        await running.log.save_mark("reader", position)
        await running.close()


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """In a thread of its own, so that it also works inside a running loop, as in Jupyter."""
    running: Future[tuple[asyncio.AbstractEventLoop, asyncio.Task[T]]] = Future()

    async def main() -> T:
        task = asyncio.create_task(work)
        running.set_result((asyncio.get_running_loop(), task))
        return await task

    with ThreadPoolExecutor(1, "crawler-loop") as thread:
        result = thread.submit(uvloop.run, main())
        try:
            return result.result()
        except KeyboardInterrupt:
            loop, task = running.result()
            loop.call_soon_threadsafe(task.cancel)
            raise


def _loudly(report: Report) -> Report:
    if report.faults:
        problems = [f"{p.count:,} × {p.cause}" for p in report.problems if p.state == "lost"]
        logger.warning("%s", text.harmless("; ".join([text.headline(report), *problems])))
    return report
