import asyncio
import random
import threading
import time
from contextlib import closing

import pytest

from crawler import threads
from crawler.scraper.turns import NO_PREPARATION, Preparation, Turns
from crawler.threads import ThreadPool


def test_waiting_for_a_turn_holds_no_thread():
    go_on = threading.Event()

    async def main():
        with closing(ThreadPool(2, "test")) as pool:
            turns = Turns(pool)
            jobs = [turns.run(NO_PREPARATION, lambda: go_on.wait(20)) for _ in range(3)]
            await pool.run(go_on.set)
            assert all(await asyncio.gather(*jobs))

    asyncio.run(main())


def test_the_job_that_a_stuck_thread_was_preparing_goes_to_another():
    go_on, stuck_in = threading.Event(), []

    def stick():
        stuck_in.append(threading.get_ident())
        go_on.wait(20)

    async def main():
        with closing(ThreadPool(1, "test")) as pool:
            turns = Turns(pool)
            pool.submit(lambda: time.sleep(0.05))  # so that both jobs are there when it begins
            stuck, other = (turns.run(NO_PREPARATION, work) for work in (stick, lambda: "done"))
            while not stuck_in:
                await asyncio.sleep(0.01)
            threads.abandon(stuck_in[0], TimeoutError())
            with pytest.raises(TimeoutError):
                await stuck
            turns.end_abandoned()
            assert await asyncio.wait_for(other, 10) == "done"
            go_on.set()

    asyncio.run(main())


@pytest.mark.parametrize("seed", range(20))
def test_every_job_ends_and_turns_never_overlap(seed):
    chance, in_turn = random.Random(seed), threading.Lock()

    def work():
        assert in_turn.acquire(blocking=False)
        time.sleep(0)
        in_turn.release()
        return "done"

    def fail():
        raise ValueError

    def submit(pool, turns, kind):
        size = chance.choice([0, 10**7])
        unpack = fail if kind == "bad unpack" else lambda: size
        steps = Preparation(unpack, fail if kind == "bad parse" else lambda: time.sleep(0))
        future = pool.run(lambda: "done") if kind == "plain" else turns.run(steps, work)
        if kind == "cancelled":
            future.cancel()
        return future

    ends = {"turn": str, "plain": str, "bad unpack": ValueError, "bad parse": ValueError}
    ends["cancelled"] = asyncio.CancelledError

    async def main():
        with closing(ThreadPool(chance.randint(1, 3), "test")) as pool:
            turns = Turns(pool)
            for _ in range(30):
                kinds = chance.choices(list(ends), [4, 1, 1, 1, 1], k=chance.randint(1, 12))
                jobs = asyncio.gather(
                    *(submit(pool, turns, k) for k in kinds), return_exceptions=True
                )
                results = await asyncio.wait_for(jobs, 20)
                assert list(map(type, results)) == [ends[kind] for kind in kinds]

    asyncio.run(main())
