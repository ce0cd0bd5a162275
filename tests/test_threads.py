import asyncio
import threading
import weakref
from contextlib import closing

from crawler.threads import ThreadPool


def test_a_result_does_not_wait_for_a_slow_job_behind_it():
    go_on = threading.Event()

    async def main():
        with closing(ThreadPool(1, "test")) as pool:
            quick, slow = pool.run(lambda: "quick"), pool.run(lambda: go_on.wait(20))
            assert await quick == "quick"
            go_on.set()
            assert await slow

    asyncio.run(main())


def test_any_thread_may_submit_and_a_failed_job_costs_no_other():
    ran = []

    async def main():
        with closing(ThreadPool(1, "test")) as pool:
            for job in (lambda: 1 / 0, lambda: ran.append(threading.current_thread().name)):
                await asyncio.to_thread(pool.submit, job)
            return await asyncio.wait_for(pool.run(ran.copy), 20)

    assert asyncio.run(main(), debug=True) == ["crawler-test"]


def test_an_idle_thread_keeps_nothing_of_its_last_job():
    freed = threading.Event()

    async def main():
        with closing(ThreadPool(1, "test")) as pool:
            page = threading.Event()
            weakref.finalize(page, freed.set)
            pool.submit(page.set)
            del page
            assert freed.wait(20)

    asyncio.run(main())
