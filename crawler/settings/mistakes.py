"""One message for a mistake in the settings: where it is, the key, and what to write instead."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic_core import ErrorDetails

from crawler.errors import suggestion
from crawler.http import urls
from crawler.settings.model import DOMAIN_KEYS, TOP_KEYS, Given, KeyPath
from crawler.settings.scrapy_names import OURS

# By the start of pydantic's name for the error.
_FIXES = {
    "int_": "write a whole number",
    "float_": "write a number",
    "finite_number": "write a number",
    "bool_": "write true or false",
    "string_": "write text in quotes",
    "greater_than_equal": "write {ge:g} or more",
    "greater_than": "write more than {gt:g}",
    "byte_size": 'write a number of bytes, or a size such as "64MB"',
    "tuple_": 'write one text in quotes, or a list: ["a", "b"]',
    "too_long": "write at most {max_length} values",
    "dict_": 'write a table: {{ name = "value" }}',
}
_A_RULE = '[domains.default], or one domain: [domains."example.com"]'


def dotted(path: Iterable[str]) -> str:
    return ".".join(key if re.fullmatch(r"[\w-]+", key, re.ASCII) else f'"{key}"' for key in path)


def in_values(errors: list[ErrorDetails], given: Given) -> str:
    # An inherited mistake shows in every rule; name the one place where it was written.
    error, path = next(
        (error, path)
        for error in errors
        for path in given
        if path[:3] == error["loc"][: min(3, len(path))] and len(path) != 2
    )
    value, source = given[path]
    path = path[:3]
    if error["type"] in ("extra_forbidden", "invalid_key"):
        return f"{source}: {_unknown(path, value)}"
    if path == ("domains",):
        return f"{source}: domains: begin each rule with {_A_RULE}."
    shown = "" if path[-1] in ("headers", "proxy") else f" = {value!r}"  # they may be secret
    return f"{source}: {dotted(path)}{shown}: {_fix(error)}."


def in_syntax(text: str, error: str) -> str:
    """Only the fix is quoted, as the line may hold a secret."""
    lines = text.rstrip().split("\n")
    place = re.search(r"at line (\d+)", error)
    number = min(int(place[1]), len(lines)) if place else len(lines)
    line, problem = lines[number - 1], error.partition(" (at ")[0]
    key = re.match(r"\s*(\w+)\s*[=:]", line)
    return f"line {number}{f', {key[1]}' if key else ''}: {problem}. {_rewrite(line, problem)}"


def _fix(error: ErrorDetails) -> str:
    for kind, fix in _FIXES.items():
        if error["type"].startswith(kind):
            return fix.format_map(error.get("ctx", {}))
    return error["msg"].removeprefix("Value error, ")


def _unknown(path: KeyPath, value: Any) -> str:
    key = path[-1]
    if key.upper() in OURS:
        return f"{key} is Scrapy's name. Use {OURS[key.upper()]}."
    if key in TOP_KEYS:
        return f"{key} belongs at the top of the file, above every [domains...] line."
    hint = suggestion(key, TOP_KEYS + DOMAIN_KEYS)
    if isinstance(value, Mapping) and len(path) == 1 and not hint:
        return f"unknown section [{dotted(path)}]. Put keys at the top, or under {_A_RULE}."
    if len(path) == 3 and not hint:  # `header = {...}` reads as one more label of the domain
        domain, _, label = path[1].rpartition(".")
        if domain and (hint := suggestion(label, ["headers"])):
            path = ("domains", domain, label)
    return f"unknown key {dotted(path)}.{hint or ' `crawler settings` lists the keys.'}"


def _rewrite(line: str, problem: str) -> str:
    if "twice" in problem or "overwrite" in problem:
        return "It is set twice: keep one."
    if odd := re.search(r"[^\S \t]|[\u200b\ufeff＝，：]", re.sub(r'"[^"]*"|#.*', "", line)):
        return f"Replace the {unicodedata.name(odd[0], 'odd character').lower()} by a plain one."
    line = line.strip()
    if line.startswith("```"):
        return "Remove the ``` lines."
    if line.startswith((";", "//")):
        return "Begin a comment with #."
    if re.search("[“”‘’]", line):
        return 'Use straight quotes: ".'
    if "\\" in line:
        return "Put text with backslashes in single quotes."
    if table := re.fullmatch(r"\[domains\.([^\"']+)\]\s*(#.*)?", line):
        return f'Put the domain in quotes: [domains."{table[1].strip()}"]'
    if pair := re.fullmatch(r"(\w+)\s*[=:]\s*([^\"'=#{\[\s][^\"'=#{\[]*?)\s*(#.*)?", line):
        return f"Write: {pair[1]} = {_as_toml(pair[2])}"
    return 'Write each setting as key = value, and close every ", [ and {.'


def _as_toml(value: str) -> str:
    if re.fullmatch(r"true|false|\d+(\.\d+)?", value, re.I):
        return value.lower()
    if re.fullmatch(r"\d*[.,]\d\d?", value):
        return str(float(value.replace(",", ".")))
    return f'"{urls.without_password(value)}"'
