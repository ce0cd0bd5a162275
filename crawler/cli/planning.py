"""From the words of a command to a plan."""

import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path

import typer

from crawler.errors import UsageError
from crawler.http import urls
from crawler.jobs import Choice, jobs_of
from crawler.outputs import Target
from crawler.runner import processes, writing
from crawler.runner.plan import Plan, name_of
from crawler.runner.project import find_root, find_spider
from crawler.settings import load_settings
from crawler.store import metadata


def plan_for(
    name: str,
    args: Sequence[str],
    sets: Sequence[str],
    job: str | None,
    store: str | None,
    targets: Sequence[Target] | None,
    workers: int,
) -> Plan:
    parent, root = processes.assignment(), find_root()
    spider = find_spider(root, name)
    return Plan(
        spider,
        load_settings(root, spider.custom_settings, sets),
        jobs_of(root, name_of(spider), store),
        arguments=arguments(args),
        job=job,
        ask=_ask if sys.stdin.isatty() and sys.stderr.isatty() else None,
        targets=targets,
        workers=workers,
        remote=store is not None,
        parent=parent,
    )


def as_retry(plan: Plan) -> Plan:
    """Take the arguments and the URL list from the job itself."""
    job = (
        plan.jobs.join(plan.parent[0])
        if plan.parent
        else plan.jobs.find(Choice(plan.arguments, plan.job))
    )
    with job.held:
        plan.arguments = job.store.get(metadata.ARGUMENTS) | dict(plan.arguments)
        plan.job, plan.retry = job.store.get(metadata.ID), True
        plan.urls, plan.url_column = job.store.get(metadata.URL_LIST)
        if missing := [
            name for name in job.store.get(metadata.WITHHELD) if name not in plan.arguments
        ]:
            raise UsageError(
                f"The job did not keep -a {missing[0]}, as it may be a secret. "
                "Give all its -a values again."
            )
    return plan


def arguments(args: Sequence[str]) -> dict[str, str]:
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
    """Without a scheme it is https. A bare path is refused: "/a" would become the host "a"."""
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
