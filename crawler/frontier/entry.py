"""A request in memory. Its queue entry lasts until it ends, and an attempt for one try."""

import json
import math
import time
from asyncio import Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from crawler.frontier.purposes import PAGE, Purpose
from crawler.http import urls
from crawler.http.request import Request, is_repeatable, options_of
from crawler.http.response import Response
from crawler.limits.breaker import Symptom
from crawler.store.batch import START_URL, Doubt
from crawler.store.database import Row
from crawler.store.keys import callback_of
from crawler.store.serializer import fields_in

if TYPE_CHECKING:
    from crawler.downloader.transport import WireRequest
    from crawler.frontier.domain import Domain


@dataclass(slots=True, eq=False)
class QueueEntry:
    url: str
    serialized: str | None = None
    id: int = 0  # of its row in the store
    priority: int = 0
    depth: int = 0
    referrer: str | None = None

    # The retry state, which is stored as it changes.
    history: tuple[str, ...] = ()  # the URLs that have redirected it
    temporary_from: str | None = None  # the first that did so temporarily, and not to tidy the URL
    failures: int = 0  # retries used
    refusals: int = 0  # retries that cost none of those
    last_failed: float = -math.inf
    misses: int = 0  # 404s and catch-alls that were not put down to an outage
    shared_target: tuple[str, ...] = ()  # the names of a page that it was a duplicate at
    restarts: int = 0  # how often it has gone back to its first URL
    logins: int = 0  # that it has waited for, after the first
    login: int = 0  # the number of the one that it was last sent with
    not_before: float = 0  # on the wall clock
    rerun: bool = False  # its callback has run before, and items from then are in the log

    purpose: Purpose = PAGE
    request: Request | None = None  # in place of `serialized`, where it is not stored
    waiter: Future[Any] | None = None  # for its response, where it is not stored
    awaited_in: Domain | None = None  # the domain of the page that waits for it
    awaited_by: QueueEntry | None = None  # that page
    leads_to: str | None = None  # for a probe: where its page was redirected to
    symptom: Symptom | None = None  # of its last failure
    asked_at: float = -math.inf  # when its first URL was last sent
    first_failed: float = math.inf
    doubts: tuple[Doubt, ...] = ()  # about the pages that this try has got, awaited ones too
    cache_keys: tuple[bytes, ...] = ()  # of the responses that it has had
    order: int = 0  # among entries of the same priority
    first_serialized: str | None = None  # as it was before any redirect
    first_request: Request | None = None
    is_start: bool = field(init=False)  # whether it stands for the spider's start()
    size: int = field(init=False)  # about its bytes, as it was made
    host: str = field(init=False)
    domain: Domain = field(init=False)

    def __post_init__(self) -> None:
        self.is_start = self.url == START_URL
        self.host = "" if self.is_start else urls.host(self.url)
        self.size = len(self.url) + len(self.serialized or "")

    @classmethod
    def from_row(cls, row: Row) -> QueueEntry:
        id, url, serialized, priority, depth, referrer, retry_state = row
        entry = cls(url, serialized, id, priority, depth, referrer)
        if retry_state:
            entry._restore(json.loads(retry_state))
        return entry

    @property
    def is_abandoned(self) -> bool:
        """Whether the code that awaited it has stopped waiting."""
        return self.waiter is not None and self.waiter.done()

    @property
    def has_failed(self) -> bool:
        return bool(self.failures or self.refusals or self.misses or self.restarts or self.logins)

    @property
    def is_on_detour(self) -> bool:
        """Whether a temporary redirect has led it to another URL of the same host."""
        return bool(self.temporary_from) and self.host == urls.host(self.first_url)

    @property
    def first_url(self) -> str:
        return self.history[0] if self.history else self.url

    @property
    def first(self) -> tuple[str, str | None]:
        """Its URL and its serialized request, before any redirect."""
        return self.first_url, self.first_serialized if self.history else self.serialized

    @property
    def began_as_get(self) -> bool:
        if request := self.first_request or self.request:
            return request.method == "GET"
        return bool(fields_in(self.first[1])["method"] == "GET")

    @property
    def page(self) -> QueueEntry | None:
        """The stored request whose items rest on this one's response."""
        return self if self.purpose.stored else self.awaited_by

    @property
    def rank(self) -> float:
        """Its place in the queue: lower goes first, and what is not stored before every page."""
        return -self.priority if self.purpose.stored else -math.inf

    def redirect(self, url: str, serialized: str | None) -> None:
        if not self.history:
            self.first_serialized, self.first_request = self.serialized, self.request
        self.history += (self.url,)
        self.url, self.serialized, self.host = url, serialized, urls.host(url)

    def restart(self) -> None:
        """Undo its redirects, unless that would repeat a POST."""
        if self.history and self.began_as_get:
            (self.url, self.serialized), self.request = self.first, self.first_request
            self.host, self.history, self.temporary_from = urls.host(self.url), (), None
            self.restarts += 1

    def retry_state(self) -> str | None:
        """What a later run needs to go on from here, as JSON; None if nothing has happened."""
        has_failed = self.has_failed
        if not (self.history or has_failed or self.rerun):
            return None
        stored = {
            "history": self.history,
            "failures": self.failures,
            "refusals": self.refusals,
            "not_before": self.not_before,
            "rerun": self.rerun,
        }
        if self.history:
            stored |= {"url": self.url, "recipe": self.serialized, "from": self.temporary_from}
        if has_failed:
            failed_at = max(0, self.last_failed + time.time() - time.monotonic())
            stored |= {"failed_at": failed_at, "logins": self.logins}
            stored |= {"misses": self.misses, "restarts": self.restarts}
        if self.shared_target:
            stored["shared_target"] = self.shared_target
        if self.login:
            stored["login"] = self.login
        return json.dumps(stored)

    def _restore(self, stored: dict[str, Any]) -> None:
        self.failures, self.refusals = stored.get("failures", 0), stored.get("refusals", 0)
        self.not_before, self.rerun = stored.get("not_before", 0), stored["rerun"]
        self.misses, self.restarts = stored.get("misses", 0), stored.get("restarts", 0)
        self.shared_target = tuple(stored.get("shared_target", ()))
        self.logins, self.login = stored.get("logins", 0), stored.get("login", 0)
        if failed_at := stored.get("failed_at"):
            self.last_failed = failed_at - time.time() + time.monotonic()
        if stored.get("history"):
            self.redirect(stored["url"], stored["recipe"])
            self.history = tuple(stored["history"])
            self.temporary_from = stored.get("from", self.first_url)  # format 1 does not say


