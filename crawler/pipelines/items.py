"""Copies, validates, measures and encodes items. In the item log each is one JSON object."""

import copy
import dataclasses
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import PydanticSerializationError, to_json

from crawler.errors import Failure
from crawler.spiders.results import is_item

LARGEST_ITEM = 250_000_000  # bytes of JSON; PostgreSQL takes no larger value


@dataclass(frozen=True)
class Rejected:
    """Stands in for an item that will not be written. Without `lost`, it was dropped on purpose."""

    item: str
    cause: str
    detail: str
    lost: bool = True

    @classmethod
    def of(cls, item: Any, failure: Failure, lost: bool = True) -> Rejected:
        try:
            shown = encode(item)
        except Failure:
            shown = repr(item)[:10_000]
        return cls(shown, failure.cause, failure.detail, lost)


def fields_of(item: Any) -> Mapping[str, Any]:
    if isinstance(item, Mapping):
        return item
    if isinstance(item, BaseModel):
        return dict(item)
    return {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}


def snapshot(item: Any) -> Any:
    """A deep copy, since callbacks often change an item after yielding it, and yield it again."""
    try:
        return copy.deepcopy(dict(item) if isinstance(item, Mapping) else item)
    except Exception:  # it holds something for a pipeline to deal with, such as a selector
        return dict(item) if isinstance(item, Mapping) else copy.copy(item)


def size_of(value: Any) -> int:
    """About how many bytes a value holds. It runs no user code, and reads no iterator."""
    if isinstance(value, str):
        return len(value)
    size, pending, seen = 0, [value], set()
    while pending:
        part = pending.pop()
        size += 8
        if isinstance(part, (str, bytes, bytearray)):
            size += len(part)
        elif part is not None and not isinstance(part, (int, float)) and id(part) not in seen:
            seen.add(id(part))
            pending += _parts(part)
    return size


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, dict):
        return [*value, *value.values()]
    if isinstance(value, (list, tuple, set, frozenset, deque)):
        return value
    if is_item(value) and not isinstance(value, Mapping):
        return fields_of(value).values()
    return ()


def validate(item: Mapping[str, Any], model: type[BaseModel]) -> BaseModel:
    try:
        return model.model_validate(item)
    except ValidationError as error:
        problems = error.errors(include_url=False)
        field = ".".join(str(part) for part in problems[0]["loc"] if isinstance(part, str))
        lines = (
            f"{'.'.join(map(str, p['loc']))}: {p['msg']}, got {p['input']!r:.100}" for p in problems
        )
        raise Failure(
            f"invalid item: {field or 'as a whole'} ({problems[0]['type']})", "\n".join(lines)
        ) from None


def encode(item: Any) -> str:
    try:
        data = _to_json(item)
    except (PydanticSerializationError, ValueError) as error:
        field = next(
            (name for name, value in fields_of(item).items() if not _is_writable(value)), ""
        )
        raise Failure(f"item cannot be written: field {field!r:.60}", str(error)) from None
    if not data.startswith(b"{"):
        raise Failure("item cannot be written: it is not a JSON object")
    if len(data) > LARGEST_ITEM:
        raise Failure(f"item cannot be written: it is over {LARGEST_ITEM // 10**6} MB")
    return data.decode()


def _to_json(value: Any) -> bytes:
    return to_json(value, bytes_mode="base64", inf_nan_mode="null", fallback=_mapping)


def _mapping(value: Any) -> dict[Any, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    hint = " Call .get() or .text() on it." if type(value).__name__ == "Selector" else ""
    raise ValueError(f"A {type(value).__name__} has no JSON form.{hint}")


def _is_writable(value: Any) -> bool:
    try:
        _to_json(value)
    except PydanticSerializationError, ValueError:
        return False
    return True
