"""Leaves out the items that a page has given before, when it runs again.

An item is a repeat if it equals an earlier one. Failing that, it is one if it comes at the position
of an earlier one that nothing equals, and fills no field that was empty there: a time stamp or a
price may have changed meanwhile.
"""

import json
from collections import defaultdict
from collections.abc import Iterable

from crawler.store.item_log import EMPTY

# Items wait in doubt until there are this many, or of this many bytes; then the oldest is a repeat.
_MOST_WAITING, _WAITING_BYTES = 1000, 2_000_000

Item = tuple[int, str]  # its position among all that the callback gives, and its JSON


class Repeats:
    def __init__(self, earlier: Iterable[Item]) -> None:
        self.changed = 0  # repeats that were known by their position alone
        self._positions: defaultdict[int, list[int]] = defaultdict(list)  # by hash
        self._unmatched: dict[int, frozenset[str]] = {}  # the filled fields, by position
        shapes: dict[frozenset[str], frozenset[str]] = {}  # so that equal ones are kept once
        for position, item in earlier:
            self._positions[hash(item)].append(position)
            filled = _filled(item)
            self._unmatched[position] = shapes.setdefault(filled, filled)
        self._waiting: dict[int, str] = {}  # by position: a later item may equal the earlier one
        self._bytes = 0

    def take(self, position: int, item: str, by_position: bool) -> list[Item]:
        """The items that are now known to be new: this one, one that has waited, or none."""
        if positions := self._positions.get(hash(item)):
            earlier = positions.pop(positions.index(position) if position in positions[:2] else 0)
            self._unmatched.pop(earlier, None)
            return [(earlier, self._stop_waiting(earlier))] if earlier in self._waiting else []
        filled = self._unmatched.get(position) if by_position else None
        if filled is None or not _filled(item) <= filled:
            return [(position, item)]
        self._waiting[position] = item
        self._bytes += len(item)
        self.changed += 1
        while len(self._waiting) > _MOST_WAITING or self._bytes > _WAITING_BYTES:
            self._bytes -= len(self._waiting.pop(next(iter(self._waiting))))
        return []

    def _stop_waiting(self, position: int) -> str:
        item = self._waiting.pop(position)
        self._bytes -= len(item)
        self.changed -= 1
        return item


def _filled(item: str) -> frozenset[str]:
    return frozenset(name for name, value in json.loads(item).items() if value not in EMPTY)