@dataclass(slots=True, eq=False)
class Attempt:
    """One try at a request. Nothing here is stored."""

    entry: QueueEntry
    domain: Domain
    sent: float  # when it got its slot
    has_slot: bool
    request: Request = field(init=False)

    # Added by the middleware.
    headers: dict[str, str | bytes] = field(default_factory=dict)
    cookies: bytes = b""
    proxy: str | None = None
    from_cache: bool = False
    tests_login: bool = False  # a page would show that the latest login has worked

    wire_request: WireRequest | None = None  # as it was sent
    wire_response: Response | None = None  # as it came
    response: Response | None = None  # after the middleware and the browser

    @property
    def callback(self) -> str:
        """What tells the request's callback from others; empty where the response goes to none."""
        if not self.entry.purpose.stored:
            return ""
        meta = options_of(self.request).get("meta")
        return callback_of(self.method_name, meta) if meta else self.method_name

    @property
    def began(self) -> float:
        """When this try was sent to its first URL. A refusal by redirect is as old as that."""
        return self.entry.asked_at if self.entry.history else self.sent

    @property
    def may_repeat(self) -> bool:
        """Whether the request may be sent again when nobody knows if it was acted on."""
        request = self.request
        return is_repeatable(request.method, request.idempotent or self.domain.rule.idempotent)

    @property
    def method_name(self) -> str:
        return getattr(self.request.callback, "__name__", "parse")


class Reschedule(Exception):
    """Put the request back in the queue: `after` a wait, or `until` a task is done."""

    def __init__(
        self, after: float = 0, *, until: Future[Any] | None = None, uses_retry: bool = False
    ) -> None:
        self.after, self.until, self.uses_retry = after, until, uses_retry


class Redirect(Reschedule):
    """Queue the request for its next hop."""

    def __init__(self, hop: Request, is_temporary: bool) -> None:
        super().__init__()
        self.hop, self.is_temporary = hop, is_temporary
