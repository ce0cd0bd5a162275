"""Knows a ban from a passing refusal, and sets a rate that does not earn a second one.

A ban is a spell of refusals after a load that the site has answered. A site that allows so many
requests in a period seldom bans for less than that period. So the average rate from the start of
the load to the end of the ban is about what it allows, and the crawl comes back at half of that.
"""

import math
from dataclasses import dataclass

LEAST_ANSWERED = 50  # before a spell; a site that shuts us out sooner has not counted our requests
LEAST_REFUSED, LEAST_SECONDS = 4, 2.0  # in a spell; a rate limit lets a request through sooner
IDLE = 60.0  # seconds without an answer, after which a new load begins
SLOWEST = 1 / 60  # requests a second

# The rate grows by 1% a minute up to three quarters of that average, and then by 1% an hour.
COMEBACK, LIKELY_SAFE = 0.5, 0.75
GROWTH, SLOW_GROWTH = 0.01 / 60, 0.01 / 3600


@dataclass(slots=True)
class BanTracker:
    rate: float = math.inf  # the most requests a second; infinite until there has been a ban
    average: float = math.inf  # from the start of the last banned load to the end of its ban

    first_spell: float = math.inf  # when it began

    # The present load.
    began: float = math.inf
    answers: int = 0
    answered_at: float = -math.inf  # when the latest answered request was sent

    # The refusals since then.
    refusals: int = 0
    spell_began: float = math.inf
    refused_at: float = -math.inf
    is_banned: bool = False

    def answered(self, sent: float) -> None:
        """Count a request that the site has answered properly, with a page or otherwise."""
        if self.refusals and sent >= self.spell_began:
            if self.is_banned:
                self._set_rate(sent)
            if self.is_banned or self.first_spell == self.spell_began:
                self.answers = 0
            self.refusals, self.is_banned = 0, False
        if not self.answers or sent - self.answered_at > IDLE + 1 / self.rate:
            self.began, self.answers = sent, 0
        elif self.rate < math.inf:  # counting in pages means that an idle domain does not grow
            self.rate += GROWTH if self.rate < LIKELY_SAFE * self.average else SLOW_GROWTH
        self.answers += 1
        self.answered_at = max(self.answered_at, sent)

    def refused(self, now: float, sent: float, may_be_outage: bool) -> None:
        """Count a refusal. The rate follows a ban as it goes on, since the run may end in it.

        A spell that may be an outage, as one of bare 503s, is a ban only if it is not the first.
        """
        if sent < self.answered_at or sent < self.refused_at:
            return  # it was on its way with others
        if not self.refusals:
            self.spell_began = sent
        self.refusals, self.refused_at = self.refusals + 1, now
        is_spell = self.refusals >= LEAST_REFUSED and sent - self.spell_began >= LEAST_SECONDS
        if is_spell and self.answers >= LEAST_ANSWERED:
            self.first_spell = min(self.first_spell, self.spell_began)
            if not may_be_outage or self.first_spell < self.spell_began:
                self.is_banned = True
                self._set_rate(now)

    def postpone(self, seconds: float) -> None:
        """Leave out time for which our own process has stood still."""
        self.began += seconds
        self.first_spell += seconds
        self.spell_began += seconds
        self.answered_at += seconds

    def learnt(self) -> dict[str, float]:
        return {"ban_rate": self.rate, "ban_average": self.average} if self.rate < math.inf else {}

    def restore(self, learnt: dict[str, float]) -> None:
        self.rate = learnt.get("ban_rate", math.inf)
        self.average = learnt.get("ban_average", math.inf)

    def _set_rate(self, ends: float) -> None:
        self.average = self.answers / (ends - self.began)
        self.rate = max(min(self.rate, COMEBACK * self.average), SLOWEST)
