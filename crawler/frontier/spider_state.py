"""Saves `spider.state` so that it reflects the committed pages, and no others.

The state is compared with its last snapshot as callbacks end, and ten times a second. A change is
put down to every callback that has used the state and has run since that snapshot.

- A checkpoint saves the state, at a moment when no running callback has made a change.
- A page that has used the state is held while there are unsaved changes, since it may have made one
  or relied on one. It commits with the next checkpoint.
- Any other page commits at once.
- If no moment for a checkpoint comes, new callbacks wait briefly while the running ones finish.
"""

import asyncio
import json
import time
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import NamedTuple

from crawler.errors import CannotContinue
from crawler.frontier.aliases import has_alias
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

    used: bool = False  # it has asked for `self.state`, or may have reached it another way
    changed: bool = False  # and the state has changed since
    part_way: bool = True  # false while start() has handed over all that it has made

    def enter(self) -> None:
        """Count what this task does with the state as this run's, in threads and new tasks too."""
        _current.set(self)


_current: ContextVar[StateUser | None] = ContextVar("state_user", default=None)


class _Submitted(NamedTuple):
    user: StateUser
    pages: Pages


class StateKeeper:
    def __init__(self, spider: Spider, buffer: WriteBuffer, shared: bool) -> None:
        self.waiting_rows = self.waiting_bytes = 0  # of the pages that are unchecked or held
        self._spider, self._buffer, self._shared = spider, buffer, shared
        self._running: set[StateUser] = set()
        self._unchecked: list[_Submitted] = []  # since the last snapshot
        self._held: list[Pages] = []
        self._read = watch_state(spider, self._on_use)
        self._in_use = bool(self._read())
        self._snapshot = self._serialize()
        self._saved = None if self._in_use else self._snapshot
        self._job_is_closing = False
        self._next_check = 0.0  # snapshots may take only so much of the time
        self._admitting = asyncio.Event()
        self._admitting.set()

    # A run

    async def begin(self) -> StateUser:
        """Wait until a callback may begin, and count it as running in the calling task."""
        while not self._admitting.is_set():
            await self._admitting.wait()
        user = StateUser()
        user.enter()
        self._running.add(user)
        return user

    def pause(self, user: StateUser) -> None:
        """Allow a checkpoint during this run, until `resume`."""
        user.part_way = False
        self._check_if_due()

    def resume(self, user: StateUser) -> None:
        user.part_way = True

    def submit(self, user: StateUser, pages: Pages) -> None:
        """Pass a run's results on to the write batch, as soon as the state allows."""
        if not self._is_in_use():
            self._buffer.add_pages(pages)
            return
        self._unchecked.append(_Submitted(user, pages))
        self.waiting_rows += pages.rows
        self.waiting_bytes += pages.size
        if pages.closing:
            self.release_all()

    def end(self, user: StateUser) -> None:
        """End a run. One that is cut off never ends, so its changes are never saved."""
        self._running.discard(user)
        self._check_if_due()

    # Checkpoints

    def release_all(self) -> None:
        """Hold no page from now on. The job is closing, so none would be fetched again."""
        self._job_is_closing = True
        self.check()

    def check(self) -> None:
        """Take a snapshot, pass on the pages that may commit, and make a checkpoint if possible."""
        if not self._is_in_use():
            return
        began, snapshot = time.monotonic(), self._serialize()
        unchecked, self._unchecked = self._unchecked, []
        is_unsaved = snapshot is None or snapshot != self._saved
        if is_unsaved:
            self._mark_users([*self._running, *(each.user for each in unchecked)], snapshot)
        self._snapshot = snapshot
        for user, pages in unchecked:
            if user.used and (is_unsaved or self._held):
                self._held.append(pages)
            else:
                self._release(pages)
        is_consistent = snapshot is not None and not any(u.changed for u in self._part_way())
        if is_consistent or self._job_is_closing:
            self._checkpoint(snapshot)
        now = time.monotonic()
        self._next_check = max(self._next_check, now - _INTERVAL) + (_REST + 1) * (now - began)

    async def run(self) -> None:
        """Make a checkpoint whenever pages are held, keeping new callbacks waiting if need be."""
        patience = _LEAST_PATIENCE
        while True:
            await self._tick()
            if not self._held:
                continue
            began = time.monotonic()
            await self._hold_back_callbacks(began + patience)
            if self._held:  # let the slow callbacks end, and then wait longer for the next ones
                slow = {user for user in self._part_way() if user.changed}
                while not slow.isdisjoint(self._part_way()):
                    await self._tick()
                patience = min(4 * patience, 2 * (time.monotonic() - began))
            else:
                took = time.monotonic() - began
                patience = max(_LEAST_PATIENCE, 2 * took)
                while time.monotonic() < began + min((_REST + 1) * took, took + 10):
                    await self._tick()

    async def _tick(self) -> None:
        await asyncio.sleep(max(_INTERVAL, self._next_check - time.monotonic()))
        self.check()

    async def _hold_back_callbacks(self, deadline: float) -> None:
        self._admitting.clear()
        try:
            while self._held and time.monotonic() < deadline:
                await asyncio.sleep(_POLL)
                self._check_if_due()
        finally:
            self._admitting.set()

    def _check_if_due(self) -> None:
        """Check if there is time for it, or if callbacks are held back for this very moment."""
        if not self._in_use:
            return
        is_awaited = self._held and not self._admitting.is_set()
        if time.monotonic() >= self._next_check or (
            is_awaited and not any(user.used for user in self._part_way())
        ):
            self.check()

    def _mark_users(self, users: list[StateUser], snapshot: str | None) -> None:
        """Work out which runs may have seen the unsaved changes, or made the latest."""
        is_aliased = not all(user.used for user in users) and self._is_aliased()
        has_changed = snapshot is None or snapshot != self._snapshot
        for user in users:
            if is_aliased:
                user.used = True
            if has_changed and user.used:
                user.changed = True

    def _checkpoint(self, snapshot: str | None) -> None:
        if snapshot is not None and snapshot != self._saved:
            self._buffer.batch.shared[Shared.SPIDER_STATE, ""] = self._saved = snapshot
        for pages in self._held:
            self._release(pages)
        self._held.clear()
        for user in self._running:
            user.changed = False

    def _release(self, pages: Pages) -> None:
        self.waiting_rows -= pages.rows
        self.waiting_bytes -= pages.size
        self._buffer.add_pages(pages)

    def _part_way(self) -> Iterator[StateUser]:
        return (user for user in self._running if user.part_way)

    # The state itself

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
        """Whether the state can be reached without asking for `self.state`."""
        is_declared = type(self._spider).state is not Spider.state  # which hides every use
        return is_declared or has_alias(vars(self._spider), "state")
