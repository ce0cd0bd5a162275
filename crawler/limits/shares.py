"""How workers divide a domain's budget. The slots that they hold never add up to more than it."""

from collections.abc import Sequence
from typing import NamedTuple

# Starts that are further apart than this stay evenly spaced only if one worker makes them all.
DIVISIBLE_INTERVAL = 0.02


class Ask(NamedTuple):
    budget: int
    in_use: int  # slots that the worker may be using until it hears the answer
    divisible: bool  # known only once robots.txt has been read
    urgent: bool  # a callback waits for a request


class Holding(NamedTuple):
    worker: int
    slots: int
    divisible: bool
    urgent: bool


def grant(worker: int, ask: Ask, holdings: Sequence[Holding]) -> int:
    """The slots that `worker` may use: its fair part, as far as the others have let go of it."""
    others = [holding for holding in holdings if holding.worker != worker]
    everyone = [*others, Holding(worker, ask.in_use, ask.divisible, ask.urgent)]
    if ask.budget >= len(everyone) and any(holding.divisible for holding in everyone):
        rank = sum(holding.worker < worker for holding in others)
        fair = ask.budget // len(everyone) + (rank < ask.budget % len(everyone))
        return max(0, min(fair, ask.budget - sum(holding.slots for holding in others)))
    owner = max(
        everyone, key=lambda holding: (holding.urgent, holding.slots, holding.worker == worker)
    )
    free = not any(holding.slots for holding in others)
    return ask.budget if owner.worker == worker and free else 0
