"""A job in one file."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import orjson

from crawler.errors import CannotContinue, UsageError
from crawler.store.database import Row, storable

OLDEST = (3, 33)  # which has UPDATE ... FROM
_NOW = "((julianday('now') - 2440587.5) * 86400)"


class Sqlite:
    types = {"id": "INTEGER PRIMARY KEY", "key": "TEXT", "json": "TEXT", "churning": ""}

    def __init__(self, path: Path, durable: bool = True) -> None:
        if sqlite3.sqlite_version_info < OLDEST:
            raise UsageError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and jobs need 3.33 or later."
            )
        self.path = path
        try:
            path.touch(0o600)  # SQLite gives its side files the same mode
            self._connection = sqlite3.connect(
                path, timeout=60, isolation_level=None, check_same_thread=False
            )
        except (OSError, sqlite3.Error) as error:
            raise self._trouble(error) from None
        self.execute("PRAGMA journal_mode = WAL")
        # Outputs may show only what a power cut cannot take back from the store.
        self.execute(f"PRAGMA synchronous = {'FULL' if durable else 'OFF'}")
        self.execute("PRAGMA cache_size = -8000")
        self.execute("PRAGMA secure_delete = FAST")  # a shared login goes with its last worker
        self.execute("PRAGMA wal_autocheckpoint = 8000")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.execute("BEGIN IMMEDIATE")
        try:
            yield
            self.execute("COMMIT")
        finally:
            self._connection.rollback()

    def execute(self, sql: str, *parameters: Any) -> int:
        return self.cursor(sql, *parameters).rowcount

    def select(self, columns: str, rest: str, *parameters: Any) -> list[Row]:
        # sqlite3 gives up the GIL for each row, and waits for it again behind the parsing threads.
        # So all rows come back as one value.
        rows: list[Row] = orjson.loads(
            self.cursor(_packed(columns, rest), *parameters).fetchone()[0]
        )
        return rows

    def unpack(self, columns: str) -> str:
        names = (column.split()[0] for column in columns.split(","))
        fields = (f"json_extract(value, '$[{n}]') AS {name}" for n, name in enumerate(names))
        return f"(SELECT {', '.join(fields)} FROM json_each(?))"

    def has_tables(self) -> bool:
        return bool(self.select("name", "FROM sqlite_master LIMIT 1"))

    def stop_waiting(self) -> None:
        """A file is never away."""

    def close(self) -> None:
        self._connection.close()

    def cursor(self, sql: str, *parameters: Any) -> sqlite3.Cursor:
        try:
            return self._connection.execute(
                sql.replace("{now}", _NOW), [*map(storable, parameters)]
            )
        except sqlite3.DatabaseError as error:
            raise self._trouble(error) from error

    def _trouble(self, error: Exception) -> CannotContinue:
        is_locked = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
        hint = "Is a process frozen in it?" if is_locked else "Is its disk full or read-only?"
        return CannotContinue(f"Cannot use {self.path}: {error}. {hint}")


@cache
def _packed(columns: str, rest: str) -> str:
    expressions = columns.split(";")
    named = ", ".join(f"{expression} AS c{n}" for n, expression in enumerate(expressions))
    names = ", ".join(f"c{n}" for n in range(len(expressions)))
    return f"SELECT json_group_array(json_array({names})) FROM (SELECT {named} {rest})"
