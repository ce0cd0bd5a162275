"""Makes the garbage collector run less often during a crawl.

Pages are freed without its help, yet their many short-lived objects would set it off all the time.
"""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_THRESHOLD = 20_000
_lock = threading.Lock()
_before: list[int] = []  # one entry a crawl; the first is the program's own threshold


@contextmanager
def fewer_collections() -> Iterator[None]:
    with _lock:
        _before.append(threshold := gc.get_threshold()[0])
        gc.set_threshold(threshold and max(threshold, _THRESHOLD))
    try:
        yield
    finally:
        with _lock:
            gc.set_threshold(_before.pop())
