"""Peak memory of the whole process under loads that would fill it.

python -m tests.benchmarks.memory [WORD ...]    # only the cases whose titles have such a word
"""

import resource
import sys
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path

from crawler.jobs import JobOptions, jobs_of
from tests.benchmarks.measure import CRAWLER, measure, print_header, print_row
from tests.benchmarks.shop import shop

SPIDER = """
import asyncio, itertools, time
from crawler import *
HOMES = {homes!r}
HOME = HOMES[0]

class Slow:
    def process_item(self, item):
        time.sleep(0.005)
        return item

class Case(Spider):
    name = "case"
    custom_settings = dict(concurrency=500, domains=dict(default=dict(concurrency=500)))

    def start(self):
        return (f"{{HOME}}product/{{n}}" for n in itertools.count())

    def parse(self, response):
        yield dict(name=response.css("h1::text").get())
"""

# The crawl ends only once all of these are queued, and the 20,000 behind them are fetched.
QUEUE = """
def start(self):
    yield Request(HOME, self.fill)

def fill(self, response):
    for n in range({count}):
        yield Request(f"http://127.0.0.2:1/product/{{n}}")
    yield from (Request(f"{{HOME}}product/{{n}}", priority=1) for n in range(20_000))
"""
WAIT = ["-s", 'domains."127.0.0.2".rate=1/day']  # so that those requests stay queued


@dataclass
class Case:
    body: str
    options: list
    shop: dict


def queue(count):
    return Case(QUEUE.format(count=count), ["--limit", "20000", *WAIT], {})


CASES = {
    "100,000 pages, 500 at once, 0.5 s each": Case("", ["--limit", "100000"], {"latency": 0.5}),
    "A million queued requests, from one callback": queue(10**6),
    "Ten million queued requests": queue(10**7),
    "20,000 hosts, with `ulimit -n 1024`": Case(
        "def start(self):\n    return (f'{home}product/{n}' for home in HOMES for n in range(2))",
        [],
        {"hosts": 20_000},
    ),
    "An endless start(), 100,000 pages": Case("", ["--limit", "100000"], {}),
    "A slow pipeline": Case("", ["--limit", "3000", "-s", "pipelines=spider_case.Slow"], {}),
    "A slow callback, 600 KB pages": Case(
        "def parse(self, response):\n    time.sleep(0.01)\n    yield dict(size=len(response.text))",
        ["--limit", "1500"],
        {"kilobytes": 600},
    ),
    "A slow async callback, 600 KB pages": Case(
        "async def parse(self, response):\n    await asyncio.sleep(0.1)\n"
        "    yield dict(name=response.css('h1').text())",
        ["--limit", "1000"],
        {"kilobytes": 600},
    ),
}


def run(case):
    with shop(10**6, **case.shop) as homes, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source = SPIDER.format(homes=homes) + "\n" + textwrap.indent(case.body, "    ")
        (folder / "case.py").write_text(source)
        usage = measure(
            [*CRAWLER, "crawl", "case.py", *case.options],
            folder,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024)),
        )
        assert usage.code == 0, (folder / "log").read_text()[-2000:]
        job = jobs_of(folder, "case", None).find(JobOptions())
        with job.held:
            return usage, job.store.totals()


def main():
    print_header("Case", "Peak MB", "Seconds", "Requests", "Items")
    for title, case in CASES.items():
        if not sys.argv[1:] or any(word in title for word in sys.argv[1:]):
            usage, totals = run(case)
            requests = totals.done + totals.skipped
            print_row(
                title,
                f"{usage.megabytes:.0f}",
                f"{usage.seconds:.1f}",
                f"{requests:,}",
                f"{totals.items:,}",
            )


if __name__ == "__main__":
    main()
