"""How long one request waits before it is tried again."""

import random

FIRST_WAIT = 0.5
LONGEST_WAIT = 30.0


def backoff(failures: int) -> float:
    """Seconds that double with each failure. Jitter parts requests that failed together."""
    return min(LONGEST_WAIT, FIRST_WAIT * 2.0 ** min(failures - 1, 16)) * random.uniform(0.75, 1.25)
