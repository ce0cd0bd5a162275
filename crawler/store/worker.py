"""One worker's transactions: it commits what it has done, and leases what is next."""

import contextlib
import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from crawler.errors import CannotContinue
from crawler.store import schema, states
from crawler.store.batch import CommitResult, Lease, NewRequest, WriteBatch
from crawler.store.database import LeaseLost, Row, how_many_fit, pack
from crawler.store.item_log import ItemLogWriter
from crawler.store.redirect_targets import is_duplicate
from crawler.store.shared_state import Shared
from crawler.store.sharing import merge_shared, negotiate
from crawler.store.states import IS_QUEUED
from crawler.store.store import Store

LEASE = 20.0  # seconds of silence after which a worker is taken for dead
LEASE_BYTES = 8_000_000  # of the requests that one commit leases, divided among their domains


class Worker:
    def __init__(self, store: Store, token: int, shared: bool, limit: int | None = None) -> None:
        self.store, self.token, self.lease = store, token, LEASE
        self.shared = shared  # whether the job may have other workers
        self.stats: Counter[str] = Counter()  # the spider's, as far as they have been sent
        self._database = store.database
        self._log = ItemLogWriter(store, limit)
        self._tick = 0

    def join(self) -> dict[str, int]:
        """Register with the job. Returns the domains that have work, and their best priorities."""
        self._tick = self.store.tick()  # what is queued from here on is announced
        rows = self._database.select(
            "domain; MAX(priority)", f"FROM requests WHERE {IS_QUEUED} GROUP BY domain"
        )
        with self._database.transaction():  # last, as a long queue may take a lease's time to read
            schema.upgrade(self._database)
            self._database.execute("INSERT INTO workers VALUES (?, {now}, NULL)", self.token)
        return {domain: best for domain, best in rows}  # noqa: C416

    def leave(self) -> None:
        with self._database.transaction():
            self.store.dismiss(self.token)

    def keep_lease(self) -> None:
        """Renew the lease between two commits. Any trouble is left for the next one to find."""
        with contextlib.suppress(CannotContinue), self._database.transaction():
            self._database.execute("UPDATE workers SET seen = {now} WHERE id = ?", self.token)

    def commit(self, batch: WriteBatch) -> CommitResult:
        with self._database.transaction():
            statuses = self._check_in(batch.status)
            self._add(batch.added, batch.counts)
            self._update(batch)
            closing = self._log.publish(batch.pages, batch.counts)
            self.store.count(batch.counts)
            shared: list[Row] = []
            if self.shared:
                shared, self._tick = merge_shared(self.store, self.token, batch, self._tick)
            self.store.share(batch.shared, self.token)
            return CommitResult(
                totals=self.store.totals(),
                closing=closing,
                leased={} if closing else self._lease(batch.wants),
                duplicates={t.id: is_duplicate(self.store, t) for t in batch.redirect_targets},
                shares=negotiate(self.store, self.token, batch.share_requests),
                shared=shared,
                statuses=statuses,
            )

    def claim_login(self, stale: int) -> dict[str, Any] | None:
        """The job's login, if it is newer than `stale` or in another's hands. None: log in."""
        with self._database.transaction():
            login: dict[str, Any] = json.loads(self.store.shared(Shared.LOGIN) or '{"number": 0}')
            if login["number"] > stale or login.get("by") in self.store.live_workers(self.lease):
                return login
            self.store.share({(Shared.LOGIN, ""): json.dumps(login | {"by": self.token})})
            return None

    def _check_in(self, status: str | None) -> list[str]:
        """Renew the lease, and dismiss workers that are silent. Returns the others' statuses."""
        if not self._database.execute(
            "UPDATE workers SET seen = {now}, status = COALESCE(?, status) WHERE id = ?",
            status,
            self.token,
        ):
            raise LeaseLost("this worker was silent for so long that its requests went to others")
        if not self.shared:
            return []
        others = self._database.select(
            "id; {now} - seen; status", "FROM workers WHERE id <> ?", self.token
        )
        for worker, silence, _ in others:
            if silence > self.lease:
                self.store.dismiss(worker)
        return [status for _, silence, status in others if status and silence <= self.lease]

    def _add(self, requests: Sequence[NewRequest], counts: Counter[tuple[str, str]]) -> None:
        groups: dict[tuple[str, str], list[NewRequest]] = defaultdict(list)
        for row in requests:
            groups[(row.state, row.cause) if row.cause else ("open", "")].append(row)
        for group, rows in groups.items():
            added = self.store.insert(
                "requests",
                "key TEXT, url TEXT, domain TEXT, priority BIGINT, depth INTEGER, parent BIGINT, "
                "recipe TEXT, state TEXT, cause TEXT, detail TEXT",
                rows,
                "ON CONFLICT (key) DO NOTHING",
            )
            counts[group] += added
            counts["tally", "duplicates"] += len(rows) - added

    def _update(self, batch: WriteBatch) -> None:
        for request in batch.void_spills:
            self._database.execute("DELETE FROM spills WHERE request = ?", request)
            self._database.execute("DELETE FROM rejects WHERE request = ?", request)
        self.store.insert("spills", "request BIGINT, domain TEXT, data TEXT", batch.spills)
        if batch.updated:
            states.update(self._database, batch.updated.values())
        if finished := batch.pages.finished:
            states.finish(self._database, finished)
            batch.counts.update((row.state, row.cause or "") for row in finished)
            batch.counts["open", ""] -= len(finished)

    def _lease(self, wants: Mapping[str, int]) -> dict[str, Lease]:
        if not wants:
            return {}
        domain_states = self._database.select(
            "new.name; (SELECT value FROM notes WHERE kind = ? AND name = new.name)",
            f"FROM {self._database.unpack('name TEXT')} AS new",
            Shared.DOMAIN,
            pack([(domain,) for domain in wants]),
        )
        most_bytes = LEASE_BYTES // len(wants)
        leased = {
            domain: Lease(state, *self._next_requests(domain, wants[domain], most_bytes))
            for domain, state in domain_states
        }
        ids = [row[0] for lease in leased.values() for row in lease.rows]
        states.lease(self._database, ids, self.token)
        return leased

    def _next_requests(self, domain: str, count: int, most_bytes: int) -> tuple[list[Row], bool]:
        """Up to `count` rows within the bytes, but at least one; and whether more may follow."""
        if not count:
            return [], True
        # Large requests are left out at first, so that the usual lease is one round trip.
        largest = most_bytes // count
        rows = self._queued(domain, count, largest)
        sizes = [row[-1] for row in rows]
        fitting = how_many_fit(sizes, most_bytes)
        if max(sizes, default=0) > largest:
            rows = self._queued(domain, fitting, max(sizes))
        return [row[:-1] for row in rows[:fitting]], len(sizes) == count or len(sizes) > fitting

    def _queued(self, domain: str, count: int, largest: int) -> list[Row]:
        """A domain's next rows, each with its size. Above `largest`, the request is left out."""
        size = "LENGTH(url) + COALESCE(LENGTH(recipe), 0)"
        return self._database.select(
            f"id; url; CASE WHEN {size} <= ? THEN recipe END; priority; depth; "
            "(SELECT COALESCE(landed, url) FROM requests WHERE id = r.parent AND r.depth > 0); "
            f"trail; {size}",
            f"FROM requests AS r WHERE {IS_QUEUED} AND domain = ? "
            "ORDER BY priority DESC, id LIMIT ?",
            largest,
            domain,
            count,
        )
