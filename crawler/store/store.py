"""A job's tables, and the steps on them that both a worker and the commands need."""

import json
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import orjson

from crawler.store import schema
from crawler.store.changes import Reject, Totals
from crawler.store.database import Database

MANY_LANDINGS = 10  # so many start URLs on one page did not get what they asked for
UNKNOWN_OUTCOME = "outcome unknown (it may have been sent; `idempotent` allows sending it again)"
_BATCH_BYTES = 2_000_000
_REPEATABLE = """(recipe IS NULL OR recipe LIKE '%"idempotent":true%'
    OR (recipe NOT LIKE '%"method":"POST"%' AND recipe NOT LIKE '%"method":"PATCH"%'))"""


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
        self._announce("worker = ?", worker)
        run("UPDATE requests SET state = 'queued', worker = NULL WHERE worker = ?", worker)
        run("DELETE FROM shares WHERE worker = ?", worker)
        run("DELETE FROM workers WHERE id = ?", worker)
        if not self.workers():
            run("UPDATE notes SET value = NULL WHERE kind = 'login'")

    def dismiss_all(self) -> None:
        with self.database.transaction():
            for worker in self.workers():
                self.dismiss(worker)

    def conclude(self) -> None:
        """Give a final state to what an early close left open, and to pages that never came."""
        run = self.database.execute
        with self.database.transaction():
            changed = 0
            if closing := self.fact("closing"):
                for worker in self.workers():  # so that nothing is added behind the outputs
                    self.dismiss(worker)
                changed += run(
                    "UPDATE requests SET state = 'started' WHERE key = 'start' AND state = 'queued'"
                )
                changed += run(
                    "UPDATE requests SET state = 'skipped', cause = ? WHERE state = 'queued'",
                    f"closed early: {closing[0]}",
                )
            changed += run(
                "UPDATE requests SET state = 'lost', detail = landed, "
                "cause = 'many start URLs redirect to one page' "
                "WHERE state IN ('done', 'skipped') AND id IN (SELECT id FROM "
                "(SELECT id, COUNT(*) OVER (PARTITION BY landed) AS n FROM requests "
                "WHERE landed IS NOT NULL AND depth = 0) AS landings WHERE n >= ?)",
                MANY_LANDINGS,
            )
            for page, _ in self.notes("block"):  # the first few got there before it was known
                changed += run(
                    "UPDATE requests SET state = 'lost', detail = landed, "
                    "cause = 'redirected to a block page' WHERE state IN ('done', 'skipped') "
                    "AND SUBSTR(landed || CAST(? AS TEXT), 1, ?) = ?",
                    *("?", len(page) + 1, page + "?"),
                )
            if changed:
                self._recount()

    def add_faults(self, faults: Iterable[str]) -> None:
        with self.database.transaction():
            self.set_facts({"faults": sorted({*self.fact("faults", []), *faults})})

    def finish(self) -> None:
        with self.database.transaction():
            if not self.totals().open:  # a retry on another machine may have opened it again
                self.set_facts({"finished": time.time()})

    def requeue_lost(self, posts_too: bool = True) -> int:
        """Queue lost requests again, from their first URLs."""
        run = self.database.execute
        lost = "cause IS NOT NULL AND state = 'lost' AND domain IS NOT NULL"
        if not posts_too:
            lost += f" AND {_REPEATABLE}"
        with self.database.transaction():
            run(f"DELETE FROM rejects WHERE request IN (SELECT id FROM requests WHERE {lost})")
            self._announce(lost)
            requeued = run(
                "UPDATE requests SET state = 'queued', trail = ?, "
                f"landed = NULL, cause = NULL, detail = NULL WHERE {lost}",
                '{"rerun": true}',
            )
            if requeued:
                run("DELETE FROM facts WHERE name IN ('finished', 'closing', 'faults')")
                self._recount()
        return requeued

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

    def _announce(self, condition: str, *parameters: Any) -> None:
        """Tell the workers of requests that are about to be queued again."""
        work = self.database.select(
            "domain; MAX(priority)", f"FROM requests WHERE {condition} GROUP BY domain", *parameters
        )
        self.set_notes({("work", domain): str(best) for domain, best in work})

    def _recount(self) -> None:
        self.database.execute(
            "DELETE FROM counts WHERE kind IN ('open', 'done', 'skipped', 'lost')"
        )
        self.database.execute(
            "INSERT INTO counts SELECT "
            "CASE WHEN state IN ('done', 'skipped', 'lost') THEN state ELSE 'open' END, "
            "COALESCE(cause, ''), COUNT(*) FROM requests "
            "WHERE state NOT IN ('alias', 'started') GROUP BY 1, 2"
        )


def pack(rows: Iterable[Sequence[Any]]) -> str:
    """The parameter for `Database.unpack`."""
    return orjson.dumps(rows, default=tuple).decode()
