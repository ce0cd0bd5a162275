"""Each source of settings, read into one flat form: {path of keys: (value, source)}."""

import contextlib
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any
lazy from difflib import get_close_matches

from crawler.errors import UsageError
from crawler.http import urls
from crawler.settings import mistakes
from crawler.settings.mistakes import dotted
from crawler.settings.model import DOMAIN_KEYS, TOP_KEYS, KeyPath

Layer = dict[KeyPath, tuple[Any, str]]


def from_file(path: Path) -> Layer:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        return {}
    except UnicodeDecodeError:
        raise UsageError(f"{path.name} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        return from_mapping(tomllib.loads(text), path.name)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path.name}, {mistakes.in_syntax(text, str(error))}") from None


def from_environment(environment: Mapping[str, str]) -> Layer:
    layer: Layer = {}
    for name, text in environment.items():
        keys = name.removeprefix("CRAWLER_").lower().split("__")
        # Other programs' variables may share the prefix; a near miss is a typing mistake.
        if name.startswith("CRAWLER_") and _resembles(keys[0], TOP_KEYS + DOMAIN_KEYS):
            layer |= _from_text(keys, text, name)
    return layer


def from_options(options: Iterable[str]) -> Layer:
    layer: Layer = {}
    for option in options:
        key, equals, text = option.partition("=")
        if not equals:
            raise UsageError(f"-s {option}: write it as -s key=value.")
        layer |= _from_text(key.strip().replace('"', "").split("."), text, "-s")
    return layer


def from_mapping(given: Mapping[str, Any], source: str) -> Layer:
    layer: Layer = {}
    for path, value in _entries(given, source):
        if path in layer:
            raise UsageError(f"{source}: {dotted(path)} is set twice. Keep one.")
        layer[path] = (value, source)
    return layer


def _entries(given: Mapping[str, Any], source: str) -> Iterator[tuple[KeyPath, Any]]:
    for key, value in given.items():
        if key == "domains" and isinstance(value, Mapping):
            for name, table in value.items():
                yield from _domain_entries(name, table, source)
        elif key in DOMAIN_KEYS and key not in TOP_KEYS:
            yield from _domain_entries("default", {key: value}, source)
        else:
            yield (key,), value


def _domain_entries(name: str, table: Any, source: str) -> Iterator[tuple[KeyPath, Any]]:
    if not isinstance(table, Mapping):
        raise UsageError(
            f"{source}: {dotted(['domains', name])} is not a rule. "
            'Put keys under [domains.default] or [domains."example.com"].'
        )
    if not table:
        yield ("domains", _host(name, source)), None
    for key, value in table.items():
        if isinstance(value, Mapping) and key == "headers":
            for header, text in value.items():
                yield ("domains", _host(name, source), key, header), text
        elif isinstance(value, Mapping) and name != "default":
            # Without quotes, TOML reads [domains.example.com] as tables within tables.
            yield from _domain_entries(f"{name}.{key}", value, source)
        else:
            yield ("domains", _host(name, source), key), value


def _host(name: str, source: str) -> str:
    with contextlib.suppress(ValueError):
        host = urls.host_as_typed(name)
        # [domains.defaults] would be a rule for a host of that name, and silently do nothing.
        if host == "default" or "." in host or not _resembles(host, ["default"]):
            return host
    raise UsageError(
        f"{source}: {name!r} is not a domain. "
        'Write one such as [domains."example.com"], or [domains.default] for all.'
    )


def _from_text(keys: list[str], text: str, source: str) -> Layer:
    value: Any
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text
    for key in reversed(keys):
        value = {key: value}
    return from_mapping(value, source)


def _resembles(word: str, keys: list[str]) -> bool:
    return bool(get_close_matches(word, keys, cutoff=0.8))
