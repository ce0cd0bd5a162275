"""No text stops a job, on either store."""

import random
import sqlite3

import pytest

from crawler import UsageError
from crawler.store import postgres, sqlite
from tests.site import reply

SPIDER = """
def start(self):
    self.stats[ODD] += 1
    yield Request(self.start_urls[0].replace("//", "//me:pw@"), session=ODD)
    yield Request(self.start_urls[0], meta={ODD: ODD}, cb_kwargs={"text": ODD}, session=ODD + "2")

def parse(self, response, text=ODD):
    assert text == ODD
    yield {"p": "ok"}
    yield {ODD: ODD}
    yield Request(f"{response.url}{LONG}", self.last)
    yield Request(f"{response.url}moved", self.last, session=ODD)
    yield Request(f"http://{LONG[:50]}.{LONG[:3000]}.invalid/", self.last)

def last(self, response):
    if "moved" not in response.url:
        raise type(LONG[:3000], (Exception,), {})(ODD)

def closed(self, reason):
    raise ValueError(ODD)
"""


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_odd_names_and_values(serve, project, request, kind):
    chance = random.Random(0)
    long = "".join(chance.choices("abcdefghijklmnopqrstuvwxyz0123456789", k=7000))
    text = "a\0\ud83d" + "".join(chr(chance.randrange(0x4E00, 0x9000)) for _ in range(1500))
    cookies = (
        f"Set-Cookie: {long[:1500]}=1",
        "Set-Cookie: " + bytes(chance.choices(range(160, 256), k=1900)).decode("latin-1") + "=1",
    )
    moved = reply("", 301, location=f"/moved{long}")
    site = serve({"/": reply("", 200, *cookies), "/moved": moved, ...: ""})
    top = f"ODD, LONG = {text!a}, {long!r}"
    project.spider(site / "", body=SPIDER + "allowed_domains = ['127.0.0.1']", top=top)
    store = ["--store", request.getfixturevalue("server").url] if kind == "postgres" else []
    finished = project.crawl(*store)
    assert (finished.code, project.values()) == (1, ["ok", "ok"])
    assert project.run("failures", "shop", *store).code in (0, 1)


def test_an_old_sqlite_is_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 32, 3))
    with pytest.raises(UsageError, match=r"SQLite .*need 3\.33"):
        sqlite.Sqlite(tmp_path / "job.sqlite")


def test_an_old_postgresql_is_refused_by_name(server, monkeypatch):
    monkeypatch.setattr(postgres, "OLDEST", 99)
    with pytest.raises(UsageError, match=r"PostgreSQL \d+.*need 99"):
        postgres.Postgres(server.url, "job")


def test_a_database_that_is_not_utf8_is_refused_by_name(server):
    server.query("CREATE DATABASE old ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0")
    with pytest.raises(UsageError, match="SQL_ASCII, and jobs need UTF-8"):
        postgres.Postgres(f"{server.url.rpartition('/')[0]}/old", "job")
