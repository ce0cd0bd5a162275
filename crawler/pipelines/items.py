"""An item's way into the item log, where it is one JSON object."""

import copy
import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import PydanticSerializationError, to_json

from crawler.errors import Failure


@dataclass(frozen=True)
class Rejected:
    """Stands in for an item that will not be written. Without `lost`, it was dropped on purpose."""

    item: str
    cause: str
    detail: str
    lost: bool = True

    @classmethod
    def of(cls, item: Any, failure: Failure, lost: bool = True) -> "Rejected":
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
    """Callbacks often change an item after yielding it, and yield it again."""
    try:
        return copy.deepcopy(dict(item) if isinstance(item, Mapping) else item)
    except Exception:  # it holds something for a pipeline to deal with, such as a selector
        return dict(item) if isinstance(item, Mapping) else copy.copy(item)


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
        text = _to_json(item)
    except (PydanticSerializationError, ValueError) as error:
        field = next(
            (name for name, value in fields_of(item).items() if not _is_writable(value)), ""
        )
        raise Failure(f"item cannot be written: field {field!r:.60}", str(error)) from None
    if not text.startswith("{"):
        raise Failure("item cannot be written: it is not a JSON object")
    return text


def _to_json(value: Any) -> str:
    return to_json(value, bytes_mode="base64", inf_nan_mode="null", fallback=_mapping).decode()


def _mapping(value: Any) -> dict[Any, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    hint = " Call .get() or .text() on it." * (type(value).__name__ == "Selector")
    raise ValueError(f"A {type(value).__name__} has no JSON form.{hint}")


def _is_writable(value: Any) -> bool:
    try:
        _to_json(value)
    except (PydanticSerializationError, ValueError):
        return False
    return True
