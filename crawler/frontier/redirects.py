"""What a redirect does to a queue entry: its URL, its domain and its key."""

from crawler.errors import Failure
from crawler.frontier.duplicates import DuplicateFilter
from crawler.frontier.entry import Attempt, QueueEntry, Redirect
from crawler.frontier.scheduler import Scheduler
from crawler.frontier.scope import Scope
from crawler.store.serializer import RequestSerializer
from crawler.targets.addresses import only_tidies


class Redirects:
    def __init__(
        self,
        scheduler: Scheduler,
        scope: Scope,
        serializer: RequestSerializer,
        duplicates: DuplicateFilter,
    ) -> None:
        self._scheduler, self._scope = scheduler, scope
        self._serializer, self._duplicates = serializer, duplicates

    def follow(self, attempt: Attempt, redirect: Redirect) -> Failure | None:
        """Point the entry at the next hop. Returns the reason if that must not be fetched."""
        entry, hop = attempt.entry, redirect.hop
        entry.asked_at = attempt.began
        if redirect.is_temporary and not only_tidies(entry.url, hop.url):
            entry.temporary_from = entry.temporary_from or entry.url
        if not entry.purpose.stored:
            entry.redirect(hop.url, None)
            entry.request = hop
            return None
        try:
            entry.redirect(hop.url, self._serializer.serialize(hop))
        except (TypeError, ValueError) as error:  # a middleware has put something into meta
            return Failure(str(error))
        return self._scope.check_redirect(entry, hop)

    def moves(self, entry: QueueEntry) -> bool:
        """Whether a redirect, or the way back from one, takes the entry to another domain."""
        return self._scheduler.domain_of(entry.host) != entry.domain.name

    def key_at(self, entry: QueueEntry, url: str) -> str:
        """The key that a redirected request would have had, had it asked for this URL."""
        first = entry.first_request or self._serializer.deserialize(url, 0, entry.first_serialized)
        return self._duplicates.identify(first.replace(url=url), entry.depth)[0]
