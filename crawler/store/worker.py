"""One worker's dealings with the store: it commits what it has done and leases what is next."""

import contextlib
import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from crawler.errors import CannotContinue
from crawler.limits.shares import Ask, Holding, grant
from crawler.store.changes import Changes, Found, Item, Landing, News, Pages
from crawler.store.database import LeaseLost, Row
from crawler.store.store import Store, pack

LEASE = 20.0  # seconds of silence after which a worker is taken for dead
_MOST_FIELDS = 200  # item fields whose use is counted
_EMPTY: tuple[object, ...] = (None, "", [], {})


class Worker:
    def __init__(self, store: Store, token: int, shared: bool, limit: int | None = None) -> None:
        self.store, self.token, self.lease = store, token, LEASE
        self.stats: Counter[str] = Counter()  # the spider's, as far as they have been sent
        self._database = store.database
        self._shared, self._limit = shared, limit
        self._tick = 0
        self._fields: set[str] = set()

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
            closing = self._publish(changes.pages, changes.counts)
            self.store.count(changes.counts)
            notes = self._trade_notes(changes) if self._shared else []
            self.store.set_notes(changes.notes, self.token)
            return News(
                totals=self.store.totals(),
                closing=closing,
                leased={} if closing else self._lease(changes.wants),
                duplicates={each.id: self._is_duplicate(each) for each in changes.landings},
                shares=self._negotiate(changes.asks),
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

    def _publish(self, pages: Pages, counts: Counter[tuple[str, str]]) -> bool:
        """Append the pages' items to the log. Returns whether the job is closing."""
        self.store.reject(pages.rejects)
        for request in pages.spilled:
            while rows := self._database.select(
                "id; domain; data", "FROM spills WHERE request = ? ORDER BY id LIMIT 1000", request
            ):
                self._log([(request, domain, data) for _, domain, data in rows], counts)
                self._database.execute(
                    "DELETE FROM spills WHERE request = ? AND id <= ?", request, rows[-1][0]
                )
        if pages.items:
            self._log(pages.items, counts)
        closing = pages.closing
        if self._limit is not None and self._logged() >= self._limit:
            closing = closing or ("--limit", False)
        if closing:
            self.store.set_facts({"closing": closing})
        return self.store.fact("closing") is not None

    def _logged(self) -> int:
        return int(self._database.select("COALESCE(MAX(id), 0)", "FROM items")[0][0])

    def _log(self, items: list[Item], counts: Counter[tuple[str, str]]) -> None:
        last = self._logged()
        if self._limit is not None:
            items = items[: max(0, self._limit - last)]
        rows = [(n, request, data) for n, (request, _, data) in enumerate(items, last + 1)]
        columns = f"id BIGINT, request BIGINT, data {self._database.types['json']}"
        self.store.insert("items", columns, rows)
        counts["items", ""] += len(items)
        counts.update(("domain", domain) for _, domain, _ in items)
        self._count_fields(json.loads(f"[{','.join(item[2] for item in items)}]"), counts)

    def _count_fields(self, items: list[dict[str, Any]], counts: Counter[tuple[str, str]]) -> None:
        present = Counter(name for item in items for name in item)
        empty = Counter(name for item in items for name, value in item.items() if value in _EMPTY)
        for name, n in present.items():
            if name in self._fields or (len(self._fields) < _MOST_FIELDS and name.isprintable()):
                self._fields.add(name)
                counts["filled", name[:200]] += n - empty[name]
                counts["empty", name[:200]] += empty[name]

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

    def _is_duplicate(self, landing: Landing) -> bool | None:
        """None while the request that landed there first may yet reject the page as a captcha."""
        select = self._database.select
        rows = select("id; url; recipe; state; parent", "FROM requests WHERE key = ?", landing.key)
        if rows:
            [(known, url, recipe, state, parent)] = rows
            if state == "skipped" or _use(recipe) != _use(landing.recipe):
                return False
            if state != "alias" or parent == landing.id:
                return bool(state != "alias" and known != landing.id)
            [(state, trail)] = select("state; trail", "FROM requests WHERE id = ?", parent)
            if json.loads(trail or "{}").get("url") == url:  # that request is still there
                return True if state in ("done", "skipped", "lost") else None
        self.store.insert(
            "requests",
            "parent BIGINT, key TEXT, url TEXT, recipe TEXT, state TEXT",
            [(*landing, "alias")],
            "ON CONFLICT (key) DO UPDATE SET parent = excluded.parent, url = excluded.url",
        )
        return False

    def _negotiate(self, asks: Mapping[str, Ask | None]) -> dict[str, int]:
        if not asks:
            return {}
        asked = f"domain IN (SELECT name FROM {self._database.unpack('name TEXT')} AS new)"
        holdings: dict[str, list[Holding]] = defaultdict(list)
        for domain, *holding in self._database.select(
            "domain; worker; slots; divisible; urgent",
            f"FROM shares WHERE {asked}",
            pack([(domain,) for domain in asks]),
        ):
            holdings[domain].append(Holding(*holding))
        granted, changed = {}, []
        for domain, ask in asks.items():
            if ask is not None:
                granted[domain] = grant(self.token, ask, holdings[domain])
                held = ask.holding(self.token, granted[domain])
                if held not in holdings[domain]:  # rewriting all, ten times a second, would bloat
                    changed.append((domain, *map(int, held)))
        self.store.insert(
            "shares",
            "domain TEXT, worker BIGINT, slots INTEGER, divisible INTEGER, urgent INTEGER",
            changed,
            "ON CONFLICT (domain, worker) DO UPDATE SET "
            "slots = excluded.slots, divisible = excluded.divisible, urgent = excluded.urgent",
        )
        if given_back := [(domain,) for domain in asks if domain not in granted]:
            self._database.execute(
                f"DELETE FROM shares WHERE worker = ? AND {asked}", self.token, pack(given_back)
            )
        return granted

    def _trade_notes(self, changes: Changes) -> list[Row]:
        """Returns the others' new notes, and keeps ours from hiding them from a third worker."""
        ours = changes.notes
        ours |= {("work", name): str(best) for name, best in changes.work.items()}
        rows = self._database.select(
            "kind; name; value; worker; tick", "FROM notes WHERE tick > ? ORDER BY tick", self._tick
        )
        heard: list[Row] = []
        for kind, name, value, worker, tick in rows:
            self._tick = tick
            if worker == self.token or kind not in ("work", "domain", "cookie"):
                continue
            if (kind, name) in ours:
                if kind == "cookie":  # the later one wins, and that is ours
                    continue
                ours[kind, name] = _merged(kind, ours[kind, name] or value, value)
            heard.append((kind, name, value))
        return heard


def _merged(kind: str, ours: str, theirs: str) -> str:
    """Keep the higher priority of work, and the later of each time in a domain's note."""
    if kind == "work":
        return max(ours, theirs, key=int)
    note, other = json.loads(ours), json.loads(theirs)
    times = (name for name, value in other.items() if isinstance(value, int | float))
    return json.dumps(note | {name: max(note[name], other[name]) for name in times})


def _use(recipe: str | None) -> tuple[Any, Any]:
    """What is done with the page."""
    fields = json.loads(recipe or "{}")
    return fields.get("callback", "parse"), fields.get("cb_kwargs")
