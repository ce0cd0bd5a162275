"""A file's name chooses its format, and a name that cannot work is refused before the crawl."""

import os
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from crawler.errors import UsageError, needs_extra, suggestion
from crawler.outputs.base import STDOUT, Target
from crawler.outputs.formats import Format


class BuiltIn(NamedTuple):
    module: str
    name: str
    library: str | None = None  # It comes with the extra that has the module's name.


JSON_LINES = (".jsonl", ".ndjson", ".jl")
_TEXT = {
    ".json": BuiltIn("json_array", "JsonArray"),
    ".csv": BuiltIn("delimited", "Csv"),
    ".tsv": BuiltIn("delimited", "Tsv"),
}
_BUILT_IN = {
    **_TEXT,
    ".sqlite": BuiltIn("sqlite", "SqliteFormat"),
    ".parquet": BuiltIn("parquet", "Parquet", library="pyarrow"),
    ".xlsx": BuiltIn("xlsx", "Xlsx", library="xlsxwriter"),
}


def check(targets: Sequence[Target], formats: Mapping[str, type[Format]] = {}) -> None:
    """Raise UsageError for whatever can be seen to be wrong without a job. Creates nothing."""
    places = set()
    for target in targets:
        place = target.path
        if place != STDOUT:
            place = os.path.realpath(place)
            _check_place(Path(place))
            find_format(target.path, formats)
        if place in places:
            raise UsageError(f"{target.path} is named twice as an output. Name it once.")
        places.add(place)


def find_format(path: str, formats: Mapping[str, type[Format]]) -> type[Format] | BuiltIn | None:
    """None stands for JSON Lines, which is appended and needs no format."""
    name = Path(path).name.lower()
    unzipped = name.removesuffix(".gz")
    own = {"." + extension.lower().lstrip("."): kind for extension, kind in formats.items()}
    for extension in sorted(own, key=len, reverse=True):
        if name.endswith(extension) or unzipped.endswith(extension):
            return _checked(own[extension], extension)
    extension = Path(unzipped).suffix
    if extension in JSON_LINES:
        return None
    if extension not in _BUILT_IN:
        known = [".jsonl", *_BUILT_IN, *own]
        raise UsageError(
            f"The name {path} does not end in a known format.{suggestion(extension, known)} "
            f"The formats are {', '.join(known)}."
        )
    if name != unzipped and extension not in _TEXT:
        raise UsageError(f"A {extension} file cannot be gzipped. Leave .gz off {path}.")
    built_in = _BUILT_IN[extension]
    if built_in.library and not find_spec(built_in.library):
        raise UsageError(f"Writing {path} {needs_extra(built_in.module)}")
    return built_in


def load(kind: type[Format] | BuiltIn) -> Format:
    if isinstance(kind, BuiltIn):
        module = import_module(f"crawler.outputs.formats.{kind.module}")
        format: Format = getattr(module, kind.name)()
        return format
    return kind()


def _checked(kind: type[Format], extension: str) -> type[Format]:
    if not (isinstance(kind, type) and issubclass(kind, Format)) or kind.__abstractmethods__:
        raise UsageError(
            f"The format for {extension} must be a subclass of crawler.outputs.Format "
            f"with a write() method, and {kind!r} is not."
        )
    return kind


def _check_place(path: Path) -> None:
    if os.path.isdir(path):
        raise UsageError(f"The output {path} is a folder. Name a file, such as {path}/items.jsonl.")
    if os.path.exists(path) and not path.is_file():
        raise UsageError(f"The output {path} is not a plain file. To feed a pipe, use -o -.")
    if os.path.exists(path) and not os.access(path, os.R_OK | os.W_OK):
        raise UsageError(f"Cannot write {path}: no permission.")
    folder = next(parent for parent in path.parents if os.path.exists(parent))
    if not folder.is_dir():
        raise UsageError(f"Cannot write {path}: {folder} is not a folder.")
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        raise UsageError(f"Cannot write {path}: no permission to write in {folder}.")
