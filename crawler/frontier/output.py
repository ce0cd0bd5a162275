"""What one run of a callback has given, and has not yet handed to the frontier."""

from dataclasses import dataclass, field
from typing import Any

from crawler.errors import CloseSpider, Failure
from crawler.frontier.duplicates import Identity
from crawler.frontier.entry import QueueEntry
from crawler.frontier.repeats import Item, Repeats
from crawler.frontier.spider_state import StateUser
from crawler.store.batch import NewRequest, Reject

SPILL_ROWS, SPILL_BYTES = 1000, 2_000_000
_MOST_UNFILTERED = 300_000


@dataclass(slots=True)
class CallbackOutput:
    entry: QueueEntry
    state_user: StateUser
    repeats: Repeats | None = None  # if it has run before

    requests: dict[Identity, NewRequest] = field(default_factory=dict)
    items: list[Item] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    size: int = 0  # about the bytes of those three
    raw_items: list[Any] = field(default_factory=list)  # before the pipelines
    raw_size: int = 0
    duplicates: int = 0
    links: set[str] = field(default_factory=set)  # under `max_depth`: every request's key

    count: int = 0  # of all the values that it has given
    has_items: bool = False
    position: int = 0  # of the next item that comes out of the pipelines
    spilled: bool = False  # whether a part of it has gone to the store before its end
    fetching: int = 0  # requests that it awaits
    fetched: int = 0
    failure: Failure | None = None
    closing: CloseSpider | None = None
    _unfiltered: dict[int, int] = field(default_factory=dict)  # how often, by hash of the key

    @property
    def depth(self) -> int:
        """The depth of the requests that it gives."""
        return 0 if self.entry.is_start else self.entry.depth + 1

    @property
    def is_large(self) -> bool:
        """Whether it should be spilled to the store before the callback goes on."""
        rows = len(self.requests) + len(self.raw_items) + len(self.items) + len(self.rejects)
        return rows + len(self.links) >= SPILL_ROWS or self.size + self.raw_size > SPILL_BYTES

    def progress(self) -> int | None:
        """A number that grows as the callback works, or None while it waits for a request."""
        return None if self.fetching else self.count + self.fetched

    @property
    def name(self) -> str:
        """With `request` and `progress`, this makes it a subject for the supervisor."""
        return self.entry.first_url

    @property
    def request(self) -> int:
        return 0 if self.entry.is_start else self.entry.id

    def unique_key(self, key: str) -> str:
        """A key that no other request has, yet the same if this callback runs again."""
        counts, hashed = self._unfiltered, hash(key)
        if hashed not in counts and len(counts) >= _MOST_UNFILTERED:
            return f"{key} {self.entry.id}/{self.count}"  # this relies on the order of yields
        counts[hashed] = counts.get(hashed, 0) + 1
        return f"{key} {self.entry.id}.{counts[hashed]}"
