"""Where a job stands. It is read from the store, so it covers every run and every worker."""

from dataclasses import dataclass, field

from crawler.frontier.site_memory import REMEMBERED, place_of
from crawler.reporting.progress import Sample
from crawler.settings import Settings
from crawler.store import metadata, queries
from crawler.store.states import RequestState
from crawler.store.store import Store

FILES_SAVED = "files saved"  # the tally that counts towards `min_items`
_SIGNAL_CODES = {"SIGINT": 130, "SIGTERM": 143}


@dataclass(frozen=True)
class Problem:
    state: str  # "lost" or "skipped" for requests; "lost item" or "dropped item"
    cause: str
    count: int
    example: str

    @property
    def is_of_items(self) -> bool:
        return self.state not in (RequestState.LOST, RequestState.SKIPPED)


@dataclass
class Report:
    spider: str
    job: str
    finished: bool = True
    reason: str = ""  # why it stopped, or was closed early
    seconds: float = 0  # of this run
    done: int = 0
    skipped: int = 0
    lost: int = 0
    open: int = 0
    items: int = 0
    problems: list[Problem] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # why a finished crawl counts as failed
    domains: dict[str, int] = field(default_factory=dict)  # items from each
    fields: dict[str, int] = field(default_factory=dict)  # items in which each is filled
    tallies: dict[str, int] = field(default_factory=dict)  # retries, duplicates, ...
    stats: dict[str, int] = field(default_factory=dict)  # the spider's own
    outputs: list[str] = field(default_factory=list)
    # By output: items that still name a file as missing, which a retry has fetched since.
    outdated: dict[str, int] = field(default_factory=dict)
    # By domain that an earlier job's lesson has held back: the file which keeps that.
    remembered: dict[str, str] = field(default_factory=dict)
    timeline: list[Sample] = field(default_factory=list, repr=False)

    @property
    def exit_code(self) -> int:
        if not self.finished:
            return _SIGNAL_CODES.get(self.reason, 3)
        return 1 if self.faults else 0

    @property
    def ok(self) -> bool:
        return self.exit_code == 0


def read_report(store: Store, spider: str, job: str, settings: Settings) -> Report:
    counts, closing = queries.counts(store), store.get(metadata.CLOSING)
    report = Report(
        spider,
        job,
        finished=bool(store.get(metadata.FINISHED)),
        reason=closing.reason if closing else "",
        domains={name: n for name, n in counts["domain"].items() if name},
        fields=dict.fromkeys(counts["empty"], 0) | counts["filled"],
        tallies=counts["tally"],
        stats=counts["stat"],
        outputs=store.get(metadata.OUTPUTS),
        outdated=store.get(metadata.OUTDATED),
        remembered={name: str(settings.root / place_of(name)) for name in counts[REMEMBERED]},
    )
    report.open, report.done, report.skipped, report.lost, report.items, _ = store.totals()
    for state in (RequestState.LOST, RequestState.SKIPPED):
        for cause, n in counts[state].items():
            for record in queries.with_cause(store, state, cause, most=1):
                target = f" -> {record.final_url}" if record.final_url else ""
                report.problems.append(
                    Problem(state.value, cause, n, settings.redact(record.url + target))
                )
    for fate, cause, n, url in queries.reject_causes(store):
        report.problems.append(Problem(f"{fate} item", cause, n, settings.redact(url)))
    if report.finished:
        report.faults = store.get(metadata.FAULTS) + _faults(report, settings, closing)
    return report


def _faults(report: Report, settings: Settings, closing: metadata.Closing | None) -> list[str]:
    faults = []
    if report.lost > settings.tolerate * (report.done + report.lost):
        faults.append(f"{report.lost:,} of {report.done + report.lost:,} requests lost")
    results = report.items + report.tallies.get(FILES_SAVED, 0)
    if results < settings.min_items and not (closing and closing.reason == metadata.LIMIT_REACHED):
        noun = "item" if results == 1 else "items"
        faults.append(f"{results:,} {noun}, and `min_items` is {settings.min_items:,}")
    if closing and closing.is_error:
        faults.append(f"closed with an error: {closing.reason}")
    return faults
