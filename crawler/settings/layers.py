"""Each source of settings, read into one flat form: {path of keys: (value, source)}."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from crawler.errors import UsageError
from crawler.http import urls
from crawler.settings.model import DomainSettings, Settings

KeyPath = tuple[str, ...]
Layer = dict[KeyPath, tuple[Any, str]]

TOP_KEYS = list(Settings.model_fields)
DOMAIN_KEYS = list(DomainSettings.model_fields)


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
        raise UsageError(f"{path.name}: {error}.{_syntax_hint(text, str(error))}") from None


def from_environment(environment: Mapping[str, str]) -> Layer:
    layer: Layer = {}
    for name, text in environment.items():
        keys = name.removeprefix("CRAWLER_").lower().split("__")
        # Other programs' variables may share the prefix; a near miss is a typing mistake.
        if name.startswith("CRAWLER_") and _resembles_a_key(keys[0]):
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


def dotted(path: Iterable[object]) -> str:
    return ".".join(f'"{key}"' if "." in str(key) else str(key) for key in path)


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
            f'{source}: domains.{name} belongs under [domains.default] or [domains."a.example"].'
        )
    if not table:
        yield ("domains", _host(name, source)), None
    for key, value in table.items():
        if not isinstance(value, Mapping):
            yield ("domains", _host(name, source), key), value
        elif key == "headers":
            for header, text in value.items():
                yield ("domains", _host(name, source), key, header), text
        else:  # without quotes, TOML reads [domains.example.com] as tables within tables
            yield from _domain_entries(f"{name}.{key}", value, source)


def _host(name: str, source: str) -> str:
    try:
        return urls.host_as_typed(name)
    except ValueError:
        raise UsageError(
            f"{source}: {name!r} is not a domain. "
            'Write one such as [domains."example.com"], or [domains.default] for all.'
        ) from None


def _from_text(keys: list[str], text: str, source: str) -> Layer:
    value: Any
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text
    for key in reversed(keys):
        value = {key: value}
    return from_mapping(value, source)


def _resembles_a_key(word: str) -> bool:
    from difflib import get_close_matches

    return bool(get_close_matches(word, TOP_KEYS + DOMAIN_KEYS, cutoff=0.8))


def _syntax_hint(text: str, error: str) -> str:
    number = re.search(r"at line (\d+)", error)
    line = (text.split("\n")[int(number[1]) - 1] if number else text.rpartition("\n")[2]).strip()
    if "twice" in error or "overwrite" in error:
        return " Keep one of the two."
    if re.search("[“”‘’]", line):
        return ' Use straight quotes: ".'
    if table := re.fullmatch(r"\[domains\.([^\"']+)\]\s*(#.*)?", line):
        return f' Put the domain in quotes: [domains."{table[1].strip()}"]'
    if pair := re.fullmatch(r"(\w+)\s*[=:]\s*([^\"'=#{\[]+?)\s*(#.*)?", line):
        key, value = pair[1], pair[2]
        plain = value.lower() in ("true", "false") or value.replace(".", "", 1).isdigit()
        return f" Write: {key} = " + (
            value.lower() if plain else f'"{urls.without_password(value)}"'
        )
    return ""
