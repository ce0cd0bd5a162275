"""Saves `spider.state` so that it reflects the committed pages, and no others.

The state is compared with its last snapshot as callbacks end, and ten times a second. A change is
put down to every callback that has used `self.state` and has run since that snapshot.

- A page whose callback made no change commits at once.
- One whose callback did is held, and commits with the next checkpoint.
- A checkpoint needs a moment when no running callback has made a change. If none comes, new
  callbacks wait while the running ones finish; but never long for a callback that takes long.
"""

import asyncio
import json
import time
from collections.abc import Hashable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import NamedTuple

from crawler.errors import CannotContinue
from crawler.frontier.buffer import WriteBuffer
from crawler.spiders.base import Spider, watch_state
from crawler.store import values
from crawler.store.batch import Pages
from crawler.store.shared_state import Shared

_INTERVAL = 0.1
_POLL = 0.005
_LEAST_PATIENCE = 0.25  # seconds for which new callbacks are kept waiting
_REST = 4  # callbacks run freely this many times as long as snapshots or waits have taken


@dataclass(slots=True, eq=False)
class StateUser:
    """One run of a callback, or of start()."""

    used: bool = False  # it has asked for `self.state`
    changed: bool = False  # and the state has changed since
    part_way: bool = True  # false while start() has handed over all that it has made

    def enter(self) -> None:
        """Count what this task does with the state as this run's, in threads and new tasks too."""
        _current.set(self)


_current: ContextVar[StateUser | None] = ContextVar("state_user", default=None)


class _Unchecked(NamedTuple):
    """Pages that have come since the last snapshot."""

    request: int
    pages: Pages
    used: bool
    changed: bool


