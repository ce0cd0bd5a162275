"""How workers divide a domain's budget. The slots that they hold never add up to more than it."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

# Starts that are further apart than this stay evenly spaced only if one worker makes them all.
DIVISIBLE_INTERVAL = 0.02


class Divisible(IntEnum):
    """What a worker knows of whether several may ask a domain at once. One NO settles it."""

    NO = -1
    UNKNOWN = 0
    YES = 1


class Share(NamedTuple):
    worker: int
    slots: int
    divisible: Divisible
    urgent: bool


class ShareRequest(NamedTuple):
    budget: int
    in_use: int  # slots that the worker may be using until it hears the result
    divisible: Divisible
    urgent: bool  # a callback waits for a request

    def share(self, worker: int, granted: int = 0) -> Share:
        """What the worker holds: its grant, or more until it says that those are out of use."""
        return Share(worker, max(granted, self.in_use), self.divisible, self.urgent)


def grant(worker: int, request: ShareRequest, shares: Sequence[Share]) -> int:
    """The slots that `worker` may use: its fair part, as far as the others have let go of it."""
    others = [share for share in shares if share.worker != worker]
    everyone = [request.share(worker), *others]
    views = {share.divisible for share in everyone}
    parts = request.budget if Divisible.YES in views and Divisible.NO not in views else 1
    # With too few parts for all, they go to those who wait for one, and then to those who have one.
    everyone.sort(key=lambda share: (not share.urgent, not share.slots))
    owners = sorted(share.worker for share in everyone[:parts])
    free = request.budget - sum(share.slots for share in others)
    if worker not in owners or (parts == 1 and free < request.budget):
        return 0
    fair, left_over = divmod(request.budget, len(owners))
    if owners.index(worker) < left_over:
        fair += 1
    return max(0, min(fair, free))
