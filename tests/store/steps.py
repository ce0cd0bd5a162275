"""Short ways to say what a worker does."""

import json

from crawler.store import tokens
from crawler.store.batch import START, FinishedRequest, ItemRow, NewRequest, Pages, WriteBatch
from crawler.store.keys import key_prefix
from crawler.store.worker import Worker

SHOP = "shop.example"


def joined(place, limit=None, shared=True, max_depth=None):
    worker = Worker(place.open(), tokens.first(), shared, limit, max_depth)
    worker.join()
    return worker


def tell(worker, **parts):
    return worker.commit(WriteBatch(**parts))


def link(path, priority=0):
    url = f"https://{SHOP}/{path}"
    return NewRequest(key_prefix(url), url, SHOP, priority, 0, 1, "{}")


def start(worker, *paths):
    """Run start() to its end."""
    [row] = tell(worker, wants={START: 1}).leased[START][1]
    finished = FinishedRequest(row[0], "started", None, None, None, None)
    return tell(worker, added=[*map(link, paths)], pages=Pages([finished]))


def lease(worker, count=100):
    """The id of each leased path."""
    rows = tell(worker, wants={SHOP: count}).leased[SHOP][1]
    return {row[1].rpartition("/")[2]: row[0] for row in rows}


def pages(ids, state="done", cause=None, final_url=None):
    """Each gives one item, if it is done."""
    finished = [FinishedRequest(id, state, None, final_url, cause, None) for id in ids]
    items = [ItemRow(id, SHOP, json.dumps({"id": id}), 0) for id in ids if state == "done"]
    return Pages(finished, items)


def fall_silent(worker):
    worker.store.database.execute("UPDATE workers SET seen = seen - 99 WHERE id = ?", worker.token)
