"""The one place where the parts are made and given what they need."""

import logging
import os
import resource
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import httpx
from aiohttp.resolver import AsyncResolver

from crawler.downloader import AddressFilter, Downloader, FileStore, NamedHosts
from crawler.downloader.headers import HeaderBuilder
from crawler.downloader.transports import Transports
from crawler.engine.courier import Courier
from crawler.engine.delivery import Delivery, Fetcher
from crawler.engine.engine import Engine
from crawler.engine.logins import Logins
from crawler.engine.tasks import Alarm, Tasks
from crawler.engine.visits import Visits
from crawler.engine.watchdog import Watchdog
from crawler.http.request import Request
from crawler.middleware import Middleware, chain
from crawler.middleware.blame import Blame
from crawler.middleware.cache import Cache
from crawler.middleware.cookies import Cookies
from crawler.middleware.domain_limits import DomainLimits, UnusedSlot
from crawler.middleware.login import Login
from crawler.middleware.proxies import Proxies
from crawler.middleware.redirects import Redirects
from crawler.middleware.rendering import Rendering
from crawler.middleware.retries import Retries
from crawler.middleware.robots import Robots
from crawler.middleware.send_once import SendOnce
from crawler.middleware.users import Own, UsersMiddleware
from crawler.parsing.intake import Intake
from crawler.parsing.recorder import Recorder
from crawler.parsing.scraper import Scraper
from crawler.parsing.start import Starter, Unusable
from crawler.parsing.state import StateKeeper
from crawler.pipelines import Pipelines
from crawler.pipelines.files import FilesPipeline
from crawler.room import Room
from crawler.scheduler import Scheduler
from crawler.spiders.base import Spider
from crawler.store.ledger import Ledger
from crawler.store.serializer import RequestSerializer
from crawler.store.worker import Worker
from crawler.threads import Pool

logger = logging.getLogger("crawler")

_SPARE_DESCRIPTORS = 128
_SPARE_PAGES = 64


@dataclass
class Setup:
    """What an engine is built from. It outlasts an engine that has lost its lease."""

    spider: Spider
    allowed: frozenset[str]
    pipelines: Pipelines
    middleware: Sequence[Own]
    store_thread: Pool
    shared: bool
    runs_start: bool
    listed: Callable[[], Iterable[Request | Unusable]] | None
    outputs_behind: Callable[[], bool]
    cache: Path | None
    transport: httpx.AsyncBaseTransport | None  # for every request, in tests


@asynccontextmanager
async def assemble(setup: Setup, worker: Worker) -> AsyncIterator[Engine]:
    spider, settings, thread = setup.spider, setup.spider.settings, setup.store_thread
    async with AsyncExitStack() as closing:
        alarm, watchdog = Alarm(), Watchdog()
        visits, chores = Tasks(alarm.ring), Tasks(alarm.ring)
        scheduler = Scheduler(settings, setup.shared, alarm.ring)
        scheduler.concurrency, sockets = _within_descriptors(settings.concurrency)
        room = Room(scheduler.concurrency + _SPARE_PAGES, alarm.ring)
        ledger, recipes = Ledger(scheduler.is_short_of), RequestSerializer(spider)
        fetch = Fetcher(scheduler, room)

        # Downloading
        hosts = NamedHosts(
            setup.allowed | settings.domains.keys() - {"default"},
            lambda kind, name: thread.run(partial(worker.store.shared, kind, name)),
        )
        guard = AddressFilter(AsyncResolver(), hosts, settings.allow_private)
        transports = Transports(settings, guard, sockets, setup.transport)
        closing.push_async_callback(guard.close)
        closing.push_async_callback(transports.close)
        files = FileStore(settings.root / (settings.files or "files"))
        downloader = Downloader(HeaderBuilder(settings, hosts), guard, transports, files, room)

        # Parsing
        pool = Pool(_parsing_threads(settings.parallel_callbacks), "parse")
        closing.callback(pool.close)
        state = StateKeeper(spider, ledger, setup.shared)
        scraper = Scraper(
            spider=spider,
            pool=pool,
            intake=Intake(settings, setup.allowed, recipes, setup.pipelines, ledger.seen),
            pipelines=setup.pipelines,
            files=FilesPipeline(files) if settings.files else None,
            recorder=Recorder(ledger, state, recipes, settings.redact),
            state=state,
            ledger=ledger,
            trees=Room(),
            fetch=fetch,
            item_hashes=lambda page: thread.run(partial(worker.store.item_hashes, page)),
        )

        # The middleware, outermost first
        handled = frozenset(spider.handle_httpstatus_list)
        blame = Blame(scheduler, room, ledger)
        retries = Retries(blame, ledger, handled)
        rendering = Rendering(spider, recipes, fetch)
        closing.push_async_callback(rendering.close)
        cache = Cache(setup.cache, ledger) if setup.cache else None
        if cache:
            closing.push_async_callback(cache.close)
        logins = Logins(spider, fetch, hosts, ledger, worker if setup.shared else None, thread)
        middleware: list[Middleware | None] = [
            retries,
            cache.forget_rejected if cache else None,
            Delivery(scraper, ledger),
            rendering,
            Redirects(blame, handled),
            UnusedSlot(scheduler),
            Login(logins.renew, hosts, chores.spawn) if hasattr(spider, "login") else None,
            Robots(fetch, chores.spawn),
            *(UsersMiddleware(own, scheduler, fetch) for own in setup.middleware),
            Cookies(spider.cookies),
            cache,
            Proxies(),
            SendOnce(ledger),
            DomainLimits(scheduler, lambda: watchdog.lag),
        ]
        attempt = chain([each for each in middleware if each], downloader)

        courier = Courier(worker, thread, ledger, scheduler, spider, setup.shared, None, alarm.ring)
        if setup.runs_start:
            starter = Starter(scraper, lambda: courier.totals.open, setup.listed)
            courier.on_start = lambda ticket: chores.spawn(starter.run(ticket))

        def behind() -> str:
            if ledger.is_full or setup.outputs_behind():
                return "writing"
            return "parsing" if room.is_full else ""

        chores.spawn(watchdog.run())
        visit = Visits(scheduler, ledger, room, recipes, scraper, retries, attempt)
        yield Engine(scheduler, visit, courier, state, visits, chores, alarm, behind)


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
    """More would only queue for the GIL, unless callbacks wait for something."""
    return 16 if parallel_callbacks else max(2, min(4, os.cpu_count() or 2))
