"""Appends finished pages' items to the log, within the transaction that marks them done."""

import json
from collections import Counter
from itertools import chain
from typing import Any

from crawler.store import metadata
from crawler.store.batch import ItemRow, Pages
from crawler.store.store import Store

_MOST_FIELDS = 200  # item fields whose use is counted
_EMPTY: tuple[object, ...] = (None, "", [], {})


class ItemLogWriter:
    def __init__(self, store: Store, limit: int | None) -> None:
        self._store, self._database, self._limit = store, store.database, limit
        self._fields: set[str] = set()

    def publish(self, pages: Pages, counts: Counter[tuple[str, str]]) -> bool:
        """Log the pages' items, spilled ones too. Returns whether the job is closing."""
        self._store.reject(pages.rejects)
        for request in pages.spilled:
            for rows in self._store.batches("spills", "data", "domain", "request = ?", request):
                self._log([(request, domain, data) for _, data, domain in rows], counts)
                self._database.execute(
                    "DELETE FROM spills WHERE request = ? AND id <= ?", request, rows[-1][0]
                )
        if pages.items:
            self._log(pages.items, counts)
        closing = pages.closing
        if self._limit is not None and self._logged() >= self._limit:
            closing = closing or metadata.Closing(metadata.LIMIT_REACHED, is_error=False)
        if closing:
            self._store.put(metadata.CLOSING, closing)
        return self._store.get(metadata.CLOSING) is not None

    def _logged(self) -> int:
        return int(self._database.select("COALESCE(MAX(id), 0)", "FROM items")[0][0])

    def _log(self, items: list[ItemRow], counts: Counter[tuple[str, str]]) -> None:
        last = self._logged()
        if self._limit is not None:
            items = items[: max(0, self._limit - last)]
        rows = [(n, request, data) for n, (request, _, data) in enumerate(items, last + 1)]
        columns = f"id BIGINT, request BIGINT, data {self._database.types['json']}"
        self._store.insert("items", columns, rows)
        counts["items", ""] += len(items)
        counts.update([("domain", domain) for _, domain, _ in items])
        self._count_fields(json.loads(f"[{','.join([item[2] for item in items])}]"), counts)

    def _count_fields(self, items: list[dict[str, Any]], counts: Counter[tuple[str, str]]) -> None:
        present = Counter(chain.from_iterable(items))
        empty = Counter([name for item in items for name, value in item.items() if value in _EMPTY])
        for name, n in present.items():
            if name in self._fields or (len(self._fields) < _MOST_FIELDS and name.isprintable()):
                self._fields.add(name)
                counts["filled", name[:200]] += n - empty[name]
                counts["empty", name[:200]] += empty[name]
