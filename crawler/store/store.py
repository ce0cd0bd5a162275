"""A job's tables, and the steps on them that both a worker and the commands need."""

import json
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import orjson

from crawler.store import schema
from crawler.store.changes import Reject, Totals
from crawler.store.database import Database

UNKNOWN_OUTCOME = "outcome unknown (it may have been sent; `idempotent` allows sending it again)"
_BATCH_BYTES = 2_000_000


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._items_in_batch = 16
        schema.check(database)

    def fact(self, name: str, default: Any = None) -> Any:
        rows = self.database.select("value", "FROM facts WHERE name = ?", name)
        return json.loads(rows[0][0]) if rows else default

    def set_facts(self, facts: Mapping[str, Any]) -> None:
        rows = [(name, json.dumps(value)) for name, value in facts.items()]
        on_conflict = "ON CONFLICT (name) DO UPDATE SET value = excluded.value"
        self.insert("facts", "name TEXT, value TEXT", rows, on_conflict)

    def note(self, kind: str, name: str) -> str | None:
        rows = self.database.select("value", "FROM notes WHERE kind = ? AND name = ?", kind, name)
        return rows[0][0] if rows else None

    def notes(self, kind: str) -> list[Sequence[str]]:
        return self.database.select(
            "name; value", "FROM notes WHERE kind = ? AND value IS NOT NULL ORDER BY tick", kind
        )

    def set_notes(self, notes: Mapping[tuple[str, str], str | None], worker: int = 0) -> None:
        if notes:
            tick = self.tick() + 1
            self.insert(
                "notes",
                "kind TEXT, name TEXT, value TEXT, tick BIGINT, worker BIGINT",
                [(*key, value, tick, worker) for key, value in notes.items()],
                "ON CONFLICT (kind, name) DO UPDATE "
                "SET value = excluded.value, tick = excluded.tick, worker = excluded.worker",
            )

    def tick(self) -> int:
        return int(self.database.select("COALESCE(MAX(tick), 0)", "FROM notes")[0][0])

    def count(self, counts: Mapping[tuple[str, str], int]) -> None:
        self.insert(
            "counts",
            "kind TEXT, name TEXT, n BIGINT",
            [(*key, n) for key, n in counts.items() if n],
            "ON CONFLICT (kind, name) DO UPDATE SET n = counts.n + excluded.n",
        )

    def totals(self) -> Totals:
        rows = self.database.select(
            "kind; CAST(SUM(n) AS BIGINT)",
            "FROM counts WHERE kind IN ('open', 'done', 'skipped', 'lost', 'items') GROUP BY kind",
        )
        return Totals(**{kind: n for kind, n in rows})  # noqa: C416

    def items_after(self, position: int) -> list[str]:
        rows = self.database.select(
            "CAST(data AS TEXT)",
            "FROM items WHERE id > ? ORDER BY id LIMIT ?",
            position,
            self._items_in_batch,
        )
        items = [data for (data,) in rows]
        if items:
            self._items_in_batch = max(1, min(5000, _BATCH_BYTES // max(map(len, items))))
        return items

    def item_hashes(self, request: int) -> list[int]:
        """What a page gave the last time that it ran."""
        hashes: list[int] = []
        last = 0
        while rows := self.database.select(
            "id; CAST(data AS TEXT)",
            "FROM items WHERE request = ? AND id > ? ORDER BY id LIMIT 1000",
            request,
            last,
        ):
            hashes += (hash(data) for _, data in rows)
            last = rows[-1][0]
        return hashes

    def reject(self, rejects: Sequence[Reject]) -> None:
        columns = "request BIGINT, state TEXT, cause TEXT, detail TEXT, item TEXT"
        self.insert("rejects", columns, rejects)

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
        unknown = run(
            "UPDATE requests SET state = 'lost', cause = ?, worker = NULL "
            "WHERE worker = ? AND state = 'sending'",
            UNKNOWN_OUTCOME,
            worker,
        )
        self.count({("lost", UNKNOWN_OUTCOME): unknown, ("open", ""): -unknown})
        self.announce("worker = ?", worker)
        run("UPDATE requests SET state = 'queued', worker = NULL WHERE worker = ?", worker)
        run("DELETE FROM shares WHERE worker = ?", worker)
        run("DELETE FROM workers WHERE id = ?", worker)
        if not self.workers():
            run("UPDATE notes SET value = NULL WHERE kind = 'login'")

    def dismiss_all(self) -> None:
        with self.database.transaction():
            for worker in self.workers():
                self.dismiss(worker)

    def add_faults(self, faults: Iterable[str]) -> None:
        with self.database.transaction():
            self.set_facts({"faults": sorted({*self.fact("faults", []), *faults})})

    def finish(self) -> None:
        with self.database.transaction():
            if not self.totals().open:  # a retry on another machine may have opened it again
                self.set_facts({"finished": time.time()})

    def insert(
        self, table: str, columns: str, rows: Sequence[Sequence[Any]], tail: str = ""
    ) -> int:
        if not rows:
            return 0
        names = [column.split() for column in columns.split(",")]
        return self.database.execute(
            f"INSERT INTO {table} ({', '.join(name for name, _ in names)}) "
            f"SELECT * FROM {self.database.unpack(columns)} AS new WHERE TRUE {tail}",
            pack(rows),
        )

    def announce(self, condition: str, *parameters: Any) -> None:
        """Tell the workers of requests that are about to be queued again."""
        work = self.database.select(
            "domain; MAX(priority)", f"FROM requests WHERE {condition} GROUP BY domain", *parameters
        )
        self.set_notes({("work", domain): str(best) for domain, best in work})


def pack(rows: Iterable[Sequence[Any]]) -> str:
    """The parameter for `Database.unpack`."""
    return orjson.dumps(rows, default=tuple).decode()
