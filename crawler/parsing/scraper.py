"""Takes a page through the thread pool, the spider and the pipelines, into the ledger."""

from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from crawler import usercode
from crawler.errors import Failure, Retry
from crawler.http import urls
from crawler.http.request import Request, current_fetch
from crawler.http.response import Response
from crawler.middleware import Fetch
from crawler.middleware.redirects import follow_refresh
from crawler.parsing.callbacks import CallbackRun
from crawler.parsing.intake import Harvest, Intake
from crawler.parsing.recorder import Recorder
from crawler.parsing.state import StateKeeper
from crawler.pipelines import Pipelines
from crawler.pipelines.files import FilesPipeline
from crawler.room import Room
from crawler.scheduler import FOR_THE_SPIDER, Again, Attempt, Purpose, Ticket
from crawler.spiders.base import Spider
from crawler.store.ledger import Ledger
from crawler.threads import Pool, Steps
from crawler.usercode import is_async

T = TypeVar("T")

_COMPRESSION = 6  # the usual ratio for HTML
_TREE_TO_BODY = 8  # a parsed page takes about this many times its size
_NO_STEPS = Steps(unpack=lambda: 0, parse=lambda: None)


@dataclass
class Scraper:
    spider: Spider
    pool: Pool
    intake: Intake
    pipelines: Pipelines
    files: FilesPipeline | None
    recorder: Recorder
    state: StateKeeper
    ledger: Ledger
    trees: Room
    fetch: Fetch
    item_hashes: Callable[[int], Awaitable[list[int]]]
    _use_xpath: dict[str, bool] = field(default_factory=dict)  # by callback, on its last page

    async def read(self, attempt: Attempt, response: Response) -> None:
        """Decompress and parse a page that no callback is about to get."""

        def read() -> None:
            _on_page(_parse, attempt, response)
            if attempt.ticket.id:  # it has yet to wait for its turn, and a tree is large
                response.release()

        await self.pool.run(read)

    async def scrape(self, attempt: Attempt, response: Response) -> None:
        request = attempt.request
        callback = request.callback or (_ignore if response.file else self.spider.default_callback)
        assert callable(callback)
        call = partial(callback, response, **vars(request).get("cb_kwargs", {}))
        name = getattr(callback, "__name__", "")
        parse = partial(_on_page, _parse, attempt, response, self._use_xpath.get(name, False))
        steps = Steps(partial(_on_page, _unpack, response), parse)
        harvest, on_loop = await self.new_harvest(attempt.ticket), is_async(callback)
        try:
            if on_loop:
                await self._reserve_tree(attempt, response)
            async with self.state:
                await self._run(call, harvest, steps, response, on_loop)
                self.recorder.finish(harvest)
            self._use_xpath[name] = response.wanted_xpath
        finally:
            self.trees.free(attempt)

    async def fail(self, attempt: Attempt, failure: Failure) -> None:
        """If the errback gives anything, the failure counts as handled."""
        errback = failure.request.errback
        if not callable(errback):
            self.recorder.end(attempt.ticket, failure)
            return
        harvest = await self.new_harvest(attempt.ticket)
        async with self.state:
            call = partial(errback, failure)
            await self._run(call, harvest, _NO_STEPS, failure.response, is_async(errback))
            if not harvest.outputs:
                harvest.failure = harvest.failure or failure
            self.recorder.finish(harvest)

    async def new_harvest(self, ticket: Ticket) -> Harvest:
        repeats = Counter(await self.item_hashes(ticket.id)) if ticket.rerun else None
        return Harvest(ticket, ticket.depth + 1, repeats=repeats)

    async def process_items(self, harvest: Harvest, page: Response | None) -> None:
        if harvest.items and not self.pipelines.is_empty:
            fetch = partial(self._fetch_for, harvest)
            current_fetch.set(fetch)
            on_missing = partial(self._file_is_missing, harvest)
            files = partial(self.files, page, fetch, on_missing) if self.files else None
            harvest.items = await self.pipelines.process(harvest.items, files)
            harvest.closing = harvest.closing or self.pipelines.closing

    async def _run(
        self,
        call: Callable[[], Any],
        harvest: Harvest,
        steps: Steps,
        page: Response | None,
        on_loop: bool,
    ) -> None:
        run = CallbackRun(call, harvest, self.intake)
        try:
            if on_loop:
                await self.pool.run(steps.parse)
                run.advance()
            else:
                await self._in_pool(steps, run, page)
            while not run.done:
                if harvest.is_large:
                    await self.process_items(harvest, page)
                    self.recorder.spill(harvest)
                    await self.ledger.keep_pace()
                if run.async_outputs:
                    current_fetch.set(partial(self._fetch_for, harvest))
                    await run.advance_async()
                else:
                    await self._in_pool(_NO_STEPS, run, page)
        except Retry:
            self.recorder.abandon(harvest)
            raise
        if harvest.items:
            await self.process_items(harvest, page)

    def _in_pool(self, steps: Steps, run: CallbackRun, page: Response | None) -> Awaitable[object]:
        def work() -> None:
            run.advance()
            if run.done and page:
                page.release()  # here, so that the event loop does not pay for it

        def both() -> None:
            steps.parse()
            work()

        if self.spider.settings.parallel_callbacks:
            return self.pool.run(both)
        return self.pool.run_in_turn(steps, work)

    async def _reserve_tree(self, attempt: Attempt, response: Response) -> None:
        """An async callback keeps its parsed page for as long as it waits."""
        if not self.trees.take(attempt, 0):
            await self.trees.wait(attempt)
        size = response.wire_size * (_COMPRESSION if "content-encoding" in response.headers else 1)
        self.trees.take(attempt, size * _TREE_TO_BODY)

    def _fetch_for(self, harvest: Harvest, request: Request) -> Awaitable[Response]:
        return self.fetch(request, Purpose.AWAITED, harvest.ticket)

    def _file_is_missing(self, harvest: Harvest, request: Request, failure: Failure) -> None:
        domain = self.spider.settings.domain_of(urls.host(request.url))
        self.recorder.failed_aside(harvest.ticket, request, domain, failure)


def _on_page(step: Callable[..., T], *arguments: Any) -> T:
    """Whatever goes wrong in a step costs only that page."""
    try:
        return step(*arguments)
    except (Again, Failure):
        raise
    except BaseException as error:  # a native parser's panic is no Exception
        raise Failure("the page cannot be parsed", usercode.one_line(error)) from error


def _unpack(response: Response) -> int:
    return len(response.body)


def _parse(attempt: Attempt, response: Response, for_xpath: bool = False) -> None:
    if response.body and attempt.ticket.purpose in FOR_THE_SPIDER:
        follow_refresh(attempt, response)
        if for_xpath and response.is_html:
            response.document.mirror_early()


def _ignore(*_: object, **__: object) -> None:
    pass
