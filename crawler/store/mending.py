"""Puts the files that a retry has fetched into the items that name them."""

import json
from collections.abc import Mapping
from typing import Any

from crawler.store import keys, metadata
from crawler.store.database import pack
from crawler.store.shared_state import Shared
from crawler.store.store import Store


def mend_items(store: Store, written: Mapping[str, int]) -> None:
    """Change the item log, and record for each output how many of its items that outdates.

    `written` has the last item that each output holds.
    """
    database = store.database
    with database.transaction():
        if not database.select("1", "FROM notes WHERE kind = ? LIMIT 1", Shared.FILE):
            return
        outdated = store.get(metadata.OUTDATED)
        for rows in store.batches("items", "data", "", "CAST(data AS TEXT) LIKE ?", '%"error"%'):
            mended = [(id, new) for id, data in rows if (new := _mended(store, data))]
            database.execute(
                f"UPDATE items SET data = CAST(new.data AS {database.types['json']}) "
                f"FROM {database.unpack('id BIGINT, data TEXT')} AS new WHERE items.id = new.id",
                pack(mended),
            )
            for output, last in written.items():
                if count := sum(id <= last for id, _ in mended):
                    outdated[output] = outdated.get(output, 0) + count
        store.put(metadata.OUTDATED, outdated)
        database.execute("DELETE FROM notes WHERE kind = ?", Shared.FILE)


def _mended(store: Store, data: str) -> str | None:
    """The item with its files filled in, if any of them has come since."""
    item = json.loads(data)
    if not isinstance(files := item.get("files"), list):
        return None
    item["files"] = [_fetched(store, entry) or entry for entry in files]
    if item["files"] == files:
        return None
    # A lone surrogate, which JSON may hold, can only be stored escaped.
    text = json.dumps(item, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace").decode()


def _fetched(store: Store, entry: Any) -> Any:
    is_missing = isinstance(entry, dict) and "error" in entry
    return is_missing and json.loads(
        store.shared(Shared.FILE, keys.digest(entry.get("url"))) or "0"
    )
