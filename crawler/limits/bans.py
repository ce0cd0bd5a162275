"""Knows a ban from a passing refusal, and sets a rate that does not earn a second one.

A ban is a spell of refusals after a load that the site has answered. A site that allows so many
requests in a period seldom bans for less than that period. So the average rate from the start of
the load to the end of the ban is about what it allows, and the crawl comes back at half of that.
"""

import math
from dataclasses import dataclass

LEAST_ANSWERED = 50  # before a spell; a site that shuts us out sooner has not counted our requests
LEAST_REFUSED, LEAST_SECONDS = 3, 2.0  # in a spell; a rate limit lets a request through sooner
IDLE = 60.0  # seconds without an answer, after which a new load begins
UNSEEN = 600.0  # seconds without a request, after which a spell is taken to have ended long ago
SLOWEST = 1 / 60  # requests a second

# The rate grows by 1% a minute up to three quarters of that average, and then by 1% an hour.
COMEBACK, LIKELY_SAFE = 0.5, 0.75
GROWTH, SLOW_GROWTH = 0.01 / 60, 0.01 / 3600

# Of a spell that is under way, for the next run: times, and then counts.
_TIMES = ("began", "answered_at", "spell_began", "refused_at")
_COUNTS = ("answers", "refusals", "is_site_wide", "is_banned")


@dataclass(slots=True)
class BanTracker:
    rate: float = math.inf  # the most requests a second; infinite until there has been a ban
    average: float = math.inf  # from the start of the last banned load to the end of its ban
    spells: int = 0  # that have ended

    # The present load.
    began: float = math.inf
    answers: int = 0
    answered_at: float = -math.inf  # when the latest answered request was sent

    # The refusals since then.
    refusals: int = 0
    spell_began: float = math.inf
    refused_at: float = -math.inf
    is_site_wide: bool = False  # or else they may be the retries of a few bad pages
    is_banned: bool = False

    @property
    def is_in_spell(self) -> bool:
        """Whether the site has shut us out after a load: this is a ban, or may become one."""
        return self.is_site_wide and self.answers >= LEAST_ANSWERED

    def answered(self, sent: float) -> None:
        """Count a request that the site has answered properly, with a page or otherwise."""
        if self.refusals and sent >= self.spell_began:
            self._end_spell(sent)
        if not self.answers or sent - self.answered_at > IDLE + 1 / self.rate:
            self.began, self.answers = sent, 0
        elif self.rate < math.inf:  # counting in pages means that an idle domain does not grow
            self.rate += GROWTH if self.rate < LIKELY_SAFE * self.average else SLOW_GROWTH
        self.answers += 1
        self.answered_at = max(self.answered_at, sent)

    def refused(self, now: float, sent: float, is_site_wide: bool, may_be_outage: bool) -> None:
        """Count a refusal. The rate follows a ban as it goes on, since the run may end in it.

        A spell that may be an outage, as one of bare 503s, is a ban only if it is not the first.
        """
        if self.refusals and sent - self.refused_at > UNSEEN:
            self._end_spell(sent)
        if sent < self.answered_at or sent < self.refused_at:
            return  # it was on its way with others
        if not self.refusals:
            self.spell_began = sent
        self.refusals, self.refused_at = self.refusals + 1, now
        self.is_site_wide |= is_site_wide
        if self._is_long() and (self.spells or not may_be_outage):
            self.is_banned = True
            self._set_rate(now)

    def postpone(self, seconds: float) -> None:
        """Leave out time for which our own process has stood still."""
        self.began += seconds
        self.spell_began += seconds
        self.answered_at += seconds
        self.refused_at += seconds

    def learnt(self, origin: float) -> dict[str, float]:
        """What another run needs, with times counted from `origin`."""
        learnt = {"rate": self.rate, "average": self.average} if self.rate < math.inf else {}
        if self.is_in_spell:
            learnt |= {name: getattr(self, name) - origin for name in _TIMES}
            learnt |= {name: float(getattr(self, name)) for name in _COUNTS}
        return {f"ban_{name}": value for name, value in learnt.items()}

    def restore(self, learnt: dict[str, float], origin: float) -> None:
        self.rate = learnt.get("ban_rate", math.inf)
        self.average = learnt.get("ban_average", math.inf)
        if "ban_began" in learnt:
            for name in _TIMES:
                setattr(self, name, learnt[f"ban_{name}"] + origin)
            for name in _COUNTS:
                setattr(self, name, int(learnt[f"ban_{name}"]))
        elif self.is_in_spell:  # another worker has seen its end
            self.answers, self.refusals, self.is_site_wide, self.is_banned = 0, 0, False, False

    def _is_long(self) -> bool:
        lasted = self.refused_at - self.spell_began
        return self.is_in_spell and self.refusals >= LEAST_REFUSED and lasted >= LEAST_SECONDS

    def _end_spell(self, at: float) -> None:
        if self.is_banned:
            self._set_rate(at if at - self.refused_at <= UNSEEN else self.refused_at + IDLE)
        if self._is_long():
            self.spells, self.answers = self.spells + 1, 0
        elif at - self.refused_at > UNSEEN:
            self.answers = 0
        self.refusals, self.is_site_wide, self.is_banned = 0, False, False

    def _set_rate(self, ends: float) -> None:
        self.average = self.answers / (ends - self.began)
        self.rate = max(min(self.rate, COMEBACK * self.average), SLOWEST)
