"""Writes a page into the ledger: its done mark, its requests and its items, all at one moment."""

import logging
from collections import Counter
from collections.abc import Callable

from crawler.errors import Failure
from crawler.http.request import Request
from crawler.parsing.intake import Harvest
from crawler.parsing.state import StateKeeper
from crawler.pipelines import Rejected
from crawler.scheduler import Ticket
from crawler.store.batch import NOT_A_URL, START_URL, FinishedRequest, ItemRow, NewRequest, Reject
from crawler.store.ledger import Ledger
from crawler.store.metadata import Closing
from crawler.store.serializer import RequestSerializer, key_of
from crawler.store.states import RequestState

logger = logging.getLogger("crawler")

_WARNINGS_FOR_A_CAUSE = 3  # the rest are in the summary and in `crawler failures`


class Recorder:
    def __init__(
        self,
        ledger: Ledger,
        state: StateKeeper,
        recipes: RequestSerializer,
        redact: Callable[[str], str],
    ) -> None:
        self._ledger, self._state, self._recipes, self._redact = ledger, state, recipes, redact
        self._causes: Counter[str] = Counter()

    def spill(self, harvest: Harvest, publish: bool = False) -> None:
        """Hand on what a running callback has given. Its items stay hidden until it finishes."""
        self._state.notice_use()
        if harvest.found:
            self._ledger.add_found(harvest.found)
            harvest.found = {}
        if harvest.duplicates:
            self._ledger.tally("duplicates", harvest.duplicates)
        if harvest.items and (items := self._sift(harvest)):
            self._ledger.add_items(items, spill=not publish)
            harvest.spilled |= not publish
        harvest.size = harvest.duplicates = 0

    def finish(self, harvest: Harvest) -> None:
        self.spill(harvest, publish=True)
        pages = self._ledger.pages
        if harvest.spilled:
            pages.spilled.append(harvest.ticket.id)
        if closing := harvest.closing:
            pages.closing = pages.closing or Closing(
                self.clean(str(closing.reason), 200), closing.error
            )
            self._ledger.urgent.set()
        self.end(harvest.ticket, harvest.failure)

    def abandon(self, harvest: Harvest) -> None:
        """The page will be fetched again."""
        if harvest.spilled:
            self._ledger.void_spills(harvest.ticket.id)

    def end(self, ticket: Ticket, failure: Failure | None) -> None:
        landed = ticket.url.partition("#")[0] if ticket.history else None
        state, cause, detail = "started" if ticket.url == START_URL else "done", None, None
        if failure:
            state, cause, detail = failure.ending, *self._explain(ticket.first_url, failure)
        self._ledger.pages.finished.append(
            FinishedRequest(ticket.id, RequestState(state), ticket.trail(), landed, cause, detail)
        )

    def failed_aside(self, parent: Ticket, request: Request, domain: str, failure: Failure) -> None:
        """Account for a request that was never queued, such as an item's file."""
        key, recipe = key_of(request), self._recipes.serialize(request)
        row = NewRequest(key, request.url, domain, 0, parent.depth + 1, parent.id, recipe)
        cause, detail = self._explain(request.url, failure)
        self._ledger.add_found(
            {key: row._replace(state=RequestState(failure.ending), cause=cause, detail=detail)}
        )

    def not_a_url(self, parent: Ticket, text: str, detail: str) -> None:
        text = self.clean(text, 300)
        cause, detail = self._explain(text, Failure(NOT_A_URL, detail))
        key = f"invalid {detail[:200]} {text}"
        self._ledger.add_found(
            {
                key: NewRequest(
                    key, text, None, 0, 0, parent.id, None, RequestState.LOST, cause, detail
                )
            }
        )

    def clean(self, text: str, longest: int = 20_000) -> str:
        """Without secrets, and without what a database cannot hold as text."""
        return self._redact(text)[:longest].replace("\0", "").encode(errors="replace").decode()

    def _explain(self, url: str, failure: Failure) -> tuple[str, str]:
        cause, detail = self.clean(failure.cause, 200), self.clean(failure.detail)
        self._causes[cause] += 1
        loud = failure.ending == "lost" and self._causes[cause] <= _WARNINGS_FOR_A_CAUSE
        shown = detail.rstrip() if self._causes[cause] == 1 else ""
        logger.log(
            logging.WARNING if loud else logging.DEBUG,
            "%s %s: %s%s",
            *(failure.ending.title(), self._redact(url), cause, shown and "\n" + shown),
        )
        return cause, detail

    def _sift(self, harvest: Harvest) -> list[ItemRow]:
        ticket, repeats, kept = harvest.ticket, harvest.repeats, []
        domain = ticket.domain.name if ticket.host else ""
        for item in harvest.items:
            if isinstance(item, Rejected):
                self._reject(harvest, item)
            elif repeats and repeats[hash(item)]:
                repeats[hash(item)] -= 1
            else:
                kept.append((ticket.id, domain, item))
        harvest.items = []
        return kept

    def _reject(self, harvest: Harvest, item: Rejected) -> None:
        texts = self.clean(item.cause, 200), self.clean(item.detail), self.clean(item.item, 10**6)
        state = "lost" if item.lost else "dropped"
        self._ledger.pages.rejects.append(Reject(harvest.ticket.id, state, *texts))
        if item.lost:  # so that `crawler retry` runs the page again
            harvest.failure = harvest.failure or Failure(item.cause, item.detail)
