"""The one place where an engine's parts are made and given what they need."""

import logging
import os
import resource
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from aiohttp.resolver import AsyncResolver

from crawler.browser import Renderer
from crawler.budget import MemoryBudget
from crawler.clock import Clock
from crawler.downloader import AddressFilter, Downloader, FileStore, NamedHosts
from crawler.downloader.headers import HeaderBuilder
from crawler.downloader.transports import Override, Transports
from crawler.engine.backpressure import Backpressure
from crawler.engine.engine import Engine
from crawler.engine.lifecycle import Lifecycle
from crawler.engine.missing import MissingPages
from crawler.engine.outages import OutageDetector
from crawler.engine.redirects import follow_refresh
from crawler.engine.retry import RetryPolicy
from crawler.engine.targets import TargetCheck
from crawler.engine.tasks import Tasks, WakeUp
from crawler.engine.watchdog import Watchdog
from crawler.events import AttemptEnded, Events
from crawler.frontier import Frontier, Scope
from crawler.frontier.site_memory import SiteMemory
from crawler.http.request import Request
from crawler.middleware import Middleware, chain
from crawler.middleware.cache import Cache
from crawler.middleware.cookies import Cookies
from crawler.middleware.login import Login
from crawler.middleware.passwords import Passwords
from crawler.middleware.proxies import Proxies
from crawler.middleware.robots import Robots
from crawler.middleware.send_once import SendOnce
from crawler.middleware.slots import Slots
from crawler.middleware.users import CustomMiddleware, UsersMiddleware
from crawler.pipelines import Pipelines
from crawler.pipelines.files import FilesPipeline
from crawler.reporting.log import EventLog
from crawler.reporting.tallies import Tallies
from crawler.scraper.item_processor import ItemProcessor
from crawler.scraper.output_filter import OutputFilter
from crawler.scraper.scraper import Scraper
from crawler.scraper.start import InvalidUrl, Starter
from crawler.spiders.base import Spider
from crawler.store.worker import Worker
from crawler.supervisor import Supervisor
from crawler.threads import ThreadPool

logger = logging.getLogger("crawler")

_SPARE_DESCRIPTORS = 128
_SPARE_PAGES = 64


@dataclass
class EngineOptions:
    """What an engine is built from. It outlasts an engine that has lost its lease."""

    spider: Spider
    secrets: Mapping[str, str]  # -a values
    allowed: frozenset[str]
    pipelines: Pipelines
    supervisor: Supervisor
    middleware: Sequence[CustomMiddleware]
    store_thread: ThreadPool
    cache: Path | None
    memory: SiteMemory | None
    transport: Override
    runs_start: bool = False
    url_list: Callable[[], Iterable[Request | InvalidUrl]] | None = None
    outputs_behind: Callable[[], bool] = lambda: False
    subscribe: Callable[[Events], None] = lambda events: None  # adds the caller's listeners


