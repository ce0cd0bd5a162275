"""Kill one crawl again and again at random moments; every output must still be exact.

python -m tests.benchmarks.kills [KILLS [SEED]]
"""

import csv
import gzip
import json
import random
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.project import Project
from tests.site import Site, anchors, until

PAGES_FOR_A_KILL = 150
OUTPUTS = ["items.jsonl", "items.jsonl.gz", "items.json", "items.csv", "items.sqlite"]

SPIDER = """
def parse(self, response):
    n = int(response.url.rpartition("/")[2])
    self.state["pages"] = self.state.get("pages", 0) + 1
    # A few pages give so many items that they spill.
    yield from ({"page": n, "k": k} for k in range(1500 if n % 500 == 1 else 2))
    yield from response.follow_all(css="a")

def closed(self, reason):
    print("counted", self.state["pages"])
"""


def read(path):
    if path.suffix == ".sqlite":
        with closing(sqlite3.connect(path)) as database:
            return database.execute("SELECT page, k FROM items").fetchall()
    text = (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()).decode(
        "utf-8-sig"
    )
    if path.suffix == ".csv":
        items = csv.DictReader(text.splitlines())
    else:
        items = json.loads(text) if path.suffix == ".json" else map(json.loads, text.splitlines())
    return [(int(item["page"]), int(item["k"])) for item in items]


def survive(project, kills, seed):
    """Returns how many of the kills met a crawl that was still running."""
    rng, pages, finishing = random.Random(seed), kills * PAGES_FOR_A_KILL, []

    def page(visit):
        n = int(visit.path[1:])
        time.sleep(0.02)
        if n == pages:  # the job cannot end before the last kills, which are aimed at its end
            until(lambda: finishing, 3600)
        return anchors(*(child for child in (2 * n, 2 * n + 1, n // 3 + 1) if child <= pages))

    with closing(Site({...: page})) as site:
        project.spider(site / "1", body=SPIDER)
        command = ["crawl", "shop", "--job", "one", *(w for name in OUTPUTS for w in ("-o", name))]
        met = 0
        for kill in range(kills):
            if kill >= kills * 0.95:
                finishing.append(True)
            process, seen = project.start(*command), len(site.log)
            if rng.random() < 0.8 and not finishing:  # otherwise start-up and closing get it too
                until(lambda seen=seen: len(site.log) > seen)
            time.sleep(rng.uniform(0, 0.6))
            if process.poll() is None:
                met += 1
            process.kill()
            process.wait()
        finishing.append(True)
        assert project.run(*command).code == 0

    wanted = [(n, k) for n in range(1, pages + 1) for k in range(1500 if n % 500 == 1 else 2)]
    for name in OUTPUTS:
        assert sorted(read(project.root / name)) == wanted, name
    said = "".join(
        log.read_text() for log in project.root.parent.glob(f"{project.root.name}-*.out")
    )
    assert set(said.splitlines()) == {f"counted {pages}"}
    return met


if __name__ == "__main__":
    kills, seed = [*map(int, sys.argv[1:]), *(200, 1)[len(sys.argv) - 1 :]]
    with tempfile.TemporaryDirectory() as name:
        (root := Path(name) / "project").mkdir()
        met = survive(Project(root), kills, seed)
    print(f"{met} of {kills} kills met a running crawl; the outputs and state are exact.")
