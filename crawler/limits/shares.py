"""How workers divide a domain's budget. The slots that they hold never add up to more than it."""

from collections.abc import Sequence
from typing import NamedTuple

# Starts that are further apart than this stay evenly spaced only if one worker makes them all.
DIVISIBLE_INTERVAL = 0.02


class Holding(NamedTuple):
    worker: int
    slots: int
    divisible: bool
    urgent: bool


class Ask(NamedTuple):
    budget: int
    in_use: int  # slots that the worker may be using until it hears the answer
    divisible: bool  # known only once robots.txt has been read
    urgent: bool  # a callback waits for a request

    def holding(self, worker: int, granted: int = 0) -> Holding:
        """A slot is free for others only once its worker has said that it is out of use."""
        return Holding(worker, max(granted, self.in_use), self.divisible, self.urgent)


def grant(worker: int, ask: Ask, holdings: Sequence[Holding]) -> int:
    """The slots that `worker` may use: its fair part, as far as the others have let go of it."""
    others = [holding for holding in holdings if holding.worker != worker]
    everyone = [ask.holding(worker), *others]
    parts = ask.budget if any(holding.divisible for holding in everyone) else 1
    # With too few parts for all, they go to those who wait for one, and then to those who have one.
    everyone.sort(key=lambda holding: (not holding.urgent, not holding.slots))
    owners = sorted(holding.worker for holding in everyone[:parts])
    free = ask.budget - sum(holding.slots for holding in others)
    if worker not in owners or (parts == 1 and free < ask.budget):
        return 0
    fair = ask.budget // len(owners) + (owners.index(worker) < ask.budget % len(owners))
    return max(0, min(fair, free))
