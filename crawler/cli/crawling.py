"""Runs a crawl as a whole process: the view, the summary and the exit code."""

import contextlib
import gc
import os
import resource
import shlex
import signal
import sys
from pathlib import Path

import typer

from crawler.cli import console, stopping, terminal
from crawler.http import urls
from crawler.reporting import files
from crawler.reporting.report import Report
from crawler.runner.components import Components
from crawler.runner.crawl import Crawl
from crawler.runner.options import RunOptions
from crawler.runner.processes import Assignment
from crawler.runner.run import run_on_new_loop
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
    name = urls.without_password(name, "PASSWORD")  # it may be a URL
    again = shlex.join([name, "--job", options.job] if options.job else [name])
    if options.remote:
        again += " --store ..."

    async def crawl_and_report() -> int:
        crawl = Crawl(setup, job)
        report = await _crawl(crawl, log)
        if report_file:
            files.write(report, report_file, again)
        if crawl.may_hang_at_exit:
            last_resort.exit_soon(report.exit_code)
        console.print_summary(report, again)
        if not report.finished:
            flags = " without --fresh" if options.resume is False else ""
            typer.echo(f"To go on, run the same command again{flags}.", err=True)
        return report.exit_code

    with stopping.LastResort() as last_resort:
        code = run_on_new_loop(crawl_and_report())
    raise typer.Exit(code)


async def _crawl(crawl: Crawl, log: console.Log) -> Report:
    plain = log.say
    async with stopping.stopped_by(crawl, signal.SIGINT, signal.SIGTERM):
        view = _view(crawl.options)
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
        async with stopping.stopped_by(worker, signal.SIGTERM):
            code = await worker.run(assignment.token)
        if worker.may_hang_at_exit:
            last_resort.exit_soon(code)
        return code

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent passes Ctrl-C on as SIGTERM
    _tune_process()
    with stopping.LastResort() as last_resort:
        return run_on_new_loop(work())


def _has_items_on_stdout(options: RunOptions) -> bool:
    return any(target.path == "-" for target in options.targets or ())


def _view(options: RunOptions) -> console.View:
    items_on_terminal = sys.stdout.isatty() and _has_items_on_stdout(options)
    if not sys.stderr.isatty() or items_on_terminal or os.environ.get("TERM") == "dumb":
        return console.PlainView()
    return LiveView(options.name)


def _tune_process() -> None:
    with contextlib.suppress(ValueError, OSError):
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 2**16)), hard))
    gc.freeze()  # what has been imported stays, so the collector need not look at it
    gc.set_threshold(10_000)
