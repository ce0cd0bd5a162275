"""The log as a format sees it: plain iteration from a thread, with one batch in memory."""

import asyncio
import json
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import orjson

from crawler.outputs.base import ItemLog

Item = dict[str, Any]

_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_LONG_NUMBER = b"0" * 19
_SURROGATE = re.compile(rb"\\u[dD]")


class Items:
    """The items for one file, in order. Each loop over them starts again at the first."""

    def __init__(self, log: ItemLog, after: int) -> None:
        self._log = log
        self._loop = asyncio.get_running_loop()
        self._after = self._current = after
        self.end = after
        self.rejected: dict[int, str] = {}
        self.abandoned = False

    def __iter__(self) -> Iterator[Item]:
        self._current = self._after
        for batch in self.batches():
            for item in batch:
                self._current += 1
                yield item

    def reject(self, reason: str) -> None:
        """Report that the item which the loop has reached is left out of this file."""
        self.rejected[self._current] = reason

    def columns(self, limit: int = sys.maxsize, taken: Sequence[str] = ()) -> list[str]:
        """Field names in order of appearance.

        Those of an item that would bring them, with the `taken` ones, above `limit` are left out.
        """
        names: dict[str, None] = {}
        for batch in self.batches():
            for item in batch:
                if not item.keys() <= names.keys() and len({*taken, *names, *item}) <= limit:
                    names.update(dict.fromkeys(item))
        return list(names)

    def rows(self, columns: Sequence[str]) -> Iterator[list[Any]]:
        """Each item's values in the order of `columns`. One that does not fit is rejected."""
        names = set(columns)
        for item in self:
            if not names.issuperset(item):
                self.reject("it has more fields than the format has columns left")
            elif not names:
                self.reject("it has no fields")
            else:
                yield list(map(item.get, columns))

    def batches(self) -> Iterator[list[Item]]:
        return map(_decode, self.json_batches())

    def json_batches(self) -> Iterator[list[str]]:
        position = self._after
        while batch := self._fetch(position):
            position += len(batch)
            self.end = max(self.end, position)
            yield batch

    def _fetch(self, position: int) -> list[str]:
        if self.abandoned:
            raise asyncio.CancelledError
        fetching = self._log.items_after(position)
        return asyncio.run_coroutine_threadsafe(fetching, self._loop).result()


def _decode(batch: list[str]) -> list[Item]:
    array = f"[{','.join(batch)}]".encode()
    # orjson is the faster, but reads integers beyond 64 bits as floats.
    if _LONG_NUMBER not in array.translate(_DIGITS_AS_ZEROS):
        with suppress(orjson.JSONDecodeError):
            return list(orjson.loads(array))
    items: list[Item] = json.loads(array)
    if _SURROGATE.search(array):
        # Half a surrogate pair is valid in JSON but in no UTF-8 file. It becomes "?".
        items = json.loads(json.dumps(items, ensure_ascii=False).encode(errors="replace"))
    return items


def as_text(value: Any) -> str:
    """Text as it is, and any other value as compact JSON."""
    if isinstance(value, str):
        return value
    try:
        return orjson.dumps(value).decode()
    except orjson.JSONEncodeError:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
