"""The one interface to the queue.

Requests come in by `add` and `fetch`, and go out by `next`. Each attempt ends in `complete`,
`deliver`, `reschedule`, `fail` or `close_job`.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from crawler.errors import CloseSpider, Failure, Skipped
from crawler.events import Events, Sampled
from crawler.frontier import purposes
from crawler.frontier.buffer import WriteBuffer
from crawler.frontier.domain import Domain
from crawler.frontier.domain_sync import DomainSync
from crawler.frontier.doubts import Doubts
from crawler.frontier.duplicates import DuplicateFilter
from crawler.frontier.entry import Attempt, QueueEntry, Reschedule
from crawler.frontier.job_state import JobState
from crawler.frontier.output import CallbackOutput
from crawler.frontier.passwords import StartPasswords
from crawler.frontier.purposes import Purpose
from crawler.frontier.queue_sync import QueueSync
from crawler.frontier.recorder import Recorder
from crawler.frontier.redirects import Redirects
from crawler.frontier.repeats import Repeats
from crawler.frontier.scheduler import Scheduler
from crawler.frontier.scope import Scope
from crawler.frontier.secrets import SecretArguments
from crawler.frontier.site_memory import SiteMemory
from crawler.frontier.spider_state import StateKeeper
from crawler.frontier.spider_sync import SpiderSync
from crawler.frontier.suspects import Suspects
from crawler.frontier.sync import Participant, StoreSync
from crawler.http import urls
from crawler.http.request import Request
from crawler.http.response import Response
from crawler.limits.limiter import Signal
from crawler.spiders.base import Spider
from crawler.store import admission
from crawler.store.batch import NOT_A_URL, NewRequest, Pages, Totals
from crawler.store.keys import key_of
from crawler.store.serializer import RequestSerializer
from crawler.store.shared_state import Shared
from crawler.store.states import RequestState
from crawler.store.worker import Worker
from crawler.threads import ThreadPool

CHANGED_REPEATS = "changed items taken for repeats"  # a tally


class Frontier:
    """`flush` is awaited before pages commit, and `wake` called when `next` may have more.

    `secrets` are the -a values that must not be stored.
    """

    def __init__(
        self,
        spider: Spider,
        secrets: Mapping[str, str],
        scope: Scope,
        worker: Worker,
        store_thread: ThreadPool,
        concurrency: int,
        flush: Callable[[], Awaitable[bool]] | None,
        memory: SiteMemory | None,
        events: Events,
        wake: Callable[[], None],
    ) -> None:
        self.awaited = 0  # requests that someone is waiting for
        self._spider = spider
        self._worker, self._thread = worker, store_thread
        self.serializer = RequestSerializer(spider)
        scheduler = self._scheduler = Scheduler(spider.settings, worker.shared, wake)
        scheduler.concurrency = concurrency
        buffer = self._buffer = WriteBuffer(scheduler.is_short_of)
        self.duplicates = DuplicateFilter(spider.settings)
        self.redirects = Redirects(scheduler, scope, self.serializer, self.duplicates)
        self._recorder = Recorder(buffer, self.duplicates, spider.settings.redact, events)
        self._state = StateKeeper(spider, buffer, worker.shared)
        self._queues = QueueSync(scheduler, buffer)
        self._domains = DomainSync(
            scheduler, worker.shared, self._queues.return_surplus, memory, store_thread
        )
        self.passwords = StartPasswords(spider, worker.shared)
        participants: list[Participant] = [self._queues, self._domains, self.passwords]
        self.suspects = Suspects(buffer)
        participants += [self.suspects, SpiderSync(spider, worker.stats)]
        if (secret_arguments := SecretArguments(secrets)).has_any:
            participants.append(secret_arguments)
        self._sync = StoreSync(
            worker, store_thread, buffer, scheduler, participants, flush, events, wake
        )
        self.job_state = JobState(spider.settings, worker, store_thread, buffer)
        self.doubts = Doubts(buffer, worker.store, store_thread)

    # Running

    async def run(self) -> None:
        """Join the job, and keep in step with the store until `finish`."""
        store, now = self._worker.store, time.monotonic
        for domain, priority in (await self._thread.run(self._worker.join)).items():
            self._queues.notice(domain, priority, now())
        if self._worker.shared:  # others may have logged in since this process read the cookies
            for name, cookie in await self._thread.run(partial(store.all_shared, Shared.COOKIE)):
                self._spider.cookies.restore(name, cookie)
        self.passwords.restore(await self._thread.run(partial(store.all_shared, Shared.PASSWORD)))
        self.suspects.restore(await self._thread.run(partial(store.all_shared, Shared.CRASHES)))
        await self._sync.run()
        await self._thread.run(self._worker.leave)

    async def save_spider_state(self) -> None:
        """Keep `spider.state` saved, until cancelled."""
        await self._state.run()

    def finish(self) -> None:
        """Let `run` make its last commit, of everything that can be kept."""
        try:
            if self.is_over:
                self._state.release_all()
            else:
                self._state.check()
        finally:
            self._sync.finish()

    def hurry_if_needed(self, idle: bool) -> None:
        self._sync.hurry_if_needed(idle)

    @property
    def is_over(self) -> bool:
        return self._sync.is_over

    @property
    def totals(self) -> Totals:
        """The job's counts at the last commit."""
        return self._sync.totals

    @property
    def is_full(self) -> bool:
        """Whether so much waits for a commit that no more should be made."""
        return self._buffer.fullness(self._state.waiting_rows, self._state.waiting_bytes) > 1

    async def wait_for_space(self) -> None:
        """Wait until the write batch is at most half full, so that downloads need not stop."""
        while self._buffer.fullness() > 0.5:
            await self._buffer.commit()

    def sample(self, behind: str) -> Sampled:
        others = self._domains.other_workers
        open = self._scheduler.open + sum(row.open for row in others)
        return Sampled(self.totals, open, self._domains.busiest(time.monotonic()) + others, behind)

    # Add

    async def new_output(self, entry: QueueEntry) -> CallbackOutput:
        """An output for a callback that is about to run. End it with `complete` or `discard`."""
        repeats, store = None, self._worker.store
        if entry.rerun:
            repeats = await self._thread.run(lambda: Repeats(store.earlier_items(entry.id)))
        return CallbackOutput(entry, await self._state.begin(), repeats)

    def add(self, output: CallbackOutput) -> None:
        """Take what a running callback has given so far.

        Its items stay hidden until it completes. Those of start() do not, as it may never end.
        """
        self._recorder.add_requests(output)
        pages = self._recorder.take_items(output)
        if output.entry.is_start:
            pages.closing = self._recorder.closing(output.closing) if output.closing else None
            self._state.submit(output.state_user, pages)
            return
        output.spilled = True
        self._buffer.add_spills(pages.items)
        size = sum(len(each.item) for each in pages.rejects)
        self._buffer.add_pages(Pages(rejects=pages.rejects, size=size))

    async def gives_anything_new(self, output: CallbackOutput) -> bool:
        """Whether it has an item, or a request that is neither a duplicate nor skipped."""
        if output.has_items or output.spilled:
            return True
        rows = [row for row in output.requests.values() if not row.cause]
        has_new = partial(admission.has_new, self._worker.store, rows)
        return bool(rows) and await self._thread.run(has_new)

    def pause(self, output: CallbackOutput) -> None:
        """Say that start() has handed over all that it has made, until `resume`."""
        self._state.pause(output.state_user)

    def resume(self, output: CallbackOutput) -> None:
        self._state.resume(output.state_user)

    def add_failed(self, parent: QueueEntry, request: Request, failure: Failure) -> None:
        """Account for a request that was awaited and not queued, such as an item's file."""
        domain = self._scheduler.domain_of(urls.host(request.url))
        key, serialized = key_of(request), self.serializer.serialize(request)
        row = NewRequest(key, request.url, domain, 0, parent.depth + 1, parent.id, serialized)
        self._recorder.add_failed(row, failure)

    def add_invalid(self, parent: QueueEntry, text: str, detail: str) -> None:
        """Account for a start URL that is no URL."""
        text = self._recorder.clean(text, 300)
        key = f"invalid {self._recorder.clean(detail, 200)} {text}"
        row = NewRequest(key, text, None, 0, 0, parent.id, None)
        self._recorder.add_failed(row, Failure(NOT_A_URL, detail))

    async def fetch(
        self, request: Request, purpose: Purpose, parent: QueueEntry | None = None
    ) -> Response:
        """Queue a request without storing it, and wait for its response or its failure."""
        waiter: asyncio.Future[Response] = asyncio.get_running_loop().create_future()
        entry = QueueEntry(request.url, purpose=purpose, request=request, waiter=waiter)
        if parent and not parent.is_start:
            entry.depth, entry.referrer = parent.depth + 1, parent.url
            entry.awaited_in, entry.awaited_by = parent.domain, parent.page
        self._scheduler.add(entry, time.monotonic())
        self._scheduler.start_awaiting(entry)
        self.awaited += 1
        try:
            return await waiter
        finally:
            self.awaited -= 1
            self._scheduler.stop_awaiting(entry, time.monotonic())
            entry.awaited_in = None  # a page that stops waiting leaves the entry in the queue

    # Next

    def next(self, now: float, urgent_only: bool) -> Attempt | None:
        """A request that may go now, with its slot. With `urgent_only`, no stored one."""
        while attempt := self._scheduler.pop(now, urgent_only):
            entry = attempt.entry
            if entry.purpose is not purposes.SLOT or not entry.waiter or entry.is_abandoned:
                return attempt
            entry.waiter.set_result(attempt)
            self._scheduler.remove(entry, now)
        return None

    def next_due(self) -> float:
        """When time alone may give `next` something."""
        return self._scheduler.next_due()

    def next_start(self) -> asyncio.Future[QueueEntry]:
        """The entry that stands for the spider's start(), whenever it is to be run."""
        return self._queues.next_start()

    def load(self, attempt: Attempt) -> None:
        """Give an attempt its request. Raises Failure if the stored one cannot be read."""
        entry = attempt.entry
        try:
            attempt.request = entry.request or self.serializer.deserialize(
                entry.url, entry.priority, entry.serialized
            )
        except Failure:
            attempt.request = Request(entry.url)
            raise

    def acquire_slot(self, url: str) -> asyncio.Future[Attempt]:
        """An empty attempt that holds a slot for this URL, unless its domain is given up."""
        waiter: asyncio.Future[Attempt] = asyncio.get_running_loop().create_future()
        entry = QueueEntry(url, purpose=purposes.SLOT, waiter=waiter)
        self._scheduler.add(entry, time.monotonic())
        return waiter

    def release_slot(
        self, attempt: Attempt, signal: Signal, wait: float | None, lag: float
    ) -> None:
        self._scheduler.release(attempt, time.monotonic(), signal, wait, lag)

    def postpone(self, seconds: float) -> None:
        """Count against no domain the time for which our own process has stood still."""
        for domain in self._scheduler.domains.values():
            domain.breaker.postpone(seconds)
            domain.limiter.bans.postpone(seconds)

    def domain_for(self, url: str) -> Domain:
        return self._scheduler.domain(self._scheduler.domain_of(urls.host(url)))

    def review(self, domain: Domain) -> None:
        """Take account of a change to a domain's limiter or circuit breaker."""
        self._scheduler.review(domain, time.monotonic())

    async def mark_sending(self, attempt: Attempt) -> None:
        """Store that a request is about to be sent, and wait until that is durable."""
        self._buffer.update(attempt.entry, RequestState.SENDING, attempt.domain.name)
        await self._buffer.commit()

    # Complete, reschedule, fail

    def complete(self, output: CallbackOutput) -> None:
        """End a request whose callback has run. Its state and its items commit together."""
        entry = output.entry
        self._recorder.add_requests(output)
        pages = self._recorder.take_items(output)
        self._recorder.finish(entry, output.failure, pages)
        if output.repeats and output.repeats.changed:
            self._buffer.batch.counts["tally", CHANGED_REPEATS] += output.repeats.changed
        if output.spilled:
            pages.spilled.append(entry.id)
        if output.closing:
            pages.closing = self._recorder.closing(output.closing)
        self._state.submit(output.state_user, pages)
        self._state.end(output.state_user)
        if not entry.is_start:
            self._scheduler.remove(entry, time.monotonic())

    def deliver(self, entry: QueueEntry, response: Response) -> None:
        """End a request that is not stored, by giving its response to whoever waits."""
        if entry.waiter and not entry.is_abandoned:
            entry.waiter.set_result(response)
        self._scheduler.remove(entry, time.monotonic())

    def discard(self, output: CallbackOutput) -> None:
        """Drop the items of a callback whose page is not to be completed."""
        if output.spilled:
            self._buffer.void_spills(output.entry.id)
        self._state.end(output.state_user)

    def reschedule(self, entry: QueueEntry, how: Reschedule) -> None:
        """Queue a request again. One that is redirected to another domain moves to that queue."""
        scheduler, now = self._scheduler, time.monotonic()
        scheduler.start_awaiting(entry)
        entry.not_before, entry.doubts = time.time() + how.after, ()
        domain = self._scheduler.domain_of(entry.host)
        stays = domain == entry.domain.name
        if entry.purpose.stored:
            self._buffer.update(
                entry, RequestState.LEASED if stays else RequestState.QUEUED, domain
            )
        if not stays:
            scheduler.remove(entry, now)
            if not entry.purpose.stored:
                scheduler.add(entry, now, how.after)
        elif how.until:
            entry.domain.parked += 1
            how.until.add_done_callback(lambda _: self._unpark(entry))
        else:
            scheduler.requeue(entry, now, how.after)

    def fail(self, entry: QueueEntry, failure: Failure) -> None:
        """End a request as lost or skipped, or raise the failure in whoever waits for it."""
        if entry.purpose.stored:
            self._recorder.finish(entry, failure, pages := Pages())
            self._buffer.add_pages(pages)
        elif entry.waiter and not entry.is_abandoned:
            entry.waiter.set_exception(failure)
        self._scheduler.remove(entry, time.monotonic())

    def close_job(self, entry: QueueEntry, closing: CloseSpider) -> None:
        """Finish the job early. Whoever awaits this request is cancelled with everything else."""
        if entry.purpose.stored:
            self.fail(entry, Skipped(f"closed early: {closing.reason}"))
        self._state.release_all()
        self._buffer.add_pages(Pages(closing=self._recorder.closing(closing)))

    def _unpark(self, entry: QueueEntry) -> None:
        entry.domain.parked -= 1
        self._scheduler.requeue(entry, time.monotonic())
