"""What one transaction writes to the store, and what it brings back."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from crawler.limits.shares import ShareRequest
from crawler.store.database import Row
from crawler.store.metadata import Closing
from crawler.store.shared_state import Shared
from crawler.store.states import RequestState

# The domain and the URL of the row that stands for the spider's start().
START, START_URL = "", "start()"
NOT_A_URL = "not a usable URL"  # the cause of a loss that no retry can mend


class NewRequest(NamedTuple):
    """A request to insert, unless its key is there already."""

    key: str
    url: str
    domain: str | None  # None where it can never be fetched
    priority: int
    depth: int
    parent: int
    serialized: str | None
    state: RequestState = RequestState.QUEUED
    cause: str | None = None
    detail: str | None = None


class RequestUpdate(NamedTuple):
    """A change to a request that is still open."""

    id: int
    state: RequestState
    domain: str
    retry_state: str | None


class FinishedRequest(NamedTuple):
    id: int
    state: RequestState
    retry_state: str | None
    final_url: str | None  # only after a redirect
    cause: str | None
    detail: str | None


class Reject(NamedTuple):
    """An item that is not written, with the reason."""

    request: int | None
    state: str  # "lost" or "dropped"
    cause: str
    detail: str
    item: str


class RedirectTarget(NamedTuple):
    """Where a request's redirects have ended. It asks whether it is the one to parse that page."""

    id: int
    key: str
    url: str
    serialized: str | None


ItemRow = tuple[int, str, str]  # request, domain, JSON


@dataclass(slots=True)
class Pages:
    """Finished pages. These parts commit together or not at all."""

    finished: list[FinishedRequest] = field(default_factory=list)
    items: list[ItemRow] = field(default_factory=list)
    spilled: list[int] = field(default_factory=list)  # requests whose spills now become items
    rejects: list[Reject] = field(default_factory=list)
    closing: Closing | None = None
    size: int = 0  # about the bytes of all this

    @property
    def rows(self) -> int:
        return len(self.finished) + len(self.items) + len(self.rejects)

    def extend(self, other: "Pages") -> None:
        self.finished += other.finished
        self.items += other.items
        self.spilled += other.spilled
        self.rejects += other.rejects
        self.closing = self.closing or other.closing
        self.size += other.size


@dataclass
class WriteBatch:
    pages: Pages = field(default_factory=Pages)
    added: list[NewRequest] = field(default_factory=list)
    updated: dict[int, RequestUpdate] = field(default_factory=dict)
    spills: list[ItemRow] = field(default_factory=list)  # items of callbacks that are still running
    void_spills: list[int] = field(default_factory=list)  # requests that will be fetched again
    redirect_targets: list[RedirectTarget] = field(default_factory=list)
    shared: dict[tuple[Shared, str], str | None] = field(default_factory=dict)
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    work: dict[str, int] = field(default_factory=dict)  # domain: best priority newly queued
    wants: dict[str, int] = field(default_factory=dict)  # domain: requests to lease
    share_requests: dict[str, ShareRequest | None] = field(default_factory=dict)  # None: give back
    status: str | None = None  # this worker's part of the live view


class Totals(NamedTuple):
    open: int = 0
    done: int = 0
    skipped: int = 0
    lost: int = 0
    items: int = 0


class Lease(NamedTuple):
    """One domain's next requests."""

    domain_state: str | None
    rows: list[Row]  # id, URL, serialized request, priority, depth, referrer, retry state
    more: bool  # whether others may still be queued


@dataclass
class CommitResult:
    totals: Totals
    closing: bool
    leased: dict[str, Lease]
    duplicates: dict[int, bool | None]  # for each redirect target; None: it is too early to say
    shares: dict[str, int]
    shared: list[Row]  # kind, name, value: what other workers have changed
    statuses: list[str]  # of the other workers
