"""The engine loop."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from crawler.engine.courier import Courier
from crawler.engine.tasks import Alarm, Tasks
from crawler.engine.visits import Visits
from crawler.parsing.state import StateKeeper
from crawler.scheduler import Scheduler

GRACE = 2.0  # seconds for open requests to finish, once the crawl must stop


@dataclass
class Engine:
    scheduler: Scheduler
    visit: Visits
    courier: Courier
    state: StateKeeper
    visits: Tasks
    chores: Tasks  # start(), login() and the like
    alarm: Alarm
    behind: Callable[[], str]  # the stage that has fallen behind, if any
    deadline: float = math.inf

    async def run(self) -> bool:
        """Crawl until no work is left, or until `stop`. Returns whether the job is over."""
        committing = asyncio.create_task(self.courier.run())
        committing.add_done_callback(lambda _: self.alarm.ring())
        self.chores.spawn(self.state.run())
        try:
            while not committing.done() and self._goes_on():
                now = time.monotonic()
                # Requests that a callback waits for always go, or nothing would ever make room.
                urgent_only = self.deadline < math.inf or bool(self.behind())
                while attempt := self.scheduler.pop(now, urgent_only):
                    self.visits.spawn(self.visit(attempt))
                self.courier.nudge(idle=not self.visits)
                await self.alarm.wait(min(self.scheduler.next_due(), self.deadline) - now)
        finally:
            await self.chores.cancel()
            await self.visits.cancel()
            try:
                self.state.copy()
            finally:
                self.courier.finish()
                await committing
        self.chores.raise_error()
        self.visits.raise_error()
        return self.courier.is_over

    def stop(self, grace: float) -> None:
        self.deadline = min(self.deadline, time.monotonic() + grace)
        self.alarm.ring()

    def _goes_on(self) -> bool:
        if self.courier.is_over or self.chores.error or self.visits.error:
            return False
        return self.deadline == math.inf or (bool(self.visits) and time.monotonic() < self.deadline)
