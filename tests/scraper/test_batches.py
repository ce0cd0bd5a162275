import asyncio
import threading

from crawler.scraper.batches import in_batches


def test_what_a_blocking_source_has_given_arrives_before_it_gives_more():
    taken = threading.Event()

    def source():
        yield 0
        assert taken.wait(20)
        yield from range(1, 7)

    async def main():
        batches = []
        async for batch in in_batches(source(), 3):
            if isinstance(batch, list):
                batches.append(batch)
                taken.set()
        return batches

    batches = asyncio.run(main())
    assert batches[0] == [0] and [n for batch in batches for n in batch] == list(range(7))
