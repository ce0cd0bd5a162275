"""Merge the layers, later over earlier, and turn any mistake into one message with its fix."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from crawler.errors import UsageError
from crawler.http import urls
from crawler.settings import layers, mistakes
from crawler.settings.mistakes import dotted
from crawler.settings.model import KeyPath, Provenance, Settings

_VARIABLE = re.compile(r"\$\{(\w+)\}")


def load_settings(
    root: Path,
    custom: Mapping[str, Any] | None = None,
    options: Iterable[str] = (),
    overrides: Mapping[str, Any] | None = None,
) -> Settings:
    given = (
        layers.from_file(root / "settings.toml")
        | layers.from_mapping(custom or {}, "custom_settings")
        | layers.from_environment(os.environ)
        | layers.from_options(options)
        | layers.from_mapping(overrides or {}, "settings=")
    )
    secrets: set[str] = set()
    values = {path: _expand(path, *entry, secrets) for path, entry in given.items()}
    try:
        settings = Settings.model_validate(_nest(values))
    except ValidationError as error:
        raise UsageError(mistakes.in_values(error.errors(), given)) from None
    settings._provenance = Provenance(root, given, frozenset(secrets))
    return settings


def _expand(path: KeyPath, value: Any, source: str, secrets: set[str]) -> Any:
    """Fill in ${VARIABLES}. In a header or a proxy, their values are secrets."""
    if isinstance(value, list | tuple):
        return [_expand(path, each, source, secrets) for each in value]
    if not isinstance(value, str):
        return os.fspath(value) if isinstance(value, Path) else value
    for name in _VARIABLE.findall(value):
        if not os.environ.get(name, "").strip():
            raise UsageError(f"{source}: {dotted(path)} needs the variable {name}. Export it.")
        if path[1:3] == ("default", "headers"):
            raise UsageError(
                f"{source}: {dotted(path)} holds a secret, which would go to every site. "
                'Move it under the one domain that needs it: [domains."example.com"].'
            )
        if path[2:3] in (("headers",), ("proxy",)):
            secrets.add(os.environ[name].strip())
    return _VARIABLE.sub(lambda match: os.environ[match[1]].strip(), value)


def _nest(values: Mapping[KeyPath, Any]) -> dict[str, Any]:
    names = {path[1] for path in values if len(path) > 1} | {"default"}
    top = {path[0]: value for path, value in values.items() if len(path) == 1}
    return {"domains": {name: _inherit(name, values) for name in sorted(names)}} | top


def _inherit(name: str, values: Mapping[KeyPath, Any]) -> dict[str, Any]:
    """One rule's keys, over those of the rules around it, over the default's."""
    table: dict[str, Any] = {}
    headers: dict[str, tuple[str, Any]] = {}
    for path in sorted(_reaching(name, values), key=_closeness):
        if len(path) == 4:
            headers[path[3].lower()] = (path[3], values[path])
        else:
            table[path[2]] = values[path]
    return {"headers": dict(headers.values())} | table


def _reaching(name: str, paths: Iterable[KeyPath]) -> list[KeyPath]:
    rules = {"default", *urls.parents(name)}
    return [path for path in paths if len(path) > 2 and path[1] in rules]


def _closeness(path: KeyPath) -> int:
    return 0 if path[1] == "default" else len(path[1])
