"""Lease tokens. A process takes a new one each time that it joins, all from one block."""

import secrets

from crawler.store.store import Store

_BLOCK = 1000


def first() -> int:
    return (secrets.randbits(40) + 1) * _BLOCK


def after(token: int) -> int:
    return token - token % _BLOCK + (token + 1) % _BLOCK


def dismiss_process(store: Store, token: int) -> None:
    """Free at once whatever that process has held, under any of its tokens."""
    with store.database.transaction():
        for worker in store.workers():
            if worker // _BLOCK == token // _BLOCK:
                store.dismiss(worker)