@asynccontextmanager
async def assemble(options: EngineOptions, worker: Worker) -> AsyncIterator[Engine]:
    spider, settings, pipelines = options.spider, options.spider.settings, options.pipelines
    async with AsyncExitStack() as closing:
        wake_up, events = WakeUp(), Events()
        attempts, background = Tasks(wake_up.set), Tasks(wake_up.set)
        concurrency, sockets = _within_descriptors(settings.concurrency)
        scope = Scope(settings, options.allowed)
        frontier = Frontier(
            spider=spider,
            secrets=options.secrets,
            scope=scope,
            worker=worker,
            store_thread=options.store_thread,
            concurrency=concurrency,
            flush=pipelines.flush if pipelines.flushers else None,
            memory=options.memory,
            events=events,
            wake=wake_up.set,
        )
        clock = Clock(on_stall=frontier.postpone)
        job_state, serializer = frontier.job_state, frontier.serializer
        page_budget = MemoryBudget(
            concurrency + _SPARE_PAGES, wake_up.set, lambda: frontier.awaited > 0
        )

        # Downloading
        hosts = NamedHosts(options.allowed | settings.domains.keys() - {"default"}, job_state.get)
        address_filter = AddressFilter(AsyncResolver(), hosts, settings.allow_private)
        closing.push_async_callback(address_filter.close)
        transports = Transports(settings, address_filter, sockets, options.transport)
        closing.push_async_callback(transports.close)
        files = FileStore(settings.root / (settings.files or "files"))
        header_builder = HeaderBuilder(settings, hosts)
        downloader = Downloader(
            header_builder, address_filter, transports, files, page_budget, clock
        )
        renderer = Renderer(spider, serializer, frontier.fetch)
        closing.push_async_callback(renderer.close)
        slots = Slots(frontier, settings, clock)

        # The middleware, outermost first
        middleware: list[Middleware] = []
        login = None
        if hasattr(spider, "login"):  # nothing else happens before it, not even robots.txt
            login = Login(spider, frontier.fetch, job_state, hosts, background.spawn)
            middleware.append(login)
            events.subscribe(AttemptEnded, login.end_rest)
        robots = Robots(frontier.fetch, job_state, background.spawn)
        middleware.append(robots)  # users see only what may go
        middleware += (UsersMiddleware(each, slots) for each in options.middleware)
        middleware.append(Passwords(frontier.passwords, job_state.has_started))
        middleware.append(Cookies(spider.cookies))  # for the URL that users have settled on
        if options.cache:  # a replayed response sets its cookies, and needs nothing below
            middleware.append(cache := Cache(options.cache, frontier.doubts.restarts_of))
            closing.push_async_callback(cache.close)
            events.subscribe(AttemptEnded, cache.forget_if_rejected)
        middleware.append(Proxies(settings, job_state))
        middleware.append(SendOnce(frontier))  # only once nothing else can hold it back
        middleware.append(slots)  # last, so that it times the site alone

        # Scraping
        pool = ThreadPool(_parsing_threads(settings.parallel_callbacks), "parse")
        closing.callback(pool.close)
        output_filter = OutputFilter(scope, frontier.duplicates, serializer, pipelines)
        files_pipeline = FilesPipeline(files, job_state) if settings.files else None
        if files_pipeline:
            events.subscribe(AttemptEnded, files_pipeline.note_if_retried)
        items = ItemProcessor(pipelines, files_pipeline, frontier)
        scraper = Scraper(
            spider,
            frontier,
            pool,
            options.supervisor,
            output_filter,
            items,
            page_budget,
            follow_refresh,
        )
        if options.runs_start:
            starter = Starter(spider, frontier, job_state, output_filter, items, options.url_list)
            background.spawn(starter.run())

        # Listeners
        EventLog().subscribe(events)
        Tallies(job_state.tally).subscribe(events)
        options.subscribe(events)

        outages = OutageDetector(frontier, page_budget, events)
        missing = MissingPages(frontier)
        lifecycle = Lifecycle(
            frontier=frontier,
            slots=slots,
            middleware=chain(middleware, downloader),
            renderer=renderer,
            targets=TargetCheck(spider, frontier, scraper),
            files=files,
            scraper=scraper,
            retry=RetryPolicy(outages, missing, login.after_gate if login else None),
            outages=outages,
            missing=missing,
            page_budget=page_budget,
            events=events,
            handled=frozenset(spider.handle_httpstatus_list),
        )
        background.spawn(clock.run())
        background.spawn(Watchdog(clock).run())
        backpressure = Backpressure(frontier, page_budget, options.outputs_behind)
        yield Engine(frontier, lifecycle, backpressure, events, attempts, background, wake_up)


def _within_descriptors(concurrency: int) -> tuple[int, int]:
    """How many requests, and how many sockets with the idle ones, the process can have open."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    sockets = (
        2**16 if limit == resource.RLIM_INFINITY else max(limit // 2, limit - _SPARE_DESCRIPTORS)
    )
    if concurrency > sockets:
        logger.warning("`ulimit -n` is %d, so `concurrency` is lowered to %d.", limit, sockets)
    return min(concurrency, sockets), min(sockets, max(1024, 2 * concurrency))


def _parsing_threads(parallel_callbacks: bool) -> int:
    """How many threads parse. More would only queue for the GIL, unless callbacks block."""
    return 16 if parallel_callbacks else max(2, min(4, os.cpu_count() or 2))
