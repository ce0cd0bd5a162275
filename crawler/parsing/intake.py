"""Turns what a spider yields into rows for the store. It runs in the callback's own thread, as
each value is yielded, so later changes to that value change nothing."""

from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from crawler import usercode
from crawler.errors import CloseSpider, Failure
from crawler.http import urls
from crawler.http.request import Request
from crawler.pipelines import Pipelines
from crawler.scheduler import Ticket
from crawler.settings import Settings
from crawler.spiders.results import is_item
from crawler.store.batch import NewRequest
from crawler.store.ledger import Seen
from crawler.store.serializer import RequestSerializer, key_of
from crawler.store.states import RequestState

OFF_SITE = "off-site (not in allowed_domains)"
_SPILL_ROWS, _SPILL_BYTES = 1000, 2_000_000
_MOST_UNFILTERED = 300_000


@dataclass(slots=True)
class Harvest:
    """What one run of a callback has given and not yet handed on."""

    ticket: Ticket
    depth: int  # of the requests that it finds
    found: dict[str, NewRequest] = field(default_factory=dict)
    items: list[Any] = field(default_factory=list)
    size: int = 0
    duplicates: int = 0
    outputs: int = 0
    unfiltered: dict[int, int] = field(default_factory=dict)  # how often, by hash of the key
    spilled: bool = False
    repeats: Counter[int] | None = None  # hashes of the items from its last run
    failure: Failure | None = None
    closing: CloseSpider | None = None

    def unique(self, key: str) -> str:
        """A key that no other request has, yet the same if this callback runs again."""
        counts, hashed = self.unfiltered, hash(key)
        if hashed not in counts and len(counts) >= _MOST_UNFILTERED:
            return f"{key} {self.ticket.id}/{self.outputs}"  # this relies on the order of yields
        counts[hashed] = counts.get(hashed, 0) + 1
        return f"{key} {self.ticket.id}.{counts[hashed]}"

    @property
    def is_large(self) -> bool:
        return len(self.found) + len(self.items) >= _SPILL_ROWS or self.size > _SPILL_BYTES


class Intake:
    def __init__(
        self,
        settings: Settings,
        allowed: frozenset[str],
        recipes: RequestSerializer,
        pipelines: Pipelines,
        seen: Seen,
    ) -> None:
        self._settings, self._allowed = settings, allowed
        self._recipes, self._pipelines, self._seen = recipes, pipelines, seen
        self._place = lru_cache(maxsize=4096)(self._find_place)

    def take(self, output: Any, harvest: Harvest) -> bool:
        """Returns whether the harvest has grown large enough to be spilled."""
        try:
            if isinstance(output, Request):
                harvest.outputs += 1
                key, seen = key_of(output), self._seen
                if output.dont_filter:
                    key = harvest.unique(key)
                if key in seen.recent or key in seen.older or key in harvest.found:
                    harvest.duplicates += 1
                    return False
                self._admit(key, output, harvest)
            elif output is not None:
                harvest.outputs += 1
                self._take_item(output, harvest)
        except Exception as error:  # one value that cannot be used costs no other
            harvest.failure = harvest.failure or _unusable(error)
        return harvest.is_large

    def is_on_site(self, host: str) -> bool:
        return self._place(host)[1]

    def _take_item(self, output: Any, harvest: Harvest) -> None:
        if type(output) is not dict and not is_item(output):
            raise TypeError(
                f"A callback gave a {type(output).__name__}. "
                "Give a Request, or an item: a dict, a dataclass or a pydantic model."
            )
        item = self._pipelines.admit(output)
        harvest.items.append(item)
        harvest.size += len(item) if type(item) is str else 0

    def _admit(self, key: str, request: Request, harvest: Harvest) -> None:
        url, depth, deepest = request.url, harvest.depth, self._settings.max_depth
        domain, on_site = self._place(urls.host(url))
        cause = None
        if len(url) > urls.MAX_URL_LENGTH:
            url, cause = url[:300], f"URL of over {urls.MAX_URL_LENGTH} characters"
        elif not (on_site or request.dont_filter or depth == 0):
            cause = OFF_SITE
        elif deepest is not None and depth > deepest:
            cause = "deeper than max_depth"
        if cause:  # under a key of its own, so that it may still be reached another way
            key += " skipped"
            row = NewRequest(
                key, url, None, 0, depth, harvest.ticket.id, None, RequestState.SKIPPED, cause
            )
        else:
            recipe = self._recipes.serialize(request)
            priority = max(-(2**53), min(request.priority, 2**53))
            row = NewRequest(key, url, domain, priority, depth, harvest.ticket.id, recipe)
            harvest.size += len(recipe or "")
        harvest.duplicates += key in harvest.found
        harvest.found[key] = row

    def _find_place(self, host: str) -> tuple[str, bool]:
        on_site = not self._allowed or not self._allowed.isdisjoint(urls.parents(host))
        return self._settings.domain_of(host), on_site


def _unusable(error: Exception) -> Failure:
    """The error arose after the yield, so a traceback would show only our own code."""
    return usercode.failure_from(error) if isinstance(error, Failure) else Failure(str(error))
