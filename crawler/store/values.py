"""Python values as JSON, and back as they were. Reading imports nothing and runs no user code."""

import base64
import dataclasses
import json
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import reduce
from pathlib import Path, PosixPath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import AnyUrl, BaseModel

_TAG = "$type"
_PLAIN = {str, int, float, bool, type(None)}
_FACTORIES = {kind.__name__: kind for kind in (list, dict, set, int, float, str)}
_Form = tuple[type, Callable[[Any], Any], Callable[[Any], Any]]


def _moment(parts: list[Any]) -> datetime:
    moment = datetime.fromisoformat(parts[0])
    return moment.astimezone(ZoneInfo(parts[1])) if parts[1] else moment


def _pairs(mapping: dict[Any, Any]) -> list[list[Any]]:
    return [list(pair) for pair in mapping.items()]


def _defaults(mapping: defaultdict[Any, Any]) -> list[Any]:
    if mapping.default_factory not in _FACTORIES.values():
        raise _unstorable(mapping.default_factory)
    return [getattr(mapping.default_factory, "__name__", None), _pairs(mapping)]


# name: (type, to simpler values, back again)
_FORMS: dict[str, _Form] = {
    "tuple": (tuple, list, tuple),
    "set": (set, list, set),
    "frozenset": (frozenset, list, frozenset),
    "deque": (deque, lambda value: [list(value), value.maxlen], lambda parts: deque(*parts)),
    "dict": (dict, _pairs, dict),
    "OrderedDict": (OrderedDict, _pairs, OrderedDict),
    "Counter": (Counter, _pairs, lambda pairs: Counter(dict(pairs))),
    "defaultdict": (defaultdict, _defaults, lambda p: defaultdict(_FACTORIES[p[0]], p[1])),
    "bytes": (bytes, lambda value: base64.b64encode(value).decode(), base64.b64decode),
    "Decimal": (Decimal, str, Decimal),
    "UUID": (UUID, str, UUID),
    "Path": (PosixPath, str, Path),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "datetime": (datetime, lambda at: [at.isoformat(), getattr(at.tzinfo, "key", None)], _moment),
    "timedelta": (
        timedelta,
        lambda t: [t.days, t.seconds, t.microseconds],
        lambda p: timedelta(*p),
    ),
}
_NAMES = {form[0]: name for name, form in _FORMS.items()}


def encode(value: Any) -> Any:
    kind = type(value)
    if kind in _PLAIN:
        return value
    if kind is list:
        return [encode(each) for each in value]
    if kind is dict and _TAG not in value and all(type(key) is str for key in value):
        return {key: encode(each) for key, each in value.items()}
    if name := _NAMES.get(kind):
        return {_TAG: name, "value": encode(_FORMS[name][1](value))}
    state = _state(value)
    name = name_of(kind)
    if find(name) is not kind:
        raise TypeError(f"{kind.__name__} cannot be stored. Define it at the top of a module.")
    return {_TAG: name, "value": encode(state)}


def decode(data: Any) -> Any:
    if type(data) is list:
        return [decode(each) for each in data]
    if type(data) is not dict:
        return data
    if _TAG not in data:
        return {key: decode(each) for key, each in data.items()}
    name, state = data[_TAG], decode(data["value"])
    return _FORMS[name][2](state) if name in _FORMS else _rebuild(name, state)


def change_texts(stored: str, change: Callable[[str], str]) -> str:
    """Stored JSON with each text in it changed: in bytes too, and in stored JSON within it."""

    def changed(data: Any) -> Any:
        if type(data) is list:
            return [changed(each) for each in data]
        if type(data) is dict and data.get(_TAG) == "bytes":
            text = change(decode(data).decode(errors="surrogateescape"))
            return encode(text.encode(errors="surrogateescape"))
        if type(data) is dict:
            return {key: changed(each) for key, each in data.items()}
        if type(data) is str:
            return change_texts(data, change) if _is_stored_json(data) else change(data)
        return data

    return compact(changed(json.loads(stored)))


def compact(data: Any) -> str:
    return json.dumps(data, separators=(",", ":"))


def _is_stored_json(text: str) -> bool:
    try:
        return text.startswith('{"') and compact(json.loads(text)) == text
    except ValueError, RecursionError:
        return False


def _state(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return BaseModel.__getstate__(value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, AnyUrl):
        return str(value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return list(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise _unstorable(value)


def _rebuild(name: str, state: Any) -> Any:
    kind = find(name)
    if isinstance(kind, type):
        if issubclass(kind, Enum | AnyUrl):
            return kind(state)
        if issubclass(kind, tuple):
            return tuple.__new__(kind, state)
        if issubclass(kind, BaseModel):
            model = object.__new__(kind)
            BaseModel.__setstate__(model, state)
            return model
        if dataclasses.is_dataclass(kind):
            instance: Any = object.__new__(kind)
            for field, value in state.items():
                object.__setattr__(instance, field, value)
            return instance
    raise LookupError(f"the job holds a {name}, which is no longer there under that name")


def name_of(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def find(name: str) -> Any:
    """What `name_of` has named, if its module is loaded; or None."""
    module, _, path = name.partition(":")
    start: Any = sys.modules.get(module)
    return reduce(lambda at, part: getattr(at, "__dict__", {}).get(part), path.split("."), start)


def _unstorable(value: Any) -> TypeError:
    return TypeError(
        f"A {type(value).__name__} cannot be stored with the job. In meta, cb_kwargs and state, "
        "use text, numbers, dates, collections, dataclasses or pydantic models."
    )
