"""The engine loop: it starts an attempt for each request that the frontier hands out."""

import asyncio
import math
import time
from dataclasses import dataclass

from crawler.engine.backpressure import Backpressure
from crawler.engine.lifecycle import Lifecycle
from crawler.engine.tasks import Tasks, WakeUp
from crawler.events import Events
from crawler.frontier import Frontier

GRACE = 2.0  # seconds for open requests to finish, once the crawl must stop
_SAMPLE_INTERVAL = 0.5


@dataclass
class Engine:
    frontier: Frontier
    lifecycle: Lifecycle
    backpressure: Backpressure
    events: Events
    attempts: Tasks
    background: Tasks  # start(), login(), robots.txt and the like
    wake_up: WakeUp
    _deadline: float = math.inf

    async def run(self) -> bool:
        """Crawl until no work is left, or until `stop`. Returns whether the job is over."""
        frontier = self.frontier
        syncing = asyncio.create_task(frontier.run())
        syncing.add_done_callback(lambda _: self.wake_up.set())
        self.background.spawn(frontier.save_spider_state())
        self.background.spawn(self._sample())
        try:
            while not syncing.done() and self._goes_on():
                now = time.monotonic()
                # Requests that a callback waits for always go, or no memory would ever be freed.
                urgent_only = self._deadline < math.inf or bool(self.backpressure.stage())
                while attempt := frontier.next(now, urgent_only):
                    self.attempts.spawn(self.lifecycle.process(attempt))
                frontier.hurry_if_needed(idle=not self.attempts)
                await self.wake_up.wait(min(frontier.next_due(), self._deadline) - now)
        finally:
            await self.background.cancel()
            await self.attempts.cancel()
            try:
                frontier.finish()
            finally:
                await syncing
        self.background.raise_error()
        self.attempts.raise_error()
        return frontier.is_over

    def stop(self, grace: float) -> None:
        """Start no more pages, and give those under way `grace` seconds."""
        self._deadline = min(self._deadline, time.monotonic() + grace)
        self.wake_up.set()

    def _goes_on(self) -> bool:
        if self.frontier.is_over or self.background.error or self.attempts.error:
            return False
        if self._deadline == math.inf:
            return True
        return bool(self.attempts) and time.monotonic() < self._deadline

    async def _sample(self) -> None:
        while True:
            await asyncio.sleep(_SAMPLE_INTERVAL)
            self.events.emit(self.frontier.sample(self.backpressure.stage()))
