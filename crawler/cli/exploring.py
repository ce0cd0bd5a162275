"""Commands for finding one's way: list, settings, fetch and shell."""

import code
import contextlib
import inspect
import json
import sys
from collections.abc import AsyncIterator, Sequence
from typing import Any

import typer

from crawler import library, outcomes
from crawler.cli.arguments import url_as_typed
from crawler.errors import Failure, HttpError, UsageError
from crawler.http.request import Request
from crawler.http.response import Response
from crawler.reporting.text import harmless
from crawler.runner.project import catalogue, find_root, find_spider
from crawler.settings import Settings, load_settings
from crawler.settings.mistakes import dotted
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
    sources, values = settings.provenance.sources, settings.model_dump()
    domains = values.pop("domains")
    for key, value in values.items():
        _print_setting(settings, key, value, sources(key))
    for domain in sorted(domains, key=lambda domain: domain != "default"):
        print(f"\n[{dotted(['domains', domain])}]")
        for key, value in domains[domain].items():
            if domain == "default" or sources("domains", domain, key):  # a rule inherits the rest
                _print_setting(settings, key, value, sources("domains", domain, key))


def fetch(url: str, sets: Sequence[str], css: str | None, headers: bool) -> None:
    if not (response := _get(Request(url_as_typed(url)), sets)):
        raise typer.Exit(1)
    typer.echo(repr(response), err=True)
    is_fine = outcomes.of_response(response) in (
        outcomes.SUCCESS,
        outcomes.REDIRECT,
        outcomes.NO_PAGE,
    )
    if headers:
        print(harmless("\n".join(f"{k}: {v}" for k, v in response.headers.multi_items())))
    elif css:
        try:
            matches = response.css(css).getall()
        except ValueError as error:
            raise UsageError(str(error)) from None
        if not matches:
            typer.echo(f"Nothing matches {css!r}.", err=True)
            raise typer.Exit(1)
        print(harmless("\n".join(matches)))
    elif sys.stdout.isatty():
        print(harmless(response.text.replace("\r\n", "\n")))
    else:
        sys.stdout.buffer.write(response.body)
    raise typer.Exit(0 if is_fine else 1)


def shell(url: str, sets: Sequence[str]) -> None:
    if not (first := _get(Request(url_as_typed(url)), sets)):
        raise typer.Exit(1)
    names: dict[str, Any] = {"Request": Request, "response": first}

    def fetch(target: str | Request) -> Response | None:
        """Replace `response`. A link may be relative to it."""
        request = target if isinstance(target, Request) else names["response"].follow(target)
        if response := _get(request, sets):
            names["response"] = response
        return response

    with contextlib.suppress(ImportError):
        import readline
        import rlcompleter

        readline.set_completer(rlcompleter.Completer(names).complete)
        readline.parse_and_bind("tab: complete")
    names["fetch"] = fetch
    banner = f'response is {first!r}. Try response.css("title").text(), or fetch(url).'
    code.interact(harmless(banner), local=names, exitmsg="")


def _get(request: Request, sets: Sequence[str]) -> Response | None:
    """Fetch through a crawl of its own, so that every setting and middleware applies.

    Where no response came, it says why.
    """
    results: list[Response | Failure] = []

    class One(Spider):
        async def start(self) -> AsyncIterator[None]:
            try:
                results.append(await request)
            except Failure as failure:
                results.append(failure.response if isinstance(failure, HttpError) else failure)
            yield None

    with library.run_options_for(One, {"output": []}) as run_options:
        run_options.settings = load_settings(
            run_options.settings.root, None, sets, {"pipelines": [], "min_items": 0}
        )
        report = library.run_blocking(library.execute(run_options))
    if results and isinstance(results[0], Response):
        return results[0]
    problem = f"{request!r} failed: {results[0] if results else report.reason}"
    typer.echo(harmless(run_options.settings.redact(problem)), err=True)
    return None


def _print_setting(settings: Settings, key: str, value: Any, sources: set[str]) -> None:
    line = f"# {key} is not set" if value is None else f"{key} = {_as_toml(value, settings)}"
    print(harmless(f"{line:<48}  # {', '.join(sorted(sources)) or 'default'}"))


def _as_toml(value: Any, settings: Settings) -> str:
    match value:
        case bool():
            return str(value).lower()
        case int() | float():
            return f"{value:_.12g}"
        case str():
            return json.dumps(settings.redact(value), ensure_ascii=False)
        case dict():
            pairs = (f"{dotted([k])} = {_as_toml(v, settings)}" for k, v in value.items())
            return f"{{ {', '.join(pairs)} }}" if value else "{}"
    return f"[{', '.join(_as_toml(each, settings) for each in value)}]"
