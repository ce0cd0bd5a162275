"""Runs a crawl as a whole process: signals, the view, the summary and the exit code."""

import asyncio
import contextlib
import gc
import os
import resource
import shlex
import signal
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from types import FrameType

import typer

from crawler import usercode
from crawler.cli import console, terminal
from crawler.engine.engine import GRACE
from crawler.engine.watchdog import blocking_place
from crawler.http import urls
from crawler.jobs import Job
from crawler.reporting import files
from crawler.reporting.report import Report
from crawler.runner.components import Components
from crawler.runner.crawl import Crawl
from crawler.runner.options import RunOptions
from crawler.runner.processes import Assignment
from crawler.runner.run import Run, run_on_new_loop
from crawler.runner.setup import CrawlSetup
from crawler.runner.worker_run import WorkerRun
lazy from crawler.reporting.live import LiveView


def run(
    options: RunOptions,
    assignment: Assignment | None,
    name: str,
    level: str,
    logfile: Path | None,
    report_file: Path | None,
) -> None:
    """Run the command, or this process's part of it if it is a worker with an `assignment`."""
    terminal.outlive(_has_items_on_stdout(options))
    if assignment:
        console.Log(level, None, options.settings.redact)  # its parent relays the lines
        raise typer.Exit(_run_worker(options, assignment))
    log = console.Log(level, logfile, options.settings.redact)
    if report_file:
        files.check(report_file)
    setup = CrawlSetup(options)
    if (job := setup.open_job()) is None:
        typer.echo(f"The job {options.job} is finished; --fresh starts another.", err=True)
        return
    _tune_process()
    report = run_on_new_loop(_crawl(setup, job, log))
    name = urls.without_password(name, "PASSWORD")  # it may be a URL
    again = shlex.join([name, "--job", options.job] if options.job else [name])
    if options.remote:
        again += " --store ..."
    console.print_summary(report, again)
    if not report.finished:
        flags = " without --fresh" if options.resume is False else ""
        typer.echo(f"To go on, run the same command again{flags}.", err=True)
    if report_file:
        files.write(report, report_file, again)
    raise typer.Exit(report.exit_code)


async def _crawl(setup: CrawlSetup, job: Job, log: console.Log) -> Report:
    crawl, plain = Crawl(setup, job), log.say
    async with _stopped_by(crawl, signal.SIGINT, signal.SIGTERM):
        view = _view(setup.options)
        log.say, crawl.on_progress = view.say, view.show
        try:
            return await crawl.run()
        finally:
            view.close()
            log.say = plain


def _run_worker(options: RunOptions, assignment: Assignment) -> int:
    components, job = Components(options), options.jobs.join(assignment.job)

    async def work() -> int:
        worker = WorkerRun(options, components, job)
        async with _stopped_by(worker, signal.SIGTERM):
            return await worker.run(assignment.token)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent passes Ctrl-C on as SIGTERM
    _tune_process()
    return run_on_new_loop(work())


def _has_items_on_stdout(options: RunOptions) -> bool:
    return any(target.path == "-" for target in options.targets or ())


def _view(options: RunOptions) -> console.View:
    items_on_terminal = sys.stdout.isatty() and _has_items_on_stdout(options)
    if not sys.stderr.isatty() or items_on_terminal or os.environ.get("TERM") == "dumb":
        return console.PlainView()
    return LiveView(options.name)


@contextlib.asynccontextmanager
async def _stopped_by(run: Run, *signals: signal.Signals) -> AsyncIterator[None]:
    """Let these signals stop a run, and close it at the end.

    The handlers are Python's own, not the loop's, so that they run even while that is blocked.
    """
    loop, stopping = asyncio.get_running_loop(), False

    def stop(number: int, frame: FrameType | None) -> None:
        nonlocal stopping
        if stopping and number == signal.SIGINT:  # as safe as kill -9, which is to say safe
            os.write(2, b"\x1b[?25h\n" if sys.stderr.isatty() else b"")
            os._exit(130)
        if not stopping and not loop.is_closed():
            stopping = True
            loop.call_soon_threadsafe(run.stop_for_signal, signal.Signals(number))
            signal.setitimer(signal.ITIMER_REAL, GRACE / 2, GRACE / 10)

    def unblock(number: int, frame: FrameType | None) -> None:
        if run.is_crawling and blocking_place(frame):
            raise usercode.Abandoned

    signal.signal(signal.SIGALRM, unblock)
    for number in signals:
        signal.signal(number, stop)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        await run.close()


def _tune_process() -> None:
    with contextlib.suppress(ValueError, OSError):
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 2**16)), hard))
    gc.freeze()  # what has been imported stays, so the collector need not look at it
    gc.set_threshold(10_000)
