"""Runs a crawl as a whole process: signals, the view, the summary and the exit code."""

import asyncio
import contextlib
import gc
import os
import resource
import shlex
import signal
import sys
from pathlib import Path
from types import FrameType

import typer
import uvloop

from crawler import usercode
from crawler.cli import console
from crawler.engine.engine import GRACE
from crawler.engine.watchdog import blocking_place
from crawler.jobs import Job
from crawler.reporting import files
from crawler.reporting.report import Report
from crawler.runner.crawl import Crawl
from crawler.runner.plan import Plan
from crawler.runner.preparation import Prepared


def run(plan: Plan, name: str, level: str, logfile: Path | None, report_file: Path | None) -> None:
    log = console.Log(level, None if plan.parent else logfile, plan.settings.redact)
    if report_file:
        files.check(report_file)
    prepared = Prepared(plan)
    if (job := prepared.open_job()) is None:
        typer.echo(f"The job {plan.job} is finished; --fresh starts another.", err=True)
        return
    _tune_process()
    report = uvloop.run(_crawl(prepared, job, log))
    if not plan.parent:
        again = (
            shlex.join([name, *(["--job", plan.job] if plan.job else [])])
            + " --store ..." * plan.remote
        )
        console.print_summary(report, again)
        if not report.finished:
            flags = " without --fresh" * (plan.resume is False)
            typer.echo(f"To go on, run the same command again{flags}.", err=True)
        if report_file:
            files.write(report, report_file, again)
    raise typer.Exit(report.exit_code)


async def _crawl(prepared: Prepared, job: Job, log: console.Log) -> Report:
    crawl, plain = Crawl(prepared, job), log.say
    _handle_signals(crawl)
    view = _view(prepared.plan)
    log.say = view.say
    if not prepared.plan.parent:
        crawl.on_progress = view.show
    try:
        return await crawl.run()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        view.close()
        log.say = plain
        await crawl.close()


def _view(plan: Plan) -> console.View:
    items_on_terminal = sys.stdout.isatty() and any(t.path == "-" for t in plan.targets or ())
    if not sys.stderr.isatty() or items_on_terminal or os.environ.get("TERM") == "dumb":
        return console.PlainView()
    from crawler.reporting.live import LiveView

    return LiveView(plan.name)


def _handle_signals(crawl: Crawl) -> None:
    """These are plain handlers, not the loop's, so that they run even while it is blocked."""
    loop, is_worker = asyncio.get_running_loop(), bool(crawl.plan.parent)
    stopping = False

    def stop(number: int, frame: FrameType | None) -> None:
        nonlocal stopping
        if stopping and number == signal.SIGINT:  # as safe as kill -9, which is to say safe
            os.write(2, b"\x1b[?25h\n" if sys.stderr.isatty() else b"")
            os._exit(130)
        if not stopping and not loop.is_closed():
            stopping = True
            loop.call_soon_threadsafe(crawl.stop, signal.Signals(number).name)
            signal.setitimer(signal.ITIMER_REAL, GRACE / 2, GRACE / 10)

    def unblock(number: int, frame: FrameType | None) -> None:
        if crawl.is_crawling and blocking_place(frame):
            raise usercode.Abandoned

    signal.signal(signal.SIGALRM, unblock)
    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, signal.SIG_IGN if is_worker else stop)  # the parent passes it on


def _tune_process() -> None:
    with contextlib.suppress(ValueError, OSError):
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 2**16)), hard))
    gc.freeze()  # what has been imported stays, so the collector need not look at it
    gc.set_threshold(10_000)
