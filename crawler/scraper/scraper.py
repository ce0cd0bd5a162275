"""Parses a page in the thread pool, calls its callback, and runs the items' pipelines."""

import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from crawler import usercode
from crawler.budget import MemoryBudget
from crawler.errors import Failure, Stuck
from crawler.frontier import Attempt, CallbackOutput, Frontier, Reschedule
from crawler.http.request import current_fetch, options_of
from crawler.http.response import Response
from crawler.outcomes import ENDINGS
from crawler.scraper.callbacks import CallbackRun
from crawler.scraper.item_processor import ItemProcessor
from crawler.scraper.output_filter import OutputFilter
from crawler.scraper.turns import NO_PREPARATION, Preparation, Turns
from crawler.spiders.base import Spider
from crawler.supervisor import Supervisor
from crawler.threads import ThreadPool

_COMPRESSION = 6  # the usual ratio for HTML
_SMALL_OUTPUT = 10_000  # bytes; the bound on the number of pages is enough for these
_TREE_TO_BODY = 8  # a parsed page takes about this many times its size


@dataclass
class Scraper:
    spider: Spider
    frontier: Frontier
    pool: ThreadPool
    supervisor: Supervisor
    output_filter: OutputFilter
    items: ItemProcessor
    page_budget: MemoryBudget
    # Called in a parsing thread with each page, before its callback. It may raise Redirect.
    check_content: Callable[[Attempt, Response], None]
    _tree_budget: MemoryBudget = field(default_factory=MemoryBudget)
    _uses_xpath: dict[str, bool] = field(default_factory=dict)  # by callback, on its last page

    def __post_init__(self) -> None:
        self._turns = Turns(self.pool)

    async def read(self, attempt: Attempt, response: Response) -> None:
        """Decompress and check a page that no callback is about to get."""
        await self.examine(attempt, response, _ignore)

    async def examine[T](
        self, attempt: Attempt, response: Response, look: Callable[[Response], T]
    ) -> T:
        """Read a page, and return what `look` sees in it."""

        def read() -> T:
            _on_page(self._parse, attempt, response, False)
            seen = _on_page(look, response)
            if attempt.entry.purpose.stored:  # it has yet to wait for its turn, and a tree is large
                response.release()
            return seen

        page = attempt.entry.page
        return await self.pool.run(partial(self.supervisor.mark, page.id if page else 0, read))

    async def handle(self, attempt: Attempt, subject: Response | Failure) -> CallbackOutput:
        """Give a response to its callback, or a failure to its errback.

        A failure whose errback gives nothing new stands. Raises what should fetch the page again.
        """
        request = attempt.request
        if isinstance(subject, Failure):
            callback, page, preparation = request.errback, subject.response, NO_PREPARATION
            arguments = {}
        else:
            default = _ignore if subject.file else self.spider.default_callback
            callback, page = request.callback or default, subject
            name = getattr(callback, "__name__", "")
            preparation = self._preparation(attempt, subject, name)
            arguments = options_of(request).get("cb_kwargs", {})
        assert callable(callback)
        try:
            if on_loop := usercode.is_async(callback):
                await self._reserve_tree(attempt, page)
            output = await self.frontier.new_output(attempt.entry)
            run = CallbackRun(partial(callback, subject, **arguments), output, self.output_filter)
            try:
                await self._run(attempt, run, preparation, page, on_loop)
            except ENDINGS as ending:
                if isinstance(ending, Stuck):
                    self._turns.end_abandoned()
                self.frontier.discard(output)
                raise
        finally:
            self._tree_budget.release(attempt)
        if isinstance(subject, Response):
            self._uses_xpath[name] = subject.wanted_xpath
        elif not await self.frontier.gives_anything_new(output):
            output.failure = output.failure or subject
        return output

    async def _run(
        self,
        attempt: Attempt,
        run: CallbackRun,
        preparation: Preparation,
        page: Response | None,
        on_loop: bool,
    ) -> None:
        """Run a callback to its end, spilling its output whenever that grows large."""
        output, reserved = run.output, 0

        def update_budget() -> None:
            nonlocal reserved
            size = output.size + output.raw_size
            self.page_budget.reserve(attempt, size - reserved)
            reserved = size

        if on_loop:
            await self.pool.run(preparation.parse)
            run.advance()
        else:
            await self._in_pool(preparation, run, page)
        while not run.done:
            if output.is_large:
                await self.items.process(output, page)
                await self.items.spill(output)
                update_budget()
            if run.async_values:
                current_fetch.set(partial(self.items.fetch_for, output))
                await self.supervisor.call_async(output, run.advance_async(update_budget))
            else:
                await self._in_pool(NO_PREPARATION, run, page)
        if output.raw_items:
            if output.raw_size > _SMALL_OUTPUT:
                update_budget()  # a pipeline may take its time
            await self.items.process(output, page)
        if output.size > _SMALL_OUTPUT:
            await self.frontier.wait_for_space()

    def _in_pool(
        self, preparation: Preparation, run: CallbackRun, page: Response | None
    ) -> Awaitable[None]:
        def work() -> None:
            self.supervisor.call(run.output, run.advance)
            if page and self.items.fetches_files and run.output.raw_items:
                with contextlib.suppress(Failure):  # an errback's page may be unreadable
                    page.urljoin("")  # which finds its base for `file_urls`, and keeps that
            if page and run.done:
                page.release()  # here, so that the event loop does not pay for it

        def prepare_and_work() -> None:
            preparation.parse()
            work()

        if self.spider.settings.parallel_callbacks:
            return self.pool.run(prepare_and_work)
        return self._turns.run(preparation, work)

    def _preparation(self, attempt: Attempt, response: Response, callback: str) -> Preparation:
        for_xpath = self._uses_xpath.get(callback, False)
        parse = partial(_on_page, self._parse, attempt, response, for_xpath)
        return Preparation(
            unpack=partial(_on_page, _unpack, response),
            parse=partial(self.supervisor.mark, attempt.entry.id, parse),
        )

    def _parse(self, attempt: Attempt, response: Response, for_xpath: bool) -> None:
        if response.body and attempt.entry.purpose.for_spider:
            self.check_content(attempt, response)
            if for_xpath and response.is_html:
                response.document.mirror_early()

    async def _reserve_tree(self, attempt: Attempt, page: Response | None) -> None:
        """Wait for memory for a parsed page, which an async callback keeps while it waits."""
        if page:
            if not self._tree_budget.reserve(attempt, 0):
                await self._tree_budget.wait(attempt)
            ratio = _COMPRESSION if b"content-encoding" in page.wire_headers else 1
            self._tree_budget.reserve(attempt, page.wire_size * ratio * _TREE_TO_BODY)


def _on_page[T](step: Callable[..., T], *arguments: Any) -> T:
    """Run a step of decoding or parsing, so that whatever goes wrong costs only that page."""
    try:
        return step(*arguments)
    except Reschedule, Failure:
        raise
    except BaseException as error:  # a native parser's panic is no Exception
        raise Failure("the page cannot be parsed", usercode.one_line(error)) from error


def _unpack(response: Response) -> int:
    return len(response.body)


def _ignore(*_: object, **__: object) -> None:
    """Do nothing, as the callback of a saved file that has none of its own."""
