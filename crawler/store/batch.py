"""What one transaction writes to the store, and what it brings back."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from crawler.limits.shares import ShareRequest
from crawler.store.database import Row
from crawler.store.metadata import Closing
from crawler.store.shared_state import Shared
from crawler.store.states import RequestState
from crawler.targets.verdict import Verdict

# The domain, the URL and the id of the row that stands for the spider's start().
START, START_URL, START_ID = "", "start()", 1
TOO_DEEP = "deeper than max_depth"  # the cause of a skip that a shorter way may undo
UNSAMPLED = "unsampled "  # begins the name of a doubt about missing pages that awaits a sample
NOT_A_URL = "not a usable URL"  # the cause of a loss that no retry can mend

type Counts = Counter[tuple[str, str]]  # changes to the job's counts, by kind and name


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


class Doubt(NamedTuple):
    """A response that may yet prove to be the wrong one: a gate, or a 404 in an outage."""

    names: tuple[str, ...]  # digests; targets that share one are the same page
    holds: bool  # whether the page's items wait for a verdict
    source: str | None = None  # a digest of the URL that was redirected, if that was temporary


class MissingSample(NamedTuple):
    """Requests that were skipped as missing, and are to go again to see if that was true."""

    requests: list[int]
    stands_for: str  # the doubt of those that it is a sample of


class RedirectTarget(NamedTuple):
    """Where a request's redirects have ended. It asks for a verdict on that page."""

    id: int  # of the request; 0 if that is not to claim the page
    key: str  # the request's, had it asked for this URL
    url: str
    serialized: str | None
    doubt: Doubt | None = None
    text_key: str | None = None  # the same for each page with this path and this text


class ItemRow(NamedTuple):
    request: int
    domain: str
    data: str  # JSON
    position: int  # among all that its callback gave


@dataclass(slots=True)
class Pages:
    """Finished pages. These parts commit together or not at all."""

    finished: list[FinishedRequest] = field(default_factory=list)
    items: list[ItemRow] = field(default_factory=list)
    spilled: list[int] = field(default_factory=list)  # requests whose spills now become items
    doubts: list[tuple[int, Doubt]] = field(default_factory=list)  # by request
    rejects: list[Reject] = field(default_factory=list)
    closing: Closing | None = None
    size: int = 0  # about the bytes of all this

    @property
    def rows(self) -> int:
        return len(self.finished) + len(self.items) + len(self.rejects)

    def extend(self, other: Pages) -> None:
        self.finished += other.finished
        self.items += other.items
        self.spilled += other.spilled
        self.doubts += other.doubts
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
    gates: list[str] = field(default_factory=list)  # names of targets that have proved to be gates
    links: list[tuple[int, str]] = field(default_factory=list)  # from a request to a key
    not_missing: set[str] = field(default_factory=set)  # doubts whose requests are to go again
    samples: list[MissingSample] = field(default_factory=list)
    shared: dict[tuple[Shared, str], str | None] = field(default_factory=dict)
    counts: Counts = field(default_factory=Counter)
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
    held: int = 0  # of the open requests, those that only wait for a verdict

    @property
    def to_go(self) -> int:
        return self.open - self.held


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
    verdicts: dict[RedirectTarget, Verdict | None]  # None: it is too early to say
    shares: dict[str, int]
    shared: list[Row]  # kind, name, value: what other workers, or the commit itself, have changed
    statuses: list[str]  # of the other workers
