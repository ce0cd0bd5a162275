import asyncio
import time

import pytest

from crawler import clock
from crawler.clock import Clock, Deadline


def on_a_clock(work):
    async def main():
        stalls = []
        running = Clock(stalls.append)
        ticking = asyncio.create_task(running.run())
        await asyncio.sleep(0)
        try:
            return await work(running, stalls)
        finally:
            ticking.cancel()

    return asyncio.run(main())


def test_a_deadline_ends_a_wait_but_passes_on_another_cancellation():
    async def wait(running, seconds):
        with Deadline(running, seconds):
            await asyncio.Event().wait()

    async def work(running, stalls):
        with pytest.raises(TimeoutError):
            await wait(running, 0.01)
        other = asyncio.create_task(wait(running, 60))
        await asyncio.sleep(0)
        other.cancel()
        await asyncio.wait([other])
        assert other.cancelled() and not running.deadlines

    on_a_clock(work)


def test_time_for_which_the_process_stands_still_is_left_out(monkeypatch):
    monkeypatch.setattr(clock, "STALL", 0.1)

    async def work(running, stalls):
        began = time.monotonic()
        with Deadline(running, 0.5):
            time.sleep(0.7)
            assert running.has_stalled(began)
            await asyncio.sleep(0.05)
        assert sum(stalls) > 0.6 and running.has_stalled(began)

    on_a_clock(work)
