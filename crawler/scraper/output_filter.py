"""Checks each value that a callback gives, and adds it to the callback's output.

It runs in the callback's own thread, as each value is yielded, so that later changes to that value
change nothing.
"""

from collections.abc import Iterable
from typing import Any

from crawler import usercode
from crawler.errors import Failure
from crawler.frontier import CallbackOutput, Scope
from crawler.frontier.duplicates import DuplicateFilter, Identity
from crawler.http import urls
from crawler.http.links import LinkRequests
from crawler.http.request import Request
from crawler.pipelines import Pipelines
from crawler.pipelines.items import size_of
from crawler.spiders.results import is_item
from crawler.store.batch import TOO_DEEP, NewRequest
from crawler.store.serializer import RequestSerializer
from crawler.store.states import RequestState

_HIGHEST_PRIORITY = 2**53  # that a float, and so JSON, holds exactly


class OutputFilter:
    def __init__(
        self,
        scope: Scope,
        duplicates: DuplicateFilter,
        serializer: RequestSerializer,
        pipelines: Pipelines,
    ) -> None:
        self._scope, self._duplicates = scope, duplicates
        self._serializer, self._pipelines = serializer, pipelines

    def take(self, values: Iterable[Any], output: CallbackOutput) -> bool:
        """Add values. Returns True, with the rest unread, once the output should be spilled."""
        filtered = None
        for value in values:
            if value is None:
                continue
            output.count += 1
            try:
                if isinstance(value, Request):
                    self._take_request(value, output)
                    # What the callback is handing on by `yield from`, or has returned.
                    source = getattr(values, "gi_yieldfrom", values)
                    if source is not filtered and isinstance(source, LinkRequests):
                        self._skip_known(filtered := source, output)
                else:
                    self._take_item(value, output)
            except Exception as error:  # one value that cannot be used costs no other
                output.failure = output.failure or _unusable(error)
            if output.is_large:
                return True
        return False

    def _skip_known(self, links: LinkRequests, output: CallbackOutput) -> None:
        """Count known links as duplicates without making their requests, which no user code sees.

        Most of a page's links are known. Under `max_depth` each one must be recorded.
        """
        if not self._scope.limits_depth:
            known = self._duplicates.drop_known(links)
            output.count, output.duplicates = output.count + known, output.duplicates + known

    def _take_item(self, value: Any, output: CallbackOutput) -> None:
        if type(value) is not dict and not is_item(value):
            raise TypeError(
                f"A callback gave a {type(value).__name__}. "
                "Give a Request, or an item: a dict, a dataclass or a pydantic model."
            )
        item = self._pipelines.admit(value)
        output.has_items = True
        output.raw_items.append(item)
        output.raw_size += size_of(item)

    def _take_request(self, request: Request, output: CallbackOutput) -> None:
        key, use = self._duplicates.identify(request, output.depth)
        if request.dont_filter:
            key = output.unique_key(key)
        if self._scope.limits_depth:
            output.links.add(key)
        if use in self._duplicates.uses(key) or (key, use) in output.requests:
            output.duplicates += 1
        else:
            self._add_row((key, use), request, output)

    def _add_row(self, identity: Identity, request: Request, output: CallbackOutput) -> None:
        key, url, depth, parent = identity[0], request.url, output.depth, output.entry.id
        domain, cause = self._scope.check(request, depth)
        state = RequestState.SKIPPED if cause else RequestState.QUEUED
        if cause in (None, TOO_DEEP):  # a shorter way may bring it within reach
            serialized = self._serializer.serialize(request)
            priority = max(-_HIGHEST_PRIORITY, min(request.priority, _HIGHEST_PRIORITY))
            row = NewRequest(key, url, domain, priority, depth, parent, serialized, state, cause)
        else:
            # A key of its own, so that it may still be reached another way.
            identity = f"{key} skipped", None
            if identity in output.requests:
                output.duplicates += 1
            url = url if len(url) <= urls.MAX_URL_LENGTH else url[:300]
            row = NewRequest(identity[0], url, None, 0, depth, parent, None, state, cause)
        output.requests[identity] = row
        output.size += len(url) + len(row.serialized or "")


def _unusable(error: Exception) -> Failure:
    """The loss for a value that cannot be used. It has no traceback, which would be all ours."""
    return usercode.failure_from(error) if isinstance(error, Failure) else Failure(str(error))
