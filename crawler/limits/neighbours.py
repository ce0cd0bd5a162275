"""Lets domains that seem to be behind one limit take turns, since each would starve the others.

Domains are neighbours if they refuse in the same words. One is crowded out if it is refused again
and again at its start, although it has hardly sent anything. Each such domain then gets turns of
its own, and the neighbours that have found a limit share one between them.
"""

import math
from dataclasses import dataclass, field

from crawler.limits.limiter import Limiter

TURN, SILENCE = 10.0, 1.0  # seconds; the silence between two turns lets the site's limit recover
UNHURRIED = 0.35  # seconds since a domain's last start, after which its own pace explains little
EARLY, SETTLED = 10, 30  # pages
_HEAD_START = 0.01  # seconds that a party gets over the one which has had the turn after it


@dataclass(eq=False)
class Neighbourhood:
    """The turns of the domains that refuse alike. A party is one of them, or None for the rest."""

    wording: int = 0  # a checksum of how they refuse
    has_limit: bool = False  # whether any has given pages, and then found a limit
    last_start: float = -math.inf
    turn_began: float = -math.inf
    is_awaited: bool = False  # whether another party has asked for the turn
    parties: list[object] = field(default_factory=list)  # the latest to have the turn is last

    def ready_at(self, party: object) -> float:
        if not self.parties:
            return -math.inf
        if party is not self.parties[-1]:
            self.is_awaited = True
        elif not (self.is_awaited and self.last_start > self.turn_began + TURN):
            return -math.inf
        place = self.parties.index(party) if party in self.parties else -1
        return self.last_start + SILENCE + (place + 1) * _HEAD_START

    def start(self, party: object, now: float) -> None:
        if party not in self.parties[-1:] or now >= self.last_start + SILENCE:
            self.parties = [*(other for other in self.parties[-20:] if other is not party), party]
            self.turn_began, self.is_awaited = now, False
        self.last_start = now


@dataclass(eq=False)
class Neighbour:
    """One domain's part in a neighbourhood."""

    limiter: Limiter
    among: Neighbourhood
    unexplained: int = 0  # refusals

    def refused(self, sent: float) -> None:
        limiter = self.limiter
        self.among.has_limit |= bool(limiter.served) and limiter.is_held_back
        if self._is_crowded_out() and sent == self.among.turn_began:
            self.unexplained = 0  # the others were silent
        elif limiter.served < EARLY and limiter.last_gap >= UNHURRIED:
            self.unexplained += 1

    def ready_at(self) -> float:
        return self.among.ready_at(self._party()) if self._takes_turns() else -math.inf

    def start(self, now: float) -> None:
        if self._takes_turns():
            self.among.start(self._party(), now)

    def _is_crowded_out(self) -> bool:
        """One that goes at full speed in its own turns is behind no limit."""
        limiter = self.limiter
        return self.unexplained > 1 and (limiter.served < SETTLED or limiter.is_held_back)

    def _takes_turns(self) -> bool:
        return self.among.has_limit and (self._is_crowded_out() or self.limiter.is_held_back)

    def _party(self) -> object:
        return self if self._is_crowded_out() else None
