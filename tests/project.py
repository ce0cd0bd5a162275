"""A project in a temporary folder, in which the real command is run."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass

FOLLOWER = """
def parse(self, response):
    yield {"url": response.url, "p": response.css("p::text").get()}
    yield from response.follow_all(css="a")
"""


@dataclass
class Finished:
    code: int
    out: str
    err: str


class Project:
    def __init__(self, root):
        self.root = root
        self._processes = []

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            content if isinstance(content, bytes) else textwrap.dedent(content).encode()
        )
        return path

    def spider(self, *start_urls, body=FOLLOWER, top=""):
        """Write the spider "shop". `top` goes above the class."""
        self.write(
            "spiders/shop.py",
            f"from crawler import *\n{textwrap.dedent(top)}\nclass Shop(Spider):\n"
            f"    name = 'shop'\n    start_urls = {list(start_urls)!r}\n"
            + textwrap.indent(textwrap.dedent(body), "    "),
        )

    def start(self, *words, **options):
        number = len(self._processes)
        logs = [self.root.parent / f"{self.root.name}-{number}.{kind}" for kind in ("out", "err")]
        with logs[0].open("w") as out, logs[1].open("w") as err:
            process = subprocess.Popen(
                [sys.executable, "-m", "crawler", *map(str, words)],
                **{"cwd": self.root, "stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
                | options,
                env=os.environ | {"PYTHONSAFEPATH": "1"},
            )
        process.logs = logs
        self._processes.append(process)
        return process

    def wait(self, process, seconds=60):
        process.wait(seconds)
        finished = Finished(process.returncode, *(log.read_text() for log in process.logs))
        print(finished.err[-3000:])
        return finished

    def run(self, *words, **options):
        return self.wait(self.start(*words, **options))

    def start_crawl(self, *words, **options):
        return self.start("crawl", "shop", "-o", "items.jsonl", *words, **options)

    def crawl(self, *words, **options):
        return self.wait(self.start_crawl(*words, **options))

    def items(self, name="items.jsonl"):
        path = self.root / name
        return (
            [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []
        )

    def values(self, key="p"):
        return sorted(item[key] for item in self.items() if item.get(key) is not None)

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()
