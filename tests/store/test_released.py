"""What any release has stored must open whole in this one.

released/ holds a half-done job and its cache in each format. They are never edited. To add the
present format's: python -m tests.store.test_released
"""

import asyncio
import json
import os
import sqlite3
import tempfile
from contextlib import closing
from datetime import date
from pathlib import Path

import httpx
import pytest
from pydantic import BaseModel

from crawler import CannotContinue, Request, Spider
from crawler.store import migrations
from crawler.store.keys import key_of
from crawler.store.schema import FORMAT
from crawler.store.serializer import RequestSerializer
from crawler.store.sqlite import Sqlite
from crawler.store.store import Store
from crawler.testing import run_spider

RELEASED = Path(__file__).parent / "released"
SITE = "https://shop.test"
MOVED = httpx.Response(302, headers={"Location": "/here"})


class Offer(BaseModel):
    day: date


class Shop(Spider):
    name = "shop"
    start_urls = [SITE]

    def parse(self, response):
        self.state["seen"] = {1}
        yield {"page": "home"}
        yield response.follow("/broken", self.detail)
        yield response.follow(
            "/moved",
            self.detail,
            headers={"X-A": "é"},
            cb_kwargs={"offer": Offer(day=date(2020, 1, 2))},
        )

    def detail(self, response, offer=None):
        yield {"page": response.text, "offer": offer, "state": self.state["seen"]}


def crawl(pages, **options):
    return run_spider(Shop, pages, output=["items.jsonl", "items.csv"], cache=True, **options)


def save(path):
    """Stop a crawl while one request is lost and another is part-way through a redirect."""

    class Stalled(httpx.AsyncByteStream):
        async def __aiter__(self):
            yield await asyncio.sleep(100, b"")

    pages = {
        SITE: httpx.Response(200, html="home", headers={"Set-Cookie": "id=7"}),
        f"{SITE}/broken": httpx.Response(400),
        f"{SITE}/moved": MOVED,
        f"{SITE}/here": httpx.Response(200, stream=Stalled()),
    }
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        with pytest.raises(CannotContinue):
            crawl(pages, job="old", settings={"max_time": 1})
        files = {}
        for file in filter(Path.is_file, Path().rglob("*")):
            if file.suffix == ".sqlite":
                with closing(sqlite3.connect(file)) as database:
                    version = database.execute("PRAGMA user_version").fetchone()[0]
                    lines = [*database.iterdump(), f"PRAGMA user_version = {version};"]
                files[str(file)] = [line.replace(folder, "$ROOT") for line in lines]
            else:
                files[str(file)] = file.read_bytes().decode()
    path.write_text(json.dumps(files, indent=1, sort_keys=True) + "\n")


def restore(path, root):
    for name, content in json.loads(path.read_text()).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".sqlite"):
            with closing(sqlite3.connect(root / name)) as database:
                database.executescript("\n".join(content).replace("$ROOT", str(root)))
        else:
            (root / name).write_bytes(content.encode())


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_an_old_job_is_finished_and_its_cache_replayed(project, monkeypatch, number):
    restore(RELEASED / f"format-{number}.json", project.root)
    monkeypatch.chdir(project.root)

    def echo(request):
        return httpx.Response(200, text=f"{request.headers['cookie']} {request.headers.get('x-a')}")

    pages = {f"{SITE}/here": echo, f"{SITE}/broken": echo}
    assert crawl(pages, job="old").report.lost == 1
    assert crawl(pages, job="old").report.ok
    assert project.items() == [
        {"page": "home"},
        {"page": "id=7 é", "offer": {"day": "2020-01-02"}, "state": [1]},
        {"page": "id=7 None", "offer": None, "state": [1]},
    ]
    assert len((project.root / "items.csv").read_text().splitlines()) == 4
    # From format 2 on, the cache keeps no redirect whose page had not come when the crawl stopped.
    assert crawl({f"{SITE}/moved": MOVED} if number > 1 else {}).report.items == 3


def test_format_1_gets_the_new_keys_and_its_block_pages_are_lost(project):
    restore(RELEASED / "format-1.json", project.root)
    store = Store(Sqlite(next(project.root.rglob("job.sqlite"))))
    request = Request(f"{SITE}/a", headers={"Accept-Language": "cs"}, meta={"row": {"sku": "A"}})
    serialized = RequestSerializer(None).serialize(request)
    rows = [
        (f"{SITE}/a", request.url, serialized, "queued", None),
        (f"{SITE}/a 1.1", request.url, serialized, "queued", None),  # with dont_filter
        ("blocked", SITE, None, "done", f"{SITE}/captcha?from=a"),
        ("not blocked", SITE, None, "done", f"{SITE}/captcha-solvers"),
    ]
    store.insert("requests", "key TEXT, url TEXT, recipe TEXT, state TEXT, landed TEXT", rows)
    store.share({("block", f"{SITE}/captcha"): "1"})
    with closing(store.database):
        migrations.upgrade(store)
        key = key_of(request, {"sku": "A"})
        assert store.database.select("key; state", "FROM requests ORDER BY id")[-4:] == [
            [key, "queued"],
            [f"{key} 1.1", "queued"],
            ["blocked", "lost"],
            ["not blocked", "done"],
        ]


if __name__ == "__main__":
    from tests.store import test_released  # so that the job knows its classes by that name

    test_released.save(RELEASED.absolute() / f"format-{FORMAT}.json")
