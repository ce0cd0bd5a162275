"""Runs the spider's start() like a callback that may never end, reading it as the queue drains."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from cachetools import FIFOCache

from crawler import usercode
from crawler.errors import CannotContinue, Failure, Retry
from crawler.frontier import CallbackOutput, Frontier, JobState, purposes
from crawler.frontier.output import SPILL_BYTES
from crawler.http import urls
from crawler.http.request import Request, current_fetch, options_of
from crawler.http.response import Response
from crawler.pipelines.items import size_of, snapshot
from crawler.scraper.batches import Pause, in_batches
from crawler.scraper.callbacks import record_error
from crawler.scraper.item_processor import ItemProcessor
from crawler.scraper.output_filter import OutputFilter
from crawler.spiders.base import Spider
from crawler.spiders.results import all_outputs, as_outputs, is_item

MOST_QUEUED = 250_000
_BATCH = 500  # values that are read at a time, if they are small


@dataclass(frozen=True)
class InvalidUrl:
    """A start URL, or a line of a URL list, that is no URL."""

    text: str
    detail: str


@dataclass
class Starter:
    spider: Spider
    frontier: Frontier
    job_state: JobState
    output_filter: OutputFilter
    items: ItemProcessor
    url_list: Callable[[], Iterable[Request | InvalidUrl]] | None  # --urls, in place of start()
    _named: FIFOCache[str, None] = field(default_factory=lambda: FIFOCache(10_000))

    async def run(self) -> None:
        """Run start() whenever the job has it queued, until cancelled."""
        current_fetch.set(self._fetch)
        while True:
            entry = await self.frontier.next_start()
            entry.rerun = True  # its items are published as they come, so a crash leaves some
            output = await self.frontier.new_output(entry)
            try:
                await self._read(output)
            except CannotContinue:
                raise
            except BaseException as error:
                usercode.raise_if_interrupted(error)
                record_error(Failure(str(error)) if isinstance(error, Retry) else error, output)
            self.frontier.complete(output)

    async def _read(self, output: CallbackOutput) -> None:
        own: Callable[[], Any] = getattr(self.spider, "start", self.spider.start_requests)
        start = self.url_list or own
        if usercode.is_async(start):
            await self._read_async(all_outputs(start()), output)
        else:
            await self._read_plain(_copied(start), output)

    async def _read_async(self, values: AsyncIterator[Any], output: CallbackOutput) -> None:
        count = 0
        self.frontier.pause(output)
        async for value in values:
            self.frontier.resume(output)
            await self._take([value], output)
            self.frontier.pause(output)
            count += 1
            if count % _BATCH == 0 or self.frontier.is_full:
                await self._wait_for_queue()

    async def _read_plain(self, values: Iterable[Any], output: CallbackOutput) -> None:
        """Read it in a thread. While that reads ahead, so does `self.state`."""
        async with contextlib.aclosing(in_batches(values, _BATCH, _weight)) as batches:
            async for batch in batches:
                if isinstance(batch, list):
                    await self._take(batch, output)
                    continue
                self.frontier.pause(output)
                if batch is Pause.RESTING:
                    await self._wait_for_queue()
                self.frontier.resume(output)

    async def _take(self, values: list[Any], output: CallbackOutput) -> None:
        usable = []
        for value in values:
            if isinstance(value, str):
                value = _request_for(value)
            if isinstance(value, InvalidUrl):
                self.frontier.add_invalid(output.entry, value.text, value.detail)
                continue
            if isinstance(value, Request):
                value = self.frontier.passwords.take(value)
                self._name_host(value.url)
            usable.append(value)
        rest = iter(usable)
        while self.output_filter.take(rest, output):  # a batch is small enough to take whole
            pass
        if output.raw_items:
            await self.items.process(output, None)
        self.frontier.add(output)

    async def _wait_for_queue(self) -> None:
        await asyncio.sleep(0)  # an async start() that only yields would never let others run
        await self.frontier.wait_for_space()
        while self.frontier.totals.open > MOST_QUEUED or self.frontier.is_full:
            await asyncio.sleep(0.1)

    def _name_host(self, url: str) -> None:
        if (origin := urls.before_path(url)) not in self._named:
            self._named[origin] = None
            self.job_state.name_host(url)

    async def _fetch(self, request: Request) -> Response:
        request = self.frontier.passwords.take(request)
        self._name_host(request.url)
        await self.job_state.commit()
        return await self.frontier.fetch(request, purposes.AWAITED)


def _copied(start: Callable[[], Any]) -> Iterable[Any]:
    """Copies of what start() yields: it goes on, and may change them, before they are taken."""
    for value in as_outputs(start()):
        if isinstance(value, Request) and len(options := options_of(value)) > 1:
            nested = options.keys() & {"meta", "cb_kwargs"}
            yield value.replace(**{name: snapshot(options[name]) for name in nested})
        else:
            yield snapshot(value) if is_item(value) else value


def _weight(value: Any) -> int:
    """How many small values this one counts as."""
    size = size_of(options_of(value) if isinstance(value, Request) else value)
    return 1 + size * _BATCH // SPILL_BYTES


def _request_for(url: str) -> Request | InvalidUrl:
    try:
        return Request(url)
    except ValueError:
        return InvalidUrl(url, "a start URL begins with http:// or https://")
