"""Commands for finding one's way: list, settings, fetch and shell."""

import code
import contextlib
import inspect
import json
import sys
from collections.abc import AsyncIterator, Sequence
from typing import Any

import typer

from crawler import library
from crawler.cli.planning import url_as_typed
from crawler.errors import Failure, HttpError, UsageError
from crawler.http.request import Request
from crawler.http.response import Response
from crawler.reporting.text import harmless
from crawler.runner.project import catalogue, find_root, find_spider
from crawler.settings import Settings, load_settings
from crawler.settings.layers import dotted
from crawler.spiders.base import Spider


def list_spiders() -> None:
    found = catalogue(find_root())
    width = max(map(len, found.spiders), default=0)
    for name, (kind, *_) in sorted(found.spiders.items()):
        about = inspect.cleandoc(kind.__doc__ or "").partition("\n")[0]
        print(f"{name:<{width}}  {about}".rstrip() if sys.stdout.isatty() else name)
    for problem in found.broken.values():
        typer.echo(harmless(problem), err=True)
    if not found.spiders and not found.broken:
        typer.echo("There is no spider in spiders/. `crawler init` starts a project.", err=True)
    raise typer.Exit(1 if found.broken else 0)


def show_settings(name: str | None, sets: Sequence[str]) -> None:
    root = find_root()
    settings = load_settings(root, find_spider(root, name).custom_settings if name else None, sets)
    given, values = settings.provenance.given, settings.model_dump()
    domains = values.pop("domains")
    for key, value in values.items():
        _print_setting(settings, key, value, given.get((key,), (None, "default"))[1])
    for domain in sorted(domains, key=lambda domain: domain != "default"):
        print(f"\n[{dotted(['domains', domain])}]")
        for key, value in domains[domain].items():
            sources = {s for path, (_, s) in given.items() if path[:3] == ("domains", domain, key)}
            if sources or domain == "default":  # a rule inherits the rest
                _print_setting(settings, key, value, ", ".join(sorted(sources)) or "default")


def fetch(url: str, sets: Sequence[str], css: str | None, headers: bool) -> None:
    response = _get(url, sets)
    typer.echo(repr(response), err=True)
    if headers:
        print(harmless("\n".join(f"{k}: {v}" for k, v in response.headers.multi_items())))
    elif css:
        try:
            print(harmless("\n".join(response.css(css).getall())))
        except ValueError as error:
            raise UsageError(str(error)) from None
    elif sys.stdout.isatty():
        print(harmless(response.text.replace("\r\n", "\n")))
    else:
        sys.stdout.buffer.write(response.body)
    raise typer.Exit(0 if response.status < 400 else 1)


def shell(url: str, sets: Sequence[str]) -> None:
    names: dict[str, Any] = {"Request": Request}

    def fetch(target: str | Request) -> Response:
        response = names["response"] = _get(target, sets)
        return response

    with contextlib.suppress(ImportError):
        import readline
        import rlcompleter

        readline.set_completer(rlcompleter.Completer(names).complete)
        readline.parse_and_bind("tab: complete")
    names["fetch"] = fetch
    banner = f'response is {fetch(url)!r}. Try response.css("title").text(), or fetch(url).'
    code.interact(banner, local=names, exitmsg="")


def _get(target: str | Request, sets: Sequence[str]) -> Response:
    """Through a crawl of its own, so that every setting and middleware applies."""
    request = target if isinstance(target, Request) else Request(url_as_typed(target))
    results: list[Response | Failure] = []

    class One(Spider):
        async def start(self) -> AsyncIterator[None]:
            try:
                results.append(await request)
            except Failure as failure:
                results.append(failure.response if isinstance(failure, HttpError) else failure)
            yield None

    with library.planned(One, {"output": []}) as plan:
        plan.settings = load_settings(
            plan.settings.root, None, sets, {"pipelines": [], "min_items": 0}
        )
        report = library.run_blocking(library.execute(plan))
    if results and isinstance(results[0], Response):
        return results[0]
    typer.echo(
        harmless(f"{request!r} failed: {results[0] if results else report.reason}"), err=True
    )
    raise typer.Exit(1)


def _print_setting(settings: Settings, key: str, value: Any, source: str) -> None:
    if isinstance(value, dict):
        pairs = (f"{json.dumps(k)} = {json.dumps(settings.redact(v))}" for k, v in value.items())
        line = f"{key} = {{{', '.join(pairs)}}}"
    else:
        line = (
            f"# {key} is not set"
            if value is None
            else f"{key} = {json.dumps(value, ensure_ascii=False)}"
        )
    print(f"{settings.redact(line):<48}  # {source}")
