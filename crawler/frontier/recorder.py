"""Turns what callbacks give, and how requests end, into rows of the write batch."""

from collections.abc import Callable

from crawler.errors import CloseSpider, Failure
from crawler.events import Events, RequestFailed
from crawler.frontier.buffer import WriteBuffer
from crawler.frontier.duplicates import DuplicateFilter
from crawler.frontier.entry import QueueEntry
from crawler.frontier.output import CallbackOutput
from crawler.store.batch import FinishedRequest, ItemRow, NewRequest, Pages
from crawler.store.metadata import Closing
from crawler.store.states import RequestState


class Recorder:
    def __init__(
        self,
        buffer: WriteBuffer,
        duplicates: DuplicateFilter,
        redact: Callable[[str], str],
        events: Events,
    ) -> None:
        self._buffer, self._duplicates = buffer, duplicates
        self._redact, self._events = redact, events

    def add_requests(self, output: CallbackOutput) -> None:
        """Move the output's requests to the batch."""
        if output.requests:
            self._duplicates.add(output.requests)
            self._buffer.add_requests(output.requests.values())
            output.requests = {}
        if output.links:
            self._buffer.add_links(output.entry.id, output.links)
            output.links = set()
        if output.duplicates:
            self._buffer.batch.counts["tally", "duplicates"] += output.duplicates
            output.duplicates = 0

    def add_failed(self, row: NewRequest, failure: Failure) -> None:
        """Add a request that has failed without ever being queued."""
        state, cause, detail = self._announce(row.url, failure)
        self._buffer.add_requests([row._replace(state=state, cause=cause, detail=detail)])

    def take_items(self, output: CallbackOutput) -> Pages:
        """Move the output's items and rejects out of it."""
        entry, clean = output.entry, self.clean
        domain = "" if entry.is_start else entry.domain.name
        items = [ItemRow(entry.id, domain, item, position) for position, item in output.items]
        pages = Pages(items=items, size=output.size)
        for each in output.rejects:
            cause, detail = clean(each.cause, 200), clean(each.detail)
            item = clean(each.item, 10**6)
            pages.rejects.append(each._replace(cause=cause, detail=detail, item=item))
        output.items, output.rejects, output.size = [], [], 0
        return pages

    def finish(self, entry: QueueEntry, failure: Failure | None, pages: Pages) -> None:
        """Add a request's end to the pages that commit with it."""
        pages.finished.append(row := self._finished(entry, failure))
        pages.size += len(row.detail or "")
        if entry.doubts:
            pages.doubts += [(entry.id, doubt) for doubt in entry.doubts]

    def _finished(self, entry: QueueEntry, failure: Failure | None) -> FinishedRequest:
        final_url = entry.url.partition("#")[0] if entry.history else None
        if failure:
            state, cause, detail = self._announce(entry.first_url, failure)
            return FinishedRequest(entry.id, state, entry.retry_state(), final_url, cause, detail)
        state = RequestState.STARTED if entry.is_start else RequestState.DONE
        return FinishedRequest(entry.id, state, entry.retry_state(), final_url, None, None)

    def closing(self, closing: CloseSpider) -> Closing:
        return Closing(self.clean(str(closing.reason), 200), closing.error)

    def clean(self, text: str, longest: int = 20_000) -> str:
        """The text without secrets, and without what a database cannot hold."""
        return self._redact(text)[:longest].replace("\0", "").encode(errors="replace").decode()

    def _announce(self, url: str, failure: Failure) -> tuple[RequestState, str, str]:
        """Emit the failure's event, and return its state, cause and detail as they are stored."""
        state = RequestState.LOST if failure.is_loss else RequestState.SKIPPED
        cause, detail = self.clean(failure.cause, 200), self.clean(failure.detail)
        self._events.emit(RequestFailed(self._redact(url), state, cause, detail))
        return state, cause, detail
