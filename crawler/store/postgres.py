"""A job in one schema of a PostgreSQL database, shared by workers on many machines."""

import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg

from crawler.errors import CannotContinue, UsageError
from crawler.store.database import LeaseLost, Row

_NOW = "CAST(EXTRACT(EPOCH FROM clock_timestamp()) AS DOUBLE PRECISION)"
_PATIENCE = 120  # seconds to wait for a database that has gone away
_SESSION = (
    # A worker that freezes inside a transaction must not keep the others out.
    "SET idle_in_transaction_session_timeout = '5s'",
    # Every query has an index. The planner would guess otherwise while a new job's statistics
    # lag behind its size.
    "SET enable_seqscan = off",
    "SET enable_hashjoin = off",
    "SET enable_mergejoin = off",
    "SET enable_bitmapscan = off",
    "SET jit = off",
)


class Postgres:
    types = {
        "id": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
        "key": 'TEXT COLLATE "C"',
        "json": "JSON",
    }

    def __init__(self, url: str, schema: str) -> None:
        """`schema` must be a plain identifier."""
        self._url, self.schema = url, schema
        self._lock = zlib.crc32(schema.encode())
        try:
            self._connection = self._connect()
        except psycopg.ProgrammingError:  # its message quotes the URL, password and all
            raise UsageError("--store takes postgresql://user:password@host/database.") from None
        except psycopg.Error as error:
            raise UsageError(f"Cannot reach the store: {error}") from None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self._connection.closed:
            self._reconnect()
        with self._errors(), self._connection.transaction():
            self.execute("SELECT pg_advisory_xact_lock(?)", self._lock)
            yield

    def execute(self, sql: str, *parameters: Any) -> int:
        return self._cursor(sql, parameters).rowcount

    def select(self, columns: str, rest: str, *parameters: Any) -> list[Row]:
        return list(self._cursor(f"SELECT {columns.replace(';', ',')} {rest}", parameters))

    def unpack(self, columns: str) -> str:
        pairs = enumerate(column.split() for column in columns.split(","))
        fields = (f"CAST(value ->> {n} AS {kind}) AS {name}" for n, (name, kind) in pairs)
        return f"(SELECT {', '.join(fields)} FROM jsonb_array_elements(CAST(? AS JSONB)))"

    def has_tables(self) -> bool:
        return bool(self.select("1", "FROM pg_tables WHERE schemaname = ? LIMIT 1", self.schema))

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """Keep other workers out of a long step, without keeping them out of the store."""
        self.execute("SELECT pg_advisory_lock(?)", -self._lock)
        try:
            yield
        finally:
            self.execute("SELECT pg_advisory_unlock(?)", -self._lock)

    def close(self) -> None:
        self._connection.close()

    def _cursor(self, sql: str, parameters: tuple[Any, ...]) -> psycopg.Cursor[Any]:
        if self._connection.closed:
            self._reconnect()
        with self._errors():
            return self._connection.execute(
                sql.replace("{now}", _NOW).replace("?", "%s"), parameters
            )

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            if self._connection.closed:  # whether the last commit took is unknown
                raise LeaseLost("the connection to the store was lost") from error
            raise CannotContinue(f"The store refused: {error}") from error

    def _connect(self) -> psycopg.Connection[Any]:
        connection = psycopg.connect(
            self._url, autocommit=True, connect_timeout=10, tcp_user_timeout=30_000
        )
        connection.execute("; ".join([f'SET search_path = "{self.schema}"', *_SESSION]))
        return connection

    def _reconnect(self) -> None:
        deadline = time.monotonic() + _PATIENCE
        while self._connection.closed:
            try:
                self._connection = self._connect()
            except psycopg.OperationalError as error:
                if time.monotonic() > deadline:
                    raise CannotContinue(f"The store has been away for {_PATIENCE} s.") from error
                time.sleep(0.5)
