"""Commands that read a job, running or not: status, failures, why and export."""

import asyncio
import contextlib
import csv
import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from textwrap import indent

import typer

from crawler.cli import arguments, console
from crawler.errors import UsageError
from crawler.http import urls
from crawler.jobs import Job, JobOptions, jobs_of, secret_arguments
from crawler.outputs import Outputs, Target
from crawler.outputs.formats.delimited import as_cell
from crawler.reporting import files
from crawler.reporting.report import Report, read_report
from crawler.reporting.text import counted, distinct, harmless, place
from crawler.runner import writing
from crawler.runner.options import name_of
from crawler.runner.project import find_root, find_spider
from crawler.settings import Settings, load_settings
from crawler.store import metadata, queries
from crawler.store.batch import START_URL
from crawler.store.states import FINAL, RequestState
from crawler.threads import ThreadPool

_EXAMPLES = 10
_MOST_STEPS = 20  # of the way back to a start request
_COLUMNS = ("state", "cause", "url", "referrer", "detail", "item")


@dataclass
class OpenedJob:
    spider: str
    job: Job
    settings: Settings

    def report(self) -> Report:
        """Judged as its last run was, which may have had -s options."""
        settings = self.settings.model_copy(update=self.job.store.get(metadata.THRESHOLDS))
        return read_report(self.job.store, self.spider, self.job.name, settings)

    def say(self, line: str) -> None:
        print(harmless(self.settings.redact(line)))


@contextlib.contextmanager
def opened(
    name: str, args: Sequence[str], job: str | None, store: str | None
) -> Iterator[OpenedJob]:
    """A job can be read where its spider is broken or absent, as on another machine."""
    root, custom, missing = find_root(), None, None
    try:
        spider = find_spider(root, name)
        name, custom = name_of(spider), spider.custom_settings
    except UsageError as error:
        missing = error
    given = arguments.spider_arguments(args)
    try:
        found = jobs_of(root, name, store).find(JobOptions(given, job))
    except UsageError as error:
        raise (missing if missing and not store else error) from None
    with found.held:
        settings = load_settings(root, custom)
        settings.hide(secret_arguments(given).values())
        yield OpenedJob(name, found, settings)


def status(found: OpenedJob, name: str, report_file: Path | None) -> None:
    if report_file:
        files.check(report_file)
    report = found.report()
    if not report.finished:
        workers = len(found.job.store.live_workers(within=3))
        report.reason = f"running, with {counted(workers, 'worker')}" if workers else "not running"
    name = urls.without_password(name, "PASSWORD")
    console.print_summary(report, name, err=False)
    console.print_row("Job", report.job, err=False)
    if report_file:
        files.write(report, report_file, name)


def failures(found: OpenedJob, form: str) -> None:
    rows = (dict(zip(_COLUMNS, row, strict=True)) for row in _all_failures(found))
    if form == "csv":
        writer = csv.writer(sys.stdout)
        writer.writerow(_COLUMNS)
        writer.writerows([as_cell(harmless(cell)) for cell in row.values()] for row in rows)
    elif form == "json":
        print("[", end="")
        for number, row in enumerate(rows):
            print("," if number else "", json.dumps(row), sep="\n", end="")
        print("\n]")
    else:
        _print_failures(found)


def why(found: OpenedJob, url: str) -> None:
    store, url = found.job.store, arguments.url_as_typed(url)
    records = queries.records_of(store, url)
    if not records:
        found.say(
            f"{url} was never requested: no start request or followed link in this job is that URL."
        )
        raise typer.Exit(1)
    for record in records:
        state = record.state if record.state in FINAL else "not finished yet"
        found.say(f"{record.url}: {state}" + (f": {record.cause}" if record.cause else ""))
        if record.retries:
            found.say(f"  after {counted(record.retries, 'retry', 'retries')}")
        if (items := queries.item_count(store, record.id)) or record.state is RequestState.DONE:
            found.say(f"  gave {counted(items, 'item')}")
        for hop in record.redirects:
            found.say(f"  redirected to {hop}")
        if record.detail:
            found.say(indent(record.detail.rstrip(), "    "))
        for steps in range(_MOST_STEPS):
            record = queries.record(store, record.parent or 1)
            if record.url == START_URL:
                found.say("  which is a start request" if steps else "  a start request")
                break
            found.say(f"  found on {record.final_url or record.url}")
        else:
            found.say("  and so on")


def export(found: OpenedJob, targets: Sequence[Target] | None) -> None:
    store = found.job.store
    named = writing.named(targets or [Target("-")], found.spider, store.get(metadata.STARTED))
    if not store.get(metadata.FINISHED):
        typer.echo("The job is unfinished; these are its items so far.", err=True)

    async def write() -> bool:
        with contextlib.closing(ThreadPool(1, "store")) as thread:
            log = writing.StoredLog(store, thread, remember=False)
            outputs = Outputs(named, log, writing.users_formats(found.settings))
            await outputs.open()
            unwritten = await outputs.close(finished=True)
        for each in unwritten:
            typer.echo(
                harmless(f"Item {each.position} is not in {each.path}: {each.reason}"), err=True
            )
        if saved := [place(each.path) for each in named if each.path != "-"]:
            items = counted(store.totals().items, "item")
            typer.echo(f"Exported {items} to {', '.join(saved)}.", err=True)
        return not unwritten

    raise typer.Exit(0 if asyncio.run(write()) else 1)


def _all_failures(found: OpenedJob) -> Iterator[list[str]]:
    store, redact = found.job.store, found.settings.redact
    for problem in found.report().problems:
        if not problem.is_of_items:
            for s in queries.with_cause(store, RequestState(problem.state), problem.cause):
                yield [
                    s.state,
                    problem.cause,
                    redact(s.url),
                    redact(_referrer(s)),
                    s.detail or "",
                    "",
                ]
    for each in queries.rejected_items(store):
        yield [f"{each.state} item", each.cause, redact(each.url or ""), "", each.detail, each.item]


def _referrer(record: queries.RequestRecord) -> str:
    return "" if record.referrer in (None, START_URL) else str(record.referrer)


def _print_failures(found: OpenedJob) -> None:
    problems = distinct(found.report().problems)
    for problem in problems:
        found.say(f"{problem.count:,} × {problem.state}: {problem.cause}")
        if problem.is_of_items:
            items = (
                each
                for each in queries.rejected_items(found.job.store)
                if (f"{each.state} item", each.cause) == (problem.state, problem.cause)
            )
            examples = [
                (f"{i.url or ''}  {i.item[:200]}", i.detail) for i in islice(items, _EXAMPLES)
            ]
        else:
            state = RequestState(problem.state)
            records = queries.with_cause(found.job.store, state, problem.cause, _EXAMPLES)
            examples = [
                (f"{s.url}  (from {s.referrer})" if _referrer(s) else s.url, s.detail or "")
                for s in records
            ]
        for number, (line, detail) in enumerate(examples):
            found.say(f"  {line}")
            if detail and (number == 0 or (detail != examples[0][1] and "\n" not in detail)):
                found.say(indent(detail.rstrip(), "      "))
        if problem.count > _EXAMPLES:
            found.say(f"  and {problem.count - _EXAMPLES:,} more; --format csv lists them all")
    if not problems:
        print("Nothing was lost, skipped or dropped.")
