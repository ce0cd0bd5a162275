"""Appends finished pages' items to the log, within the transaction that marks them done."""

import json
from collections import Counter
from itertools import chain
from typing import Any

from crawler.store import metadata
from crawler.store.batch import Counts, ItemRow, Pages
from crawler.store.database import is_among, pack_values
from crawler.store.store import Store

_MOST_FIELDS = 200  # item fields whose use is counted
EMPTY: tuple[object, ...] = (None, "", [], {})


class ItemLogWriter:
    def __init__(self, store: Store, limit: int | None) -> None:
        self._store, self._database, self._limit = store, store.database, limit
        self._fields: set[str] = set()

    def publish(self, pages: Pages, counts: Counts) -> bool:
        """Log the pages' items, spilled ones too. Returns whether the job is closing."""
        if pages.spilled:
            self._log_spills(pages.spilled, counts)
        if pages.items:
            self._log(pages.items, counts)
        closing = pages.closing
        if self._limit is not None and self._logged() >= self._limit:
            closing = closing or metadata.Closing(metadata.LIMIT_REACHED, is_error=False)
        if closing:
            self._store.put(metadata.CLOSING, closing)
        return self._store.get(metadata.CLOSING) is not None

    def wanted(self) -> int | None:
        """How many more items the limit allows, if there is one."""
        return None if self._limit is None else self._limit - self._logged()

    def _logged(self) -> int:
        return int(self._database.select("COALESCE(MAX(id), 0)", "FROM items")[0][0])

    def _log_spills(self, requests: list[int], counts: Counts) -> None:
        which = is_among(self._database, "request")
        others, ids = "request; domain; position", pack_values(requests)
        for rows in self._store.batches("spills", "data", others, which, ids):
            items = [ItemRow(request, domain, data, n) for _, data, request, domain, n in rows]
            self._log(items, counts)
            self._database.execute(
                f"DELETE FROM spills WHERE {which} AND id <= ?", ids, rows[-1][0]
            )

    def _log(self, items: list[ItemRow], counts: Counts) -> None:
        last = self._logged()
        if self._limit is not None:
            items = items[: max(0, self._limit - last)]
        rows = [(n, request, data, at) for n, (request, _, data, at) in enumerate(items, last + 1)]
        columns = f"id BIGINT, request BIGINT, data {self._database.types['json']}, position BIGINT"
        self._store.insert("items", columns, rows)
        counts["items", ""] += len(items)
        counts.update([("domain", item.domain) for item in items])
        self._count_fields(json.loads(f"[{','.join([item.data for item in items])}]"), counts)

    def _count_fields(self, items: list[dict[str, Any]], counts: Counts) -> None:
        present = Counter(chain.from_iterable(items))
        empty = Counter([name for item in items for name, value in item.items() if value in EMPTY])
        for name, n in present.items():
            if name in self._fields or (len(self._fields) < _MOST_FIELDS and name.isprintable()):
                self._fields.add(name)
                counts["filled", name[:200]] += n - empty[name]
                counts["empty", name[:200]] += empty[name]
