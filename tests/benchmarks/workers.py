"""What a second worker gains where the callback is the cost.

python -m tests.benchmarks.workers
"""

import tempfile
from pathlib import Path

from tests.benchmarks.measure import CRAWLER, measure
from tests.benchmarks.shop import shop

PAGES = 3000
SPIDER = """
import time
from crawler import Spider

class Burning(Spider):
    name = "burning"
    start_urls = [f"{home}product/{{n}}" for n in range({pages})]

    def parse(self, response):
        until = time.thread_time() + 0.005
        while time.thread_time() < until:
            sum(range(100))
        yield dict(url=response.url)
"""


def seconds_with(workers, home):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "burning.py").write_text(SPIDER.format(home=home, pages=PAGES))
        command = [*CRAWLER, "crawl", "burning.py", "-o", "items.jsonl", "--workers", str(workers)]
        usage = measure(command, folder)
        assert len((folder / "items.jsonl").read_text().splitlines()) == PAGES
    return usage.seconds


if __name__ == "__main__":
    with shop(PAGES) as [home]:
        one, two = seconds_with(1, home), seconds_with(2, home)
    print(f"{PAGES:,} pages at 5 ms: {one:.1f} s, and {two:.1f} s with two: {one / two:.2f} times")
