"""Finds out whether a site's 404s and catch-alls can be believed, by asking again for a few.

Each is skipped in doubt, and now and then a few are queued again. Once the site proves to have
said "not found" of a page that it has, they all are, and each later one gets a second try.
"""

from dataclasses import dataclass

from crawler.frontier import Attempt, Domain, Frontier, QueueEntry
from crawler.store.batch import UNSAMPLED, Doubt, MissingSample
from crawler.store.keys import digest


@dataclass
class MissingPages:
    frontier: Frontier

    def add(self, attempt: Attempt, run: float) -> None:
        """Count a request that is about to be skipped as missing."""
        entry, domain = attempt.entry, attempt.domain
        if entry.purpose.stored and entry.began_as_get:
            # What an errback makes of it is held back, as it may be wrong.
            has_errback = attempt.request.errback is not None
            entry.doubts += (Doubt((_unsampled(attempt), _all(domain)), holds=has_errback),)
            domain.wrong_pages.add_missing(attempt.callback, entry.id, run)

    def sample(self, attempt: Attempt) -> bool:
        """Queue a few skipped requests again, if a sample is due. True if this one is among them.

        Call it only once a page of the same callback has shown that any spell is over.
        """
        if requests := attempt.domain.wrong_pages.take_sample(attempt.callback):
            self.frontier.doubts.sample_missing(MissingSample(requests, _unsampled(attempt)))
        return attempt.entry.id in requests

    def page_came(self, attempt: Attempt) -> None:
        """Draw what follows from a page: that a spell is over, or that this one was not gone."""
        entry = attempt.entry
        if entry.misses:
            self.distrust(self.frontier.domain_for(entry.first_url))
        if entry.shared_target:
            self._declare_gate_if_left(entry)
        if attempt.domain.wrong_pages.has_any:
            attempt.domain.wrong_pages.add_page(attempt.callback, attempt.sent)
            self.sample(attempt)

    def distrust(self, domain: Domain) -> None:
        domain.wrong_pages.is_unreliable = True
        self.frontier.doubts.retry_missing(_all(domain))

    def _declare_gate_if_left(self, entry: QueueEntry) -> None:
        """Take a page for a gate if this request was a duplicate there, and now has its own."""
        present = {name for doubt in entry.doubts for name in doubt.names}
        if present.isdisjoint(entry.shared_target):
            for name in entry.shared_target:
                self.frontier.doubts.declare_gate(name)


def _all(domain: Domain) -> str:
    """The name of the doubt about all of a domain's missing pages."""
    return digest(domain.name)


def _unsampled(attempt: Attempt) -> str:
    return f"{UNSAMPLED}{digest(attempt.domain.name, attempt.callback)}"
