"""A job in one schema of a PostgreSQL database, shared by workers on many machines.

A statement outside a transaction only reads, or can be repeated, so it rides out a lost connection.
A transaction raises `LeaseLost` instead, since nobody knows whether its commit took.
"""

import contextlib
import logging
import time
import zlib
from collections.abc import Iterator
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from crawler.errors import CannotContinue, UsageError
from crawler.store.database import LeaseLost, Row, storable

logger = logging.getLogger("crawler")

OLDEST = 12  # which has plan_cache_mode and vacuum_truncate
PATIENCE = 120.0  # seconds to wait for a database that has gone away
STALL = 5.0  # seconds for which a worker that is frozen in a transaction keeps the others out

_NOW = "CAST(EXTRACT(EPOCH FROM clock_timestamp()) AS DOUBLE PRECISION)"
_TURN, _PRESENCE = 0x63720001, 0x63720002  # the first keys of a job's two advisory locks
_CLIENT: dict[str, Any] = {
    "client_encoding": "utf8",
    "fallback_application_name": "crawler",
    "connect_timeout": 10,
    "keepalives_idle": 5,
    "keepalives_interval": 5,
    "tcp_user_timeout": 30_000,
}
_SESSION = {
    # Notice a machine that has vanished, and free its locks.
    "tcp_keepalives_idle": 5,
    "tcp_keepalives_interval": 5,
    "tcp_keepalives_count": 3,
    # Every query has an index. The planner would guess otherwise while a new job's statistics
    # lag behind its size, and would keep a plan that it made when the tables were empty.
    "enable_seqscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "enable_bitmapscan": "off",
    "enable_material": "off",
    "plan_cache_mode": "force_custom_plan",
    "jit": "off",
}


