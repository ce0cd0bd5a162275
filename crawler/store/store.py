"""A job's tables, and the steps on them that both a worker and the commands need."""

import json
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from crawler.store import metadata, schema, states
from crawler.store.batch import START_ID, ItemRow, Reject, Totals
from crawler.store.database import Database, Row, how_many_fit, is_among, pack, pack_values
from crawler.store.shared_state import Shared
from crawler.store.states import UNKNOWN_OUTCOME, RequestState

READ_ROWS, READ_BYTES = 5000, 2_000_000  # the most that is read at a time


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._lookahead = 16  # rows whose sizes are looked at for the next read
        schema.check(database)

    # Metadata

    def get[T](self, key: metadata.Key[T]) -> T:
        rows = self.database.select("value", "FROM facts WHERE name = ?", key.name)
        return key.read(json.loads(rows[0][0]) if rows else None)

    def put[T](self, key: metadata.Key[T], value: T) -> None:
        on_conflict = "ON CONFLICT (name) DO UPDATE SET value = excluded.value"
        self.insert("facts", "name TEXT, value TEXT", [(key.name, json.dumps(value))], on_conflict)

    def delete(self, *keys: metadata.Key[Any]) -> None:
        for key in keys:
            self.database.execute("DELETE FROM facts WHERE name = ?", key.name)

    def add_faults(self, faults: Iterable[str]) -> None:
        with self.database.transaction():
            self.put(metadata.FAULTS, sorted({*self.get(metadata.FAULTS), *faults}))

    def set_unflushed(self, token: int, pipelines: list[str]) -> None:
        """Record which of a process's pipelines may hold rows that a crash would lose."""
        with self.database.transaction():
            unflushed = self.get(metadata.UNFLUSHED) | {str(token): pipelines}
            self.put(metadata.UNFLUSHED, {key: names for key, names in unflushed.items() if names})

    def unflushed(self) -> str:
        """The names of the pipelines that a process has not closed, and that have no flush()."""
        return ", ".join(
            sorted({n for names in self.get(metadata.UNFLUSHED).values() for n in names})
        )

    def finish(self) -> None:
        with self.database.transaction():
            if not self.totals().open:  # a retry on another machine may have opened it again
                self.put(metadata.FINISHED, time.time())

    # Shared state

    def shared(self, kind: Shared, name: str = "") -> str | None:
        rows = self.database.select("value", "FROM notes WHERE kind = ? AND name = ?", kind, name)
        return rows[0][0] if rows else None

    def all_shared(self, kind: Shared) -> list[Sequence[str]]:
        """Each name and value of one kind, the oldest first."""
        return self.database.select(
            "name; value", "FROM notes WHERE kind = ? AND value IS NOT NULL ORDER BY tick", kind
        )

    def share(self, values: Mapping[tuple[Shared, str], str | None], worker: int = 0) -> None:
        if values:
            tick = self.tick() + 1
            self.insert(
                "notes",
                "kind TEXT, name TEXT, value TEXT, tick BIGINT, worker BIGINT",
                [(*key, value, tick, worker) for key, value in values.items()],
                "ON CONFLICT (kind, name) DO UPDATE "
                "SET value = excluded.value, tick = excluded.tick, worker = excluded.worker",
            )

    def tick(self) -> int:
        """The number of the latest change to the shared state."""
        return int(self.database.select("COALESCE(MAX(tick), 0)", "FROM notes")[0][0])

    def announce(self, condition: str, *parameters: Any) -> None:
        """Tell the workers of requests that are about to be queued again."""
        work = self.best_priorities(condition, *parameters)
        self.share({(Shared.WORK, domain): str(best) for domain, best in work.items()})

    # Requests

    def best_priorities(self, condition: str, *parameters: Any) -> dict[str, int]:
        """Each domain's highest priority among some requests."""
        rows = self.database.select(
            "domain; MAX(priority)", f"FROM requests WHERE {condition} GROUP BY domain", *parameters
        )
        return {domain: best for domain, best in rows}  # noqa: C416

    def start_again(self) -> None:
        """Queue the spider's start() again, if it has ended."""
        with self.database.transaction():
            has_ended = f"FROM requests WHERE id = ? AND {states.is_in(RequestState.STARTED)}"
            if self.database.select("1", has_ended, START_ID):
                self.announce("id = ?", START_ID)
                states.queue_again(self.database, [(START_ID, None)])
                self.count({("open", ""): 1})

    # Counts

    def count(self, counts: Mapping[tuple[str, str], int]) -> None:
        self.insert(
            "counts",
            "kind TEXT, name TEXT, n BIGINT",
            [(*key, n) for key, n in counts.items() if n],
            "ON CONFLICT (kind, name) DO UPDATE SET n = counts.n + excluded.n",
        )

    def recount(self) -> None:
        """Count the requests of each state and cause anew."""
        run, is_in = self.database.execute, states.is_in
        run("DELETE FROM counts WHERE kind IN ('open', 'done', 'skipped', 'lost')")
        run(
            f"INSERT INTO counts SELECT CASE WHEN {is_in(*states.FINAL)} THEN state "
            "ELSE 'open' END, COALESCE(cause, ''), COUNT(*) FROM requests "
            f"WHERE NOT {is_in(*states.ALIASES, RequestState.STARTED)} GROUP BY 1, 2"
        )

    def totals(self) -> Totals:
        rows = self.database.select(
            "kind; CAST(SUM(n) AS BIGINT)",
            f"FROM counts WHERE kind IN {Totals._fields} GROUP BY kind",
        )
        return Totals(**{kind: n for kind, n in rows})  # noqa: C416

    # Items

    def items_after(self, position: int) -> list[str]:
        """The log's next items, as many as one read takes."""
        return [data for _, data in self._read(position, "items", "data", "", "TRUE")]

    def earlier_items(self, request: int) -> Iterator[tuple[int, str]]:
        """The items that a page has given, each with its position."""
        batches = self.batches("items", "data", "position", "request = ?", request)
        for n, (_, data, position) in enumerate(row for rows in batches for row in rows):
            yield n if position is None else position, data

    def spill(self, items: Sequence[ItemRow]) -> None:
        self.insert("spills", "request BIGINT, domain TEXT, data TEXT, position BIGINT", items)

    def reject(self, rejects: Sequence[Reject]) -> None:
        columns = "request BIGINT, state TEXT, cause TEXT, detail TEXT, item TEXT"
        self.insert("rejects", columns, rejects)

    # Workers

    def workers(self) -> list[int]:
        return [worker for (worker,) in self.database.select("id", "FROM workers")]

    def live_workers(self, within: float) -> list[int]:
        rows = self.database.select("id", "FROM workers WHERE seen > {now} - ?", within)
        return [worker for (worker,) in rows]

    def dismiss(self, worker: int) -> None:
        """Void a worker's lease token and queue its requests again. Needs a transaction."""
        run = self.database.execute
        held = "SELECT id FROM requests WHERE worker = ?"
        run(f"DELETE FROM spills WHERE request IN ({held})", worker)
        run(f"DELETE FROM rejects WHERE request IN ({held} AND key <> 'start')", worker)
        self.announce(f"worker = ? AND {states.is_in(RequestState.LEASED)}", worker)
        lost = states.release(self.database, worker)
        self.count({(RequestState.LOST, UNKNOWN_OUTCOME): lost, ("open", ""): -lost})
        run("DELETE FROM shares WHERE worker = ?", worker)
        run("DELETE FROM workers WHERE id = ?", worker)
        if not self.workers():
            run("UPDATE notes SET value = NULL WHERE kind = ?", Shared.LOGIN)
            run("UPDATE notes SET value = '' WHERE kind = ?", Shared.PASSWORD)

    def dismiss_all(self) -> None:
        with self.database.transaction():
            for worker in self.workers():
                self.dismiss(worker)

    # Any table

    def insert(
        self, table: str, columns: str, rows: Sequence[Sequence[Any]], tail: str = ""
    ) -> int:
        """Insert the rows in one statement, and return how many went in."""
        if not rows:
            return 0
        names = [column.split() for column in columns.split(",")]
        return self.database.execute(
            f"INSERT INTO {table} ({', '.join(name for name, _ in names)}) "
            f"SELECT * FROM {self.database.unpack(columns)} AS new WHERE TRUE {tail}",
            pack(rows),
        )

    def delete_of(self, requests: Iterable[int], *tables: str) -> None:
        """Delete these requests' rows in each of the tables."""
        which, ids = is_among(self.database, "request"), pack_values(requests)
        for table in tables:
            self.database.execute(f"DELETE FROM {table} WHERE {which}", ids)

    def batches(
        self, table: str, payload: str, others: str, condition: str, *parameters: Any
    ) -> Iterator[list[Row]]:
        """Rows of `id`, the large column `payload` and any `others`, in bounded batches."""
        last = 0
        while rows := self._read(last, table, payload, others, condition, *parameters):
            yield rows
            last = rows[-1][0]

    def _read(
        self, after: int, table: str, payload: str, others: str, condition: str, *parameters: Any
    ) -> list[Row]:
        """The next batch: at least one row, and no more than fit in READ_BYTES."""
        select, text = self.database.select, f"CAST({payload} AS TEXT)"
        rest = f"FROM {table} WHERE {condition} AND id > ? ORDER BY id LIMIT ?"
        sizes = select(f"COALESCE(LENGTH({text}), 0)", rest, *parameters, after, self._lookahead)
        if not sizes:
            return []
        count = how_many_fit([size for (size,) in sizes], READ_BYTES)
        if count < len(sizes) or count == self._lookahead:
            self._lookahead = min(4 * count, READ_ROWS)
        columns = f"id; {text}; {others}" if others else f"id; {text}"
        return select(columns, rest, *parameters, after, count)
