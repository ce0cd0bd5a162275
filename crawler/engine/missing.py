"""Finds out whether a site's 404s and catch-alls can be believed, by asking again for a few.

Each is skipped in doubt. Once the site proves to have said "not found" of a page that it has, they
are all queued again, and each later one gets a second try.
"""

from dataclasses import dataclass

from crawler.budget import MemoryBudget
from crawler.errors import Failure
from crawler.frontier import Attempt, Domain, Frontier
from crawler.limits.breaker import ProbePage
from crawler.store.batch import UNSAMPLED, Doubt
from crawler.store.keys import digest


@dataclass
class MissingPages:
    frontier: Frontier
    page_budget: MemoryBudget

    def add(self, attempt: Attempt, is_404: bool, run: float) -> None:
        """Count a missing page. A 404 is sampled where it came, and any other at its first URL."""
        entry, domain = attempt.entry, attempt.domain
        if not entry.purpose.stored or not entry.began_as_get:
            return
        names = [_unsampled(attempt)] if entry.rechecked else [_unsampled(attempt), _all(domain)]
        # What an errback makes of it is held back, as it may be wrong.
        entry.doubts += (Doubt(tuple(names), holds=attempt.request.errback is not None),)
        if not attempt.request.save_to:
            page = ProbePage(entry.url, entry.serialized) if is_404 else ProbePage(*entry.first)
            domain.wrong_pages.add_missing(attempt.callback, page, run)

    async def sample(self, attempt: Attempt) -> bool:
        """Ask again for one missing page, if that is due. Returns whether it has come.

        Call it only once a page of the same callback has shown that any spell is over.
        """
        domain = attempt.domain
        if not (page := domain.wrong_pages.take_sample(attempt.callback)):
            return False
        self.page_budget.release(attempt)
        try:
            await self.frontier.recheck(page)
        except Failure:
            domain.wrong_pages.expect_gaps()
            self.frontier.settle_doubt(_unsampled(attempt), is_wrong=False)
            return False
        self.frontier.settle_doubt(_unsampled(attempt), is_wrong=True)
        self.distrust(domain)
        return True

    def distrust(self, domain: Domain) -> None:
        if not domain.wrong_pages.is_unreliable:
            domain.wrong_pages.is_unreliable = True
            self.frontier.settle_doubt(_all(domain), is_wrong=True)

    async def page_came(self, attempt: Attempt) -> None:
        attempt.domain.wrong_pages.add_page(attempt.callback, attempt.sent)
        await self.sample(attempt)


def _all(domain: Domain) -> str:
    """The name of the doubt about all of a domain's missing pages that have had only one try."""
    return digest(domain.name)


def _unsampled(attempt: Attempt) -> str:
    return f"{UNSAMPLED}{digest(attempt.domain.name, attempt.callback)}"