class StateKeeper:
    """`pipelines` are looked at only for references into the state."""

    def __init__(
        self, spider: Spider, pipelines: Sequence[object], buffer: WriteBuffer, shared: bool
    ) -> None:
        self.waiting_rows = self.waiting_bytes = 0  # of the pages that are unchecked or held
        self._spider, self._pipelines = spider, pipelines
        self._buffer, self._shared = buffer, shared
        self._running: set[StateUser] = set()
        self._unchecked: list[_Unchecked] = []
        self._held: dict[int, Pages] = {}  # by request
        self._read = watch_state(spider, self._on_use)
        self._in_use = bool(self._read())
        self._snapshot = self._serialize()
        self._saved = None if self._in_use else self._snapshot
        self._next_check = 0.0
        self._admitting = asyncio.Event()
        self._admitting.set()

    async def admit(self) -> None:
        """Wait until a callback may begin."""
        while not self._admitting.is_set():
            await self._admitting.wait()

    def begin(self, user: StateUser) -> None:
        self._running.add(user)

    def pause(self, user: StateUser) -> None:
        """Allow a checkpoint during this run, until it is `part_way` again."""
        user.part_way = False
        self._check_if_cheap()

    def submit(self, user: StateUser, request: int, pages: Pages) -> None:
        """Pass a run's results on to the write batch, as soon as the state allows."""
        if not self._is_in_use():
            self._buffer.add_pages(pages)
            return
        self._unchecked.append(_Unchecked(request, pages, user.used, user.changed))
        self.waiting_rows += pages.rows
        self.waiting_bytes += pages.size

    def end(self, user: StateUser) -> None:
        """End a run. One that is cut off never ends, so its changes are never saved."""
        self._running.discard(user)
        self._check_if_cheap()

    async def run(self) -> None:
        """Check the state at intervals, and make way for a checkpoint while pages are held."""
        patience, next_wait = _LEAST_PATIENCE, 0.0
        slow: set[StateUser] = set()  # those that outlasted the last wait
        began = 0.0
        while True:
            await asyncio.sleep(max(_INTERVAL, self._next_check - time.monotonic()))
            self.check()
            if not slow.isdisjoint(self._part_way()):
                continue
            if slow:  # the next callbacks may take as long
                patience, slow = 2 * (time.monotonic() - began), set()
            if self._held and time.monotonic() >= next_wait:
                began = time.monotonic()
                await self._hold_back_callbacks(began + patience)
                took = time.monotonic() - began
                if self._held:
                    slow = {user for user in self._part_way() if user.changed}
                else:
                    patience = max(_LEAST_PATIENCE, 2 * took)
                    next_wait = time.monotonic() + min(_REST * took, 10)

    def check(self) -> None:
        """Take a snapshot, pass on the pages that may commit, and save it if it is a checkpoint."""
        if not self._is_in_use():
            return
        began, snapshot = time.monotonic(), self._serialize()
        changed = snapshot is None or snapshot != self._snapshot
        by_anyone = changed and self._is_aliased()
        self._snapshot = snapshot
        for user in self._running:
            user.changed |= by_anyone or (changed and user.used)
        unchecked, self._unchecked = self._unchecked, []
        for each in unchecked:
            must_wait = each.changed or by_anyone or (changed and each.used)
            if must_wait or each.request in self._held:
                self._held.setdefault(each.request, Pages()).extend(each.pages)
            else:
                self._release(each.pages)
        if snapshot is not None and not any(user.changed for user in self._part_way()):
            self._save(snapshot)
        now = time.monotonic()
        self._next_check = max(self._next_check, now - _INTERVAL) + (_REST + 1) * (now - began)

    def _check_if_cheap(self) -> None:
        if self._in_use and time.monotonic() >= self._next_check:
            self.check()

    def _part_way(self) -> Iterator[StateUser]:
        return (user for user in self._running if user.part_way)

    async def _hold_back_callbacks(self, deadline: float) -> None:
        self._admitting.clear()
        try:
            while self._held and time.monotonic() < deadline:
                await asyncio.sleep(_POLL)
                is_quiet = not any(user.used or user.changed for user in self._part_way())
                if is_quiet or time.monotonic() >= self._next_check:
                    self.check()
        finally:
            self._admitting.set()

    def _save(self, snapshot: str) -> None:
        if snapshot != self._saved:
            self._buffer.batch.shared[Shared.SPIDER_STATE, ""] = self._saved = snapshot
        for pages in self._held.values():
            self._release(pages)
        self._held.clear()
        for user in self._running:
            user.changed = False

    def _release(self, pages: Pages) -> None:
        self.waiting_rows -= pages.rows
        self.waiting_bytes -= pages.size
        self._buffer.add_pages(pages)

    def _serialize(self) -> str | None:
        """The state as JSON; None if a running callback is half-way through changing it."""
        try:
            return json.dumps(values.encode(self._read()))
        except (TypeError, RecursionError) as error:
            if any(user.used for user in self._part_way()):
                return None
            raise CannotContinue(f"self.state cannot be saved. {error}") from None
        except RuntimeError:  # a collection has changed size in another thread
            return None

    def _is_in_use(self) -> bool:
        """Whether the state has ever held anything."""
        self._in_use = self._in_use or bool(self._read())
        if self._in_use and self._shared:
            raise CannotContinue(
                "The spider uses self.state, which several workers cannot share. Run it with "
                "one worker and no --store, or pass the values in cb_kwargs."
            )
        return self._in_use

    def _on_use(self) -> None:
        """Called in whichever thread asks for `self.state`. An unknown caller may be any run."""
        user = _current.get()
        for each in [user] if user else list(self._running):
            each.used = True

    def _is_aliased(self) -> bool:
        """Whether the state can be changed through another attribute than `self.state`."""
        if type(self._spider).state is not Spider.state:  # a class attribute hides every use
            return True
        state = self._read()
        parts = {id(part) for part in [state, *state.values()] if not isinstance(part, Hashable)}
        return any(
            id(value) in parts
            for holder in [self._spider, *self._pipelines]
            for name, value in list(getattr(holder, "__dict__", {}).items())
            if not (holder is self._spider and name == "state")
        )