class Postgres:
    types = {
        "id": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
        "key": 'TEXT COLLATE "C"',
        "json": "JSON",
        # Until a vacuum, each lease steps over the index entries of all the leases before it.
        "churning": "WITH (autovacuum_vacuum_scale_factor = 0.02, vacuum_truncate = off)",
    }

    def __init__(self, url: str, schema: str) -> None:
        """`schema` must be a plain identifier."""
        _check(url)
        self._url, self.schema = url, schema
        self._key = zlib.crc32(schema.encode()) >> 1
        self._patience = PATIENCE
        self._in_transaction = self._attends = False
        try:
            self._connection = self._connect()
        except psycopg.Error as error:
            raise UsageError(f"Cannot reach the store: {error}") from None

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        self._reconnect()
        self._in_transaction = True
        try:
            self._take_turn()
            yield
            self.execute("COMMIT")
        except BaseException:
            with contextlib.suppress(psycopg.Error):
                self._connection.rollback()
            raise
        finally:
            self._in_transaction = False

    def execute(self, sql: str, *parameters: Any) -> int:
        return self._cursor(sql, parameters).rowcount

    def select(self, columns: str, rest: str, *parameters: Any) -> list[Row]:
        return self._cursor(f"SELECT {columns.replace(';', ',')} {rest}", parameters).fetchall()

    def unpack(self, columns: str) -> str:
        pairs = enumerate(column.split() for column in columns.split(","))
        fields = (f"CAST(value ->> {n} AS {kind}) AS {name}" for n, (name, kind) in pairs)
        return f"(SELECT {', '.join(fields)} FROM jsonb_array_elements(CAST(? AS JSONB)))"

    def has_tables(self) -> bool:
        return bool(self.select("1", "FROM pg_tables WHERE schemaname = ? LIMIT 1", self.schema))

    def attend(self) -> None:
        """Let others see that this process uses the job, until it closes or dies."""
        self.execute(f"SELECT pg_advisory_lock_shared({_PRESENCE}, {self._key})")
        self._attends = True

    def is_alone(self) -> bool:
        """Whether no other process attends. If so, none can until the transaction ends."""
        return bool(self.select(f"pg_try_advisory_xact_lock({_PRESENCE}, {self._key})", "")[0][0])

    def stop_waiting(self) -> None:
        self._patience = 0

    def close(self) -> None:
        self._connection.close()

    def _take_turn(self) -> None:
        while True:
            try:
                self.execute(
                    "BEGIN ISOLATION LEVEL READ COMMITTED; "
                    f"SET LOCAL lock_timeout = '{STALL}s'; "
                    f"SELECT pg_advisory_xact_lock({_TURN}, {self._key}); "
                    "SET LOCAL lock_timeout = 0"
                )
                return
            except CannotContinue as problem:
                if not isinstance(problem.__cause__, psycopg.errors.LockNotAvailable):
                    raise
            self.execute("ROLLBACK")
            self._evict_frozen()

    def _evict_frozen(self) -> None:
        """The server's own timeout misses a client that froze half-way through a long message."""
        self.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid) "
            f"WHERE locktype = 'advisory' AND classid = {_TURN} AND objid = {self._key} "
            "AND granted AND datname = current_database() AND usename = session_user "
            f"AND wait_event_type = 'Client' AND state_change < now() - INTERVAL '{STALL}s'"
        )

    def _cursor(self, sql: str, parameters: tuple[Any, ...]) -> psycopg.Cursor[Any]:
        sql = sql.replace("{now}", _NOW).replace("%", "%%").replace("?", "%s")
        while True:
            if not self._in_transaction:
                self._reconnect()
            try:
                return self._connection.execute(sql, [*map(storable, parameters)])
            except psycopg.Error as error:
                if not self._connection.closed and error.diag.severity_nonlocalized != "FATAL":
                    reason = error.diag.message_primary or error  # the rest may quote a cookie
                    raise CannotContinue(f"The store refused: {reason}.") from error
                self._connection.close()
                if self._in_transaction:
                    raise LeaseLost("the connection to the store was lost") from error

    def _connect(self) -> psycopg.Connection[Any]:
        connection = psycopg.connect(self._url, autocommit=True, prepare_threshold=None, **_CLIENT)
        _check_server(connection)
        settings = _SESSION | {
            "search_path": self.schema,
            "idle_in_transaction_session_timeout": f"{STALL}s",
        }
        connection.execute("; ".join(f"SET {name} = '{to}'" for name, to in settings.items()))
        if self._attends:
            connection.execute(f"SELECT pg_advisory_lock_shared({_PRESENCE}, {self._key})")
        return connection

    def _reconnect(self) -> None:
        began, warned = time.monotonic(), False
        while self._connection.closed:
            try:
                self._connection = self._connect()
            except psycopg.OperationalError as error:
                if time.monotonic() - began >= self._patience:
                    self.stop_waiting()  # or each step of closing would wait as long again
                    raise CannotContinue(f"Cannot reach the store: {error}") from error
                if not warned:
                    warned = True
                    logger.warning("The store is away. Waiting for up to %g s.", self._patience)
                time.sleep(0.25)


def _check_server(connection: psycopg.Connection[Any]) -> None:
    version, encoding = map(connection.info.parameter_status, ("server_version", "server_encoding"))
    if connection.info.server_version < OLDEST * 10_000:
        problem = f"The store is PostgreSQL {version}, and jobs need {OLDEST} or later."
    elif encoding != "UTF8":
        problem = (
            f"The store's database is in {encoding}, and jobs need UTF-8. "
            "Make one with: createdb -E UTF8 -T template0 NAME"
        )
    else:
        return
    connection.close()
    raise UsageError(problem)


def _check(url: str) -> None:
    """psycopg's messages quote a URL that is wrong, or the part of a password taken for a host."""
    with contextlib.suppress(psycopg.Error, ValueError):
        parts = conninfo_to_dict(url)
        if not any("@" in str(parts.get(name)) for name in ("host", "port", "dbname")):
            return
    raise UsageError(
        "--store takes postgresql://user:password@host/database. "
        "In the password, write @ as %40, / as %2F and % as %25."
    )
