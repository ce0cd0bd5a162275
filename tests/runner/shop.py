"""A spider whose requests and items name their process, and ways to look at what it did."""

import contextlib
import os
import time
from itertools import pairwise
from pathlib import Path

from tests.site import until

TOP = """
import os, time
import crawler.store.worker
crawler.store.worker.LEASE = {lease}

class Sign:
    async def __call__(self, request, call_next):
        headers = dict(request.headers, pid=str(os.getpid()))
        return await call_next(request.replace(headers=headers))
"""
PARSE = """
def parse(self, response):
    yield {"url": response.url, "pid": os.getpid()}
    yield from response.follow_all(css="a")
"""
# Nothing is queued until so many workers have joined, however slowly they start.
START = """
async def start(self):
    import asyncio
    while len(os.listdir("joined")) < {workers}:
        await asyncio.sleep(0.02)
    for url in self.start_urls:
        yield url
"""
JOINING = """
def _join(worker, join=crawler.store.worker.Worker.join):
    work = join(worker)
    open(f"joined/{os.getpid()}", "w").close()
    return work
crawler.store.worker.Worker.join = _join
"""


def write_shop(project, urls, workers=2, body=PARSE, lease=20, **limits):
    """`limits` are those of every domain."""
    (project.root / "joined").mkdir(exist_ok=True)
    top = TOP.format(lease=lease) + JOINING
    project.spider(*urls, top=top, body=START.format(workers=workers) + body)
    rule = "".join(f"{key} = {value}\n" for key, value in ({"adaptive": "false"} | limits).items())
    project.write("settings.toml", f'middleware = ["spiders.shop.Sign"]\n[domains.default]\n{rule}')


def slow_until_shared(serve, workers=2, seconds=0.0):
    """A site that leaves work for all the workers, and then takes `seconds` for a page."""

    def page(visit):
        time.sleep(seconds if len(senders(site.visits())) >= workers else 0.2)
        return "<p>ok"

    site = serve({...: page})
    return site


def numbered(site, count):
    return sorted(site / str(n) for n in range(count))


def joined(project):
    return {int(path.name) for path in (project.root / "joined").iterdir()}


def child_of(process, project):
    return until(lambda: joined(project) - {process.pid}).pop()


def senders(visits):
    return {int(visit.headers["pid"]) for visit in visits}


def gaps(visits):
    return [later.time - earlier.time for earlier, later in pairwise(visits)]


def is_running(pid):
    """An orphan that nobody has reaped is not."""
    with contextlib.suppress(OSError):
        os.kill(pid, 0)
        return not Path("/proc").exists() or ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    return False
