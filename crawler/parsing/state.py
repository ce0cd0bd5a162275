"""`spider.state` is copied when no callback is part-way, and commits with the pages it reflects.

Once a spider uses it, finished pages are held back until the next copy. To get one, new callbacks
are kept waiting for a moment while those that have begun finish.
"""

import asyncio
import contextlib
import json
import time

from crawler.errors import CannotContinue
from crawler.spiders.base import Spider
from crawler.store import values
from crawler.store.ledger import Ledger

_INTERVAL = 0.1
_REST = 3  # callbacks run freely this many times as long as they were held up


class StateKeeper:
    def __init__(self, spider: Spider, ledger: Ledger, shared: bool) -> None:
        self._spider, self._ledger, self._shared = spider, ledger, shared
        self._part_way = 0
        self._open, self._quiet = asyncio.Event(), asyncio.Event()
        self._open.set()
        self._quiet.set()
        self._spoilt = False

    async def __aenter__(self) -> None:
        while not self._open.is_set():
            await self._open.wait()
        self._part_way += 1
        self._quiet.clear()

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # A callback that was cut off has left changes that no page accounts for.
        self._spoilt |= kind is not None and issubclass(kind, asyncio.CancelledError)
        self._part_way -= 1
        if not self._part_way:
            self._quiet.set()

    def notice_use(self) -> None:
        if self._spider.state:
            if self._shared:
                raise CannotContinue(
                    "The spider uses self.state, which several workers cannot share. Run it with "
                    "one worker and no --store, or pass the values in cb_kwargs."
                )
            self._ledger.hold_pages()

    async def run(self) -> None:
        rest, patience = _INTERVAL, 1.0
        while True:
            await asyncio.sleep(rest)
            began, held = time.monotonic(), self._ledger.held
            if held and (held.finished or held.items):
                self._open.clear()
                try:
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(self._quiet.wait(), patience)
                    patience = 1.0 if self.copy() else patience * 2
                finally:
                    self._open.set()
            rest = max(_INTERVAL, min(_REST * (time.monotonic() - began), 10))

    def copy(self) -> bool:
        if not self._ledger.held or self._part_way or self._spoilt:
            return False
        try:
            self._ledger.release_pages(json.dumps(values.encode(self._spider.state)))
        except TypeError as error:
            raise CannotContinue(f"self.state cannot be saved. {error}") from None
        return True
