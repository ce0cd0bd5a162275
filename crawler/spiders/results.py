"""What a callback may give: nothing, one request or item, or many."""

import dataclasses
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Mapping
from inspect import isawaitable
from types import GeneratorType
from typing import Any

from pydantic import BaseModel

from crawler.http.request import Request


def is_item(value: Any) -> bool:
    is_instance = not isinstance(value, type)
    return isinstance(value, Mapping | BaseModel) or (
        dataclasses.is_dataclass(value) and is_instance
    )


def as_outputs(result: Any) -> Iterable[Any]:
    """Dicts and models are iterable, yet one."""
    if type(result) is GeneratorType:
        return result
    if result is None:
        return ()
    single = isinstance(result, str | bytes) or is_item(result) or not isinstance(result, Iterable)
    return [result] if single else result


async def all_outputs(result: Any) -> AsyncIterator[Any]:
    """The same for the result of a callback that may be async."""
    if isawaitable(result) and not isinstance(result, Request):
        result = await result
    if isinstance(result, AsyncIterable):
        async for output in result:
            yield output
    else:
        for output in as_outputs(result):
            yield output
