"""One worker's dealings with the store: it commits what it has done and leases what is next."""

import contextlib
import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from crawler.errors import CannotContinue
from crawler.store.changes import Changes, Found, News
from crawler.store.database import LeaseLost, Row
from crawler.store.item_log import ItemLogWriter
from crawler.store.landings import is_duplicate
from crawler.store.sharing import negotiate, trade_notes
from crawler.store.store import Store, pack

LEASE = 20.0  # seconds of silence after which a worker is taken for dead


class Worker:
    def __init__(self, store: Store, token: int, shared: bool, limit: int | None = None) -> None:
        self.store, self.token, self.lease = store, token, LEASE
        self.stats: Counter[str] = Counter()  # the spider's, as far as they have been sent
        self._database = store.database
        self._shared, self._log = shared, ItemLogWriter(store, limit)
        self._tick = 0

    def join(self) -> dict[str, int]:
        """Returns the domains that have work, with the best priority of each."""
        self._tick = self.store.tick()  # what is queued from here on comes as a note
        rows = self._database.select(
            "domain; MAX(priority)", "FROM requests WHERE state = 'queued' GROUP BY domain"
        )
        with self._database.transaction():  # last, as a long queue may take a lease's time to read
            self._database.execute("INSERT INTO workers VALUES (?, {now}, NULL)", self.token)
        return {domain: best for domain, best in rows}  # noqa: C416

    def leave(self) -> None:
        with self._database.transaction():
            self.store.dismiss(self.token)

    def keep_lease(self) -> None:
        """A sign of life between two exchanges. Any trouble is left for the next one to find."""
        with contextlib.suppress(CannotContinue), self._database.transaction():
            self._database.execute("UPDATE workers SET seen = {now} WHERE id = ?", self.token)

    def exchange(self, changes: Changes) -> News:
        with self._database.transaction():
            statuses = self._check_in(changes.status)
            self._add(changes.found, changes.counts)
            self._update(changes)
            closing = self._log.publish(changes.pages, changes.counts)
            self.store.count(changes.counts)
            notes: list[Row] = []
            if self._shared:
                notes, self._tick = trade_notes(self.store, self.token, changes, self._tick)
            self.store.set_notes(changes.notes, self.token)
            return News(
                totals=self.store.totals(),
                closing=closing,
                leased={} if closing else self._lease(changes.wants),
                duplicates={each.id: is_duplicate(self.store, each) for each in changes.landings},
                shares=negotiate(self.store, self.token, changes.share_requests),
                notes=notes,
                statuses=statuses,
            )

    def claim_login(self, stale: int) -> dict[str, Any] | None:
        """The job's login, if it is newer than `stale` or in another's hands. None: log in."""
        with self._database.transaction():
            login: dict[str, Any] = json.loads(self.store.note("login", "") or '{"number": 0}')
            if login["number"] > stale or login.get("by") in self.store.live_workers(self.lease):
                return login
            self.store.set_notes({("login", ""): json.dumps(login | {"by": self.token})})
            return None

    def _check_in(self, status: str | None) -> list[str]:
        if not self._database.execute(
            "UPDATE workers SET seen = {now}, status = COALESCE(?, status) WHERE id = ?",
            status,
            self.token,
        ):
            raise LeaseLost("this worker was silent for so long that its requests went to others")
        if not self._shared:
            return []
        others = self._database.select(
            "id; {now} - seen; status", "FROM workers WHERE id <> ?", self.token
        )
        for worker, silence, _ in others:
            if silence > self.lease:
                self.store.dismiss(worker)
        return [status for _, silence, status in others if status and silence <= self.lease]

    def _add(self, found: Sequence[Found], counts: Counter[tuple[str, str]]) -> None:
        groups: dict[tuple[str, str], list[Found]] = defaultdict(list)
        for row in found:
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

    def _update(self, changes: Changes) -> None:
        run, unpack = self._database.execute, self._database.unpack
        for request in changes.unspilled:
            run("DELETE FROM spills WHERE request = ?", request)
        self.store.insert("spills", "request BIGINT, domain TEXT, data TEXT", changes.spills)
        if changes.moved:
            run(
                "UPDATE requests SET state = new.state, domain = new.domain, trail = new.trail, "
                "worker = CASE WHEN new.state <> 'queued' THEN worker END "
                f"FROM {unpack('id BIGINT, state TEXT, domain TEXT, trail TEXT')} AS new "
                "WHERE requests.id = new.id",
                pack(changes.moved.values()),
            )
        if ended := changes.pages.ended:
            columns = "id BIGINT, state TEXT, trail TEXT, landed TEXT, cause TEXT, detail TEXT"
            run(
                "UPDATE requests SET worker = NULL, state = new.state, trail = new.trail, "
                "landed = new.landed, cause = new.cause, detail = new.detail "
                f"FROM {unpack(columns)} AS new WHERE requests.id = new.id",
                pack(ended),
            )
            changes.counts.update((row.state, row.cause or "") for row in ended)
            changes.counts["open", ""] -= len(ended)

    def _lease(self, wants: Mapping[str, int]) -> dict[str, tuple[str | None, list[Row]]]:
        if not wants:
            return {}
        select, unpack = self._database.select, self._database.unpack
        leased = {
            domain: select(
                "id; url; recipe; priority; depth; "
                "(SELECT COALESCE(landed, url) FROM requests WHERE id = r.parent AND r.depth > 0); "
                "trail",
                "FROM requests AS r WHERE state = 'queued' AND domain = ? "
                "ORDER BY priority DESC, id LIMIT ?",
                domain,
                count,
            )
            if count
            else []
            for domain, count in wants.items()
        }
        self._database.execute(
            "UPDATE requests SET state = 'leased', worker = ? "
            f"FROM {unpack('id BIGINT')} AS new WHERE requests.id = new.id",
            self.token,
            pack([row[:1] for rows in leased.values() for row in rows]),
        )
        rows = select(
            "new.name; (SELECT value FROM notes WHERE kind = 'domain' AND name = new.name)",
            f"FROM {unpack('name TEXT')} AS new",
            pack([(domain,) for domain in wants]),
        )
        return {domain: (note, leased[domain]) for domain, note in rows}
