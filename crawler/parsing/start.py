"""Runs the spider's start() like a callback that may never end, reading it as there is room."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from crawler.errors import CannotContinue, Failure, Retry
from crawler.http import urls
from crawler.http.request import Request, current_fetch
from crawler.http.response import Response
from crawler.parsing.batches import in_batches
from crawler.parsing.callbacks import is_our_cancellation, record
from crawler.parsing.intake import Harvest
from crawler.parsing.scraper import Scraper
from crawler.pipelines.items import snapshot
from crawler.scheduler import Purpose, Ticket
from crawler.spiders.results import all_outputs, as_outputs, is_item
from crawler.usercode import is_async

MOST_QUEUED = 250_000
_BATCH = 500


@dataclass(frozen=True)
class Unusable:
    """A line of a URL list that is no URL."""

    text: str
    detail: str


@dataclass
class Starter:
    scraper: Scraper
    queued: Callable[[], int]
    listed: Callable[[], Iterable[Request | Unusable]] | None  # --urls, in place of start()
    _noted: set[str] = field(default_factory=set)

    async def run(self, ticket: Ticket) -> None:
        scraper = self.scraper
        ticket.rerun = True  # its items are published as they come, so a crash leaves some
        harvest = await scraper.new_harvest(ticket)
        harvest.depth = 0
        current_fetch.set(self._fetch)
        try:
            await self._read(harvest)
        except BaseException as error:
            if isinstance(error, CannotContinue) or is_our_cancellation(error):
                raise
            record(Failure(str(error)) if isinstance(error, Retry) else error, harvest)
        scraper.recorder.finish(harvest)

    async def _read(self, harvest: Harvest) -> None:
        spider = self.scraper.spider
        start: Callable[[], Any] = getattr(spider, "start", spider.start_requests)
        start = self.listed or start
        if is_async(start):
            turns = count(1)
            async for output in all_outputs(start()):
                await self._take([output], harvest)
                if next(turns) % _BATCH == 0:
                    await self._wait_for_room()
            return
        batches = in_batches(_lazily(start), _BATCH)
        # While the spider's own thread reads ahead, its state is ahead of the ledger.
        part_way = contextlib.nullcontext() if self.listed else self.scraper.state
        async with contextlib.aclosing(batches):
            while True:
                async with part_way:
                    while batch := await anext(batches, None):
                        await self._take(batch, harvest)
                if batch is None:
                    return
                await self._wait_for_room()

    async def _take(self, outputs: list[Any], harvest: Harvest) -> None:
        scraper = self.scraper
        for output in outputs:
            if isinstance(output, str):
                output = _request_for(output)
            if isinstance(output, Unusable):
                scraper.recorder.not_a_url(harvest.ticket, output.text, output.detail)
                continue
            if isinstance(output, Request):
                self._name(output.url)
            scraper.intake.take(output, harvest)
        await scraper.process_items(harvest, None)
        current_fetch.set(self._fetch)
        scraper.recorder.spill(harvest, publish=True)

    async def _wait_for_room(self) -> None:
        await self.scraper.ledger.keep_pace()
        while self.queued() > MOST_QUEUED:
            await asyncio.sleep(0.2)

    def _name(self, url: str) -> None:
        prefix = urls.before_path(url)
        if prefix not in self._noted:
            if len(self._noted) > 10_000:
                self._noted.clear()
            self._noted.add(prefix)
            domain = self.scraper.spider.settings.domain_of(urls.host(url))
            self.scraper.ledger.name_host(url, domain)

    async def _fetch(self, request: Request) -> Response:
        self._name(request.url)
        await self.scraper.ledger.commit()
        return await self.scraper.fetch(request, Purpose.AWAITED)


def _lazily(start: Callable[[], Any]) -> Iterable[Any]:
    """Copies of what it yields: it goes on, and may change them, before they are taken."""
    for output in as_outputs(start()):
        if isinstance(output, Request) and len(fields := vars(output)) > 1:
            yield output.replace(
                **{k: snapshot(fields[k]) for k in fields.keys() & {"meta", "cb_kwargs"}}
            )
        else:
            yield snapshot(output) if is_item(output) else output


def _request_for(url: str) -> Request | Unusable:
    try:
        return Request(url)
    except ValueError:
        return Unusable(url, "a start URL begins with http:// or https://")
