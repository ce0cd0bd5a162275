"""Turns the words of a command into run options."""

import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path

import typer

from crawler.errors import UsageError
from crawler.http import urls
from crawler.jobs import JobOptions, jobs_of
from crawler.outputs import Target
from crawler.runner import processes, writing
from crawler.runner.options import RunOptions, name_of
from crawler.runner.project import find_root, find_spider
from crawler.settings import load_settings
from crawler.store import metadata


def run_options(
    name: str,
    args: Sequence[str],
    sets: Sequence[str],
    job: str | None,
    store: str | None,
    targets: Sequence[Target] | None,
    workers: int,
) -> RunOptions:
    root = find_root()
    spider = find_spider(root, name)
    return RunOptions(
        spider,
        load_settings(root, spider.custom_settings, sets),
        jobs_of(root, name_of(spider), store),
        arguments=spider_arguments(args),
        job=job,
        ask=_ask if sys.stdin.isatty() and sys.stderr.isatty() else None,
        targets=targets,
        workers=workers,
        remote=store is not None,
    )


def as_retry(options: RunOptions, assignment: processes.Assignment | None) -> RunOptions:
    """Take the arguments, the URL list and the limit from the job itself."""
    job = (
        options.jobs.join(assignment.job)
        if assignment
        else options.jobs.find(JobOptions(options.arguments, options.job))
    )
    with job.held:
        options.arguments = job.store.get(metadata.ARGUMENTS) | dict(options.arguments)
        options.job, options.retry = job.store.get(metadata.ID), True
        options.limit = job.store.get(metadata.LIMIT)
        options.urls, options.url_column = job.store.get(metadata.URL_LIST)
        if missing := [
            name for name in job.store.get(metadata.WITHHELD) if name not in options.arguments
        ]:
            raise UsageError(
                f"The job did not keep -a {missing[0]}, as it may be a secret. "
                "Give all its -a values again."
            )
    return options


def spider_arguments(args: Sequence[str]) -> dict[str, str]:
    for arg in args:
        if "=" not in arg:
            raise UsageError(f"-a {arg}: write it as -a key=value.")
    return {
        key.strip().replace("-", "_"): value for key, _, value in (a.partition("=") for a in args)
    }


def targets(adds: Sequence[str], replaces: Sequence[str]) -> list[Target] | None:
    here = Path.cwd()
    return [writing.target(p, here) for p in adds] + [
        writing.target(p, here, True) for p in replaces
    ] or None


def url_as_typed(text: str) -> str:
    """A whole URL, https if it has no scheme. A path is refused: "/a" would become a host."""
    if not text.startswith(("/", ".")):
        with contextlib.suppress(ValueError):
            return urls.parse(text if "://" in text else f"https://{text}")
    raise UsageError(f"{text!r} is not a whole http or https URL.")


def _ask(question: str) -> bool:
    try:
        return typer.confirm(f"{question} (No starts again.)", default=None, err=True)
    except typer.Abort:  # Ctrl-C or Ctrl-D; the job stays as it is
        typer.echo(err=True)
        raise typer.Exit(130) from None
