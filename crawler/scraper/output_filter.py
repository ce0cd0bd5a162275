"""Checks each value that a callback gives, and adds it to the callback's output.

It runs in the callback's own thread, as each value is yielded, so that later changes to that value
change nothing.
"""

from collections.abc import Callable
from typing import Any

from crawler import usercode
from crawler.errors import Failure
from crawler.frontier import CallbackOutput, Scope
from crawler.http import urls
from crawler.http.request import Request
from crawler.pipelines import Pipelines
from crawler.pipelines.items import size_of
from crawler.spiders.results import is_item
from crawler.store.batch import NewRequest
from crawler.store.serializer import RequestSerializer, key_of
from crawler.store.states import RequestState

_HIGHEST_PRIORITY = 2**53  # that a float, and so JSON, holds exactly


class OutputFilter:
    def __init__(
        self,
        scope: Scope,
        has_seen: Callable[[str], object],
        serializer: RequestSerializer,
        pipelines: Pipelines,
    ) -> None:
        self._scope, self._has_seen = scope, has_seen
        self._serializer, self._pipelines = serializer, pipelines

    def take(self, value: Any, output: CallbackOutput) -> bool:
        """Add one value. Returns whether the output has grown large enough to be spilled."""
        try:
            if isinstance(value, Request):
                output.count += 1
                key = key_of(value)
                if value.dont_filter:
                    key = output.unique_key(key)
                if self._has_seen(key) or key in output.requests:
                    output.duplicates += 1
                    return False
                self._take_request(key, value, output)
            elif value is not None:
                output.count += 1
                self._take_item(value, output)
        except Exception as error:  # one value that cannot be used costs no other
            output.failure = output.failure or _unusable(error)
        return output.is_large

    def _take_item(self, value: Any, output: CallbackOutput) -> None:
        if type(value) is not dict and not is_item(value):
            raise TypeError(
                f"A callback gave a {type(value).__name__}. "
                "Give a Request, or an item: a dict, a dataclass or a pydantic model."
            )
        item = self._pipelines.admit(value)
        output.items_given += 1
        output.raw_items.append(item)
        output.raw_size += size_of(item)

    def _take_request(self, key: str, request: Request, output: CallbackOutput) -> None:
        url, depth, parent = request.url, output.depth, output.entry.id
        domain, cause = self._scope.check(request, depth)
        if cause:
            key += " skipped"  # a key of its own, so that it may still be reached another way
            if key in output.requests:
                output.duplicates += 1
            url = url if len(url) <= urls.MAX_URL_LENGTH else url[:300]
            row = NewRequest(key, url, None, 0, depth, parent, None, RequestState.SKIPPED, cause)
        else:
            serialized = self._serializer.serialize(request)
            priority = max(-_HIGHEST_PRIORITY, min(request.priority, _HIGHEST_PRIORITY))
            row = NewRequest(key, url, domain, priority, depth, parent, serialized)
        output.requests[key] = row
        output.size += len(url) + len(row.serialized or "")


def _unusable(error: Exception) -> Failure:
    """The loss for a value that cannot be used. It has no traceback, which would be all ours."""
    return usercode.failure_from(error) if isinstance(error, Failure) else Failure(str(error))
