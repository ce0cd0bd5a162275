"""What one transaction carries to the store, and what it brings back."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from crawler.limits.shares import ShareRequest
from crawler.store.database import Row

# The domain and the URL of the row that stands for the spider's start().
START, START_URL = "", "start()"
NOT_A_URL = "not a usable URL"  # the cause of a loss that no retry can mend


class Found(NamedTuple):
    key: str
    url: str
    domain: str | None  # None where it is no URL, and so can never be fetched
    priority: int
    depth: int
    parent: int
    recipe: str | None
    state: str = "queued"
    cause: str | None = None
    detail: str | None = None


class Moved(NamedTuple):
    """A request that is still open."""

    id: int
    state: str
    domain: str
    trail: str | None


class Ended(NamedTuple):
    id: int
    state: str
    trail: str | None
    landed: str | None
    cause: str | None
    detail: str | None


class Reject(NamedTuple):
    request: int | None
    state: str
    cause: str
    detail: str
    item: str


class Landing(NamedTuple):
    """A redirected request share_requests whether it is the one to parse its target."""

    id: int
    key: str
    url: str
    recipe: str | None


Item = tuple[int, str, str]  # request, domain, JSON


@dataclass
class Pages:
    """Finished pages. These parts commit together or not at all."""

    ended: list[Ended] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)
    spilled: list[int] = field(default_factory=list)  # those whose spills now become items
    rejects: list[Reject] = field(default_factory=list)
    closing: tuple[str, bool] | None = None  # CloseSpider's reason, and whether it is an error

    def extend(self, other: "Pages") -> None:
        self.ended += other.ended
        self.items += other.items
        self.spilled += other.spilled
        self.rejects += other.rejects
        self.closing = self.closing or other.closing


@dataclass
class Changes:
    pages: Pages = field(default_factory=Pages)
    found: list[Found] = field(default_factory=list)
    moved: dict[int, Moved] = field(default_factory=dict)
    spills: list[Item] = field(default_factory=list)
    unspilled: list[int] = field(default_factory=list)  # requests whose spills are void
    landings: list[Landing] = field(default_factory=list)
    notes: dict[tuple[str, str], str | None] = field(default_factory=dict)
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    work: dict[str, int] = field(default_factory=dict)  # domain: best priority newly queued
    wants: dict[str, int] = field(default_factory=dict)  # domain: requests to lease
    share_requests: dict[str, ShareRequest | None] = field(
        default_factory=dict
    )  # None gives a share back
    status: str | None = None


class Totals(NamedTuple):
    open: int = 0
    done: int = 0
    skipped: int = 0
    lost: int = 0
    items: int = 0


@dataclass
class News:
    totals: Totals
    closing: bool
    # domain: (its note, rows of id, url, recipe, priority, depth, referrer, trail)
    leased: dict[str, tuple[str | None, list[Row]]]
    duplicates: dict[int, bool | None]  # for each landing; None: it is too early to say
    shares: dict[str, int]
    notes: list[Row]  # kind, name, value: what other workers have changed
    statuses: list[str]  # of the other workers
