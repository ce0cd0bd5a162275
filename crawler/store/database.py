"""The little that differs between databases."""

import contextlib
from bisect import bisect_right
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from itertools import accumulate
from typing import Any, Protocol

import orjson

from crawler.errors import CannotContinue

Row = Sequence[Any]


class LeaseLost(CannotContinue):
    """This worker's requests may be another's by now. It must drop them all and join anew."""


class Database(Protocol):
    """SQL is written with `?` for parameters, and `{now}` for the database's clock."""

    types: dict[str, str]  # what {id}, {key}, {json} and {churning} stand for in the schema

    def transaction(self) -> AbstractContextManager[None]:
        """A writing transaction. One runs at a time, so ids have no gaps and nothing deadlocks."""

    def execute(self, sql: str, *parameters: Any) -> int:
        """Returns the number of rows changed."""

    def select(self, columns: str, rest: str, *parameters: Any) -> list[Row]:
        """Rows of `SELECT columns rest`, in order. Columns are separated by semicolons."""

    def unpack(self, columns: str) -> str:
        """A subquery that reads one parameter, a JSON list of rows, as a table.

        `columns` is such as "id BIGINT, url TEXT". This makes a batch one statement.
        """

    def has_tables(self) -> bool: ...

    def stop_waiting(self) -> None:
        """From now on, give up at once on a server that is away. Any thread may call it."""

    def close(self) -> None: ...


def how_many_fit(sizes: Iterable[int], most: int) -> int:
    """How many rows of these sizes to read within `most`. One always fits, however large."""
    return max(1, bisect_right(list(accumulate(sizes)), most))


def pack(rows: Collection[Sequence[Any]]) -> str:
    """The parameter for `Database.unpack`."""
    with contextlib.suppress(orjson.JSONEncodeError):  # half a surrogate pair
        if b"\\u0000" not in (packed := orjson.dumps(rows, default=tuple)):
            return packed.decode()
    return orjson.dumps([list(map(storable, row)) for row in rows]).decode()


def storable(value: Any) -> Any:
    """The value, with NUL and half a surrogate pair in a text escaped as JSON would.

    No database takes those as they are.
    """
    if not isinstance(value, str) or (value.isascii() and "\0" not in value):
        return value
    return value.replace("\0", "\\u0000").encode(errors="backslashreplace").decode()


def is_among(database: Database, column: str, kind: str = "BIGINT") -> str:
    """An SQL condition, whose one parameter is a list of values from `pack_values`."""
    return f"{column} IN (SELECT one FROM {database.unpack(f'one {kind}')} AS listed)"


def pack_values(values: Iterable[Any]) -> str:
    return pack([(value,) for value in values])
