"""Pages that a process was working on as it died. One that keeps killing it is given up."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from crawler import crash_marks
from crawler.errors import Crashed
from crawler.frontier.buffer import WriteBuffer
from crawler.frontier.entry import QueueEntry
from crawler.store.batch import CommitResult, WriteBatch
from crawler.store.shared_state import Shared
from crawler.store.store import Store

MOST_CRASHES = 3


class Suspects:
    def __init__(self, buffer: WriteBuffer) -> None:
        self.crashes: dict[int, int] = {}  # by request
        # Held while one is scraped, so that the next crash cannot be put down to another too.
        self.alone = asyncio.Lock()
        self._buffer = buffer

    def check(self, entry: QueueEntry) -> None:
        """Raise if the page is to be given up. `crawler retry` then counts from nothing."""
        if self.crashes[entry.id] >= MOST_CRASHES:
            self._buffer.batch.shared[Shared.CRASHES, str(entry.id)] = None
            raise Crashed(
                f"the process died {MOST_CRASHES} times while working on it",
                "It may have run out of memory, or crashed or hung in native code.",
            )

    def restore(self, stored: Iterable[Sequence[str]]) -> None:
        self.crashes |= {int(request): int(count or 0) for request, count in stored}

    def prepare(self, batch: WriteBatch, now: float, full: bool) -> None:
        """Crashes are counted by `count_crashes`."""

    def apply(self, result: CommitResult, now: float) -> None:
        self.restore(row[1:] for row in result.shared if row[0] == Shared.CRASHES)


def count_crashes(store: Store, folder: Path) -> bool:
    """Count the pages that dead processes have marked. Returns whether there were any."""
    if not (deaths := Counter(map(str, crash_marks.collect(folder)))):
        return False
    with store.database.transaction():
        deaths.update({page: int(store.shared(Shared.CRASHES, page) or 0) for page in deaths})
        store.share({(Shared.CRASHES, page): str(count) for page, count in deaths.items()})
    return True
