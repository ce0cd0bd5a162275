import asyncio
import threading
from contextlib import closing

from crawler.threads import Pool


def test_a_result_does_not_wait_for_a_slow_job_behind_it():
    go_on = threading.Event()

    async def main():
        with closing(Pool(1, "test")) as pool:
            quick, slow = pool.run(lambda: "quick"), pool.run(lambda: go_on.wait(20))
            assert await quick == "quick"
            go_on.set()
            assert await slow

    asyncio.run(main())


def test_waiting_for_a_turn_holds_no_thread():
    go_on = threading.Event()

    async def main():
        with closing(Pool(2, "test")) as pool:
            turns = [pool.run_in_turn(lambda: 0, lambda: go_on.wait(20)) for _ in range(3)]
            await pool.run(go_on.set)
            assert all(await asyncio.gather(*turns))

    asyncio.run(main())
