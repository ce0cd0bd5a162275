"""One worker's transactions: it commits what it has done, and leases what is next."""

import contextlib
import json
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from crawler.errors import CannotContinue
from crawler.store import admission, depths, doubts, holds, redirect_targets, states
from crawler.store.batch import CommitResult, Lease, Pages, RedirectTarget, WriteBatch
from crawler.store.database import LeaseLost, Row, how_many_fit, is_among, pack, pack_values
from crawler.store.item_log import ItemLogWriter
from crawler.store.shared_state import Shared
from crawler.store.sharing import merge_shared, negotiate
from crawler.store.states import IS_QUEUED, RequestState
from crawler.store.store import Store
from crawler.targets.verdict import Verdict

LEASE = 20.0  # seconds of silence after which a worker is taken for dead
LEASE_BYTES = 8_000_000  # of the requests that one commit leases, divided among their domains

type Claim = dict[str, Any]


class Worker:
    def __init__(
        self,
        store: Store,
        token: int,
        shared: bool,
        limit: int | None = None,
        max_depth: int | None = None,
    ) -> None:
        self.store, self.token, self.lease = store, token, LEASE
        self.shared = shared  # whether the job may have other workers
        self.stats: Counter[str] = Counter()  # the spider's, as far as they have been sent
        self._database = store.database
        self._log = ItemLogWriter(store, limit)
        self._max_depth, self._tick = max_depth, 0

    def join(self) -> dict[str, int]:
        """Register with the job. Returns the domains that have work, and their best priorities."""
        with self._database.transaction():
            if not self.store.live_workers(self.lease):
                holds.begin_anew(self.store)
                doubts.retry_unsampled(self.store)
        self._tick = self.store.tick()  # what is queued from here on is announced
        work = self.store.best_priorities(IS_QUEUED)
        with self._database.transaction():  # last, as a long queue may take a lease's time to read
            self._database.execute("INSERT INTO workers VALUES (?, {now}, NULL)", self.token)
        return work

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
            admission.add(self.store, batch.added, batch.counts)
            self._update(batch)
            verdicts = {t: redirect_targets.judge(self.store, t) for t in batch.redirect_targets}
            work = self._queue_again(batch, verdicts)
            closing = self._publish(batch)
            self.store.count(batch.counts)
            shared: list[Row] = []
            if self.shared:
                shared, self._tick = merge_shared(self.store, self.token, batch, self._tick)
            self.store.share(batch.shared, self.token)
            return CommitResult(
                totals=self.store.totals(),
                closing=closing,
                leased={} if closing else self._lease(batch.wants),
                verdicts=verdicts,
                shares=negotiate(self.store, self.token, batch.share_requests),
                shared=[*shared, *work],
                statuses=statuses,
            )

    def claim(self, kind: Shared, name: str, serves: Callable[[Claim], bool]) -> Claim | None:
        """A shared JSON object, if it `serves` or another worker is making one. None: make it."""
        with self._database.transaction():
            found: Claim = json.loads(self.store.shared(kind, name) or "{}")
            others = set(self.store.live_workers(self.lease)) - {self.token}
            if serves(found) or found.get("by") in others:
                return found
            self.store.share({(kind, name): json.dumps(found | {"by": self.token})})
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

    def _update(self, batch: WriteBatch) -> None:
        if batch.void_spills:
            self.store.delete_of(batch.void_spills, "spills", "rejects")
        self.store.spill(batch.spills)
        self.store.reject(batch.pages.rejects)
        if batch.updated:
            states.update(self._database, batch.updated.values())
        if batch.pages.doubts:
            holds.hold(self.store, batch.pages)
        if finished := batch.pages.finished:
            states.finish(self._database, finished)
            ended = [row for row in finished if row.state is not RequestState.HELD]
            batch.counts.update((row.state, row.cause or "") for row in ended)
            batch.counts["open", ""] -= len(ended)
            batch.counts["held", ""] += len(finished) - len(ended)

    def _queue_again(
        self, batch: WriteBatch, verdicts: Mapping[RedirectTarget, Verdict | None]
    ) -> list[Row]:
        """Queue the requests that this batch shows to have ended wrongly, and announce them."""
        store, counts, requests = self.store, batch.counts, []
        gated = [t.doubt for t, verdict in verdicts.items() if verdict is Verdict.GATE and t.doubt]
        if gates := {*batch.gates, *(name for doubt in gated for name in doubt.names)}:
            requests += doubts.declare_gates(store, gates, counts)
        if batch.pages.doubts:
            requests += doubts.add(store, batch.pages.doubts, counts)
        for name in batch.not_missing:
            requests += doubts.retry_missing(store, name, counts)
        for sample in batch.samples:
            requests += doubts.take_sample(store, sample, counts)
        if self._max_depth is not None:
            links = batch.links + depths.links_through(store, verdicts)
            requests += depths.add_links(store, links, self._max_depth, counts) if links else []
        if not requests:
            return []
        which = is_among(self._database, "id")
        for domain, best in store.best_priorities(which, pack_values(requests)).items():
            batch.work[domain] = max(best, batch.work.get(domain, best))
        return [(Shared.WORK, domain, str(best)) for domain, best in batch.work.items()]

    def _publish(self, batch: WriteBatch) -> bool:
        """Log the items of the finished pages, and then of the held ones that are due.

        Returns whether the job is closing.
        """
        closing = self._log.publish(batch.pages, batch.counts)
        while released := holds.release(self.store, batch.counts, closing, self._log.wanted):
            closing = self._log.publish(Pages(spilled=released), batch.counts)
            if not closing:
                break  # the next commit goes on
        return closing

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
