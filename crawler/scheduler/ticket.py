"""A request on its way: the ticket lasts until it ends, an attempt for one try."""

from __future__ import annotations

import json
import math
from asyncio import Future
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

from crawler.http import urls
from crawler.http.request import Request
from crawler.store.database import Row
from crawler.store.serializer import fields_in

if TYPE_CHECKING:
    from crawler.scheduler.domain import Domain


class Purpose(Enum):
    """Only a page is stored. For the others, someone waits."""

    PAGE = auto()
    AWAITED = auto()
    LOGIN = auto()
    MIDDLEWARE = auto()  # awaited by a user's middleware, which robots.txt itself passes through
    ROBOTS = auto()
    PROBE = auto()
    ASSET = auto()  # asked for by a page in the browser, from that page's own site
    FOREIGN_ASSET = auto()
    SLOT = auto()  # a middleware wants to send its request once more


FOR_THE_SPIDER = (Purpose.PAGE, Purpose.AWAITED, Purpose.LOGIN)  # its own code reads these


@dataclass(slots=True, eq=False)
class Ticket:
    url: str
    recipe: str | None = None
    id: int = 0
    priority: int = 0
    depth: int = 0
    referrer: str | None = None

    # The trail, which is stored as it changes.
    history: tuple[str, ...] = ()
    failures: int = 0
    refusals: int = 0
    not_before: float = 0  # on the wall clock
    rerun: bool = False  # its callback has run before, and items from then are in the log

    purpose: Purpose = Purpose.PAGE
    request: Request | None = None  # in place of a recipe, where the request is not stored
    waiter: Future[Any] | None = None
    awaited_in: Domain | None = None  # that of the page which waits for this
    refused_at: float = -math.inf
    logins: int = 0
    order: int = 0
    first_recipe: str | None = None
    host: str = field(init=False)
    domain: Domain = field(init=False)

    def __post_init__(self) -> None:
        self.host = urls.host(self.url) if "://" in self.url else ""

    @classmethod
    def from_row(cls, row: Row) -> Ticket:
        id, url, recipe, priority, depth, referrer, trail = row
        if not trail:
            return cls(url, recipe, id, priority, depth, referrer)
        fields = {"url": url, "recipe": recipe} | json.loads(trail)
        ticket = cls(id=id, priority=priority, depth=depth, referrer=referrer, **fields)
        ticket.history, ticket.first_recipe = tuple(ticket.history), recipe
        return ticket

    def redirect(self, url: str, recipe: str | None) -> None:
        self.first_recipe = self.first_recipe if self.history else self.recipe
        self.history += (self.url,)
        self.url, self.recipe, self.host = url, recipe, urls.host(url)

    def restart(self) -> None:
        """Undo its redirects, unless that would repeat a POST."""
        if self.id and self.history and self.began_as_get:
            self.url, self.recipe, self.history = self.first_url, self.first_recipe, ()
            self.host = urls.host(self.url)

    def trail(self) -> str | None:
        if not (self.history or self.failures or self.refusals or self.rerun):
            return None
        names = ["history", "failures", "refusals", "not_before", "rerun"]
        names += ["url", "recipe"] if self.history else []
        return json.dumps({name: getattr(self, name) for name in names})

    @property
    def first_url(self) -> str:
        return self.history[0] if self.history else self.url

    @property
    def began_as_get(self) -> bool:
        return bool(
            fields_in(self.first_recipe if self.history else self.recipe)["method"] == "GET"
        )

    @property
    def rank(self) -> float:
        """Lower goes first. What someone waits for goes before every page."""
        return -self.priority if self.purpose is Purpose.PAGE else -math.inf


@dataclass(slots=True, eq=False)
class Attempt:
    """One pass through the middleware. What is added here is sent, and never stored."""

    ticket: Ticket
    domain: Domain
    sent: float
    has_slot: bool
    request: Request = field(init=False)
    headers: dict[str, str | bytes] = field(default_factory=dict)
    cookies: bytes = b""
    proxy: str | None = None
    cache_key: bytes = b""


class Again(Exception):
    """Put the ticket back in the queue: after a wait, once something is done, or redirected."""

    def __init__(
        self, after: float = 0, *, until: Future[Any] | None = None, to: Request | None = None
    ) -> None:
        self.after, self.until, self.to = after, until, to
