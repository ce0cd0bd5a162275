import hashlib
import json
import re
import threading
from dataclasses import dataclass

import pytest
from pydantic import BaseModel, HttpUrl

from crawler import Spider
from crawler.http import response
from tests.site import status


class Model(BaseModel):
    file_urls: HttpUrl


@dataclass(frozen=True)
class Record:
    file_urls: list
    files: tuple = ()


def giving(*items):
    class Shop(Spider):
        allowed_domains = ["127.0.0.1"]

        def parse(self, response):
            yield from items

    return Shop


def test_files_come_from_a_cdn_once_and_are_reused(serve, crawl):
    site, cdn = serve({"/": ""}), serve({"/a.png": "picture"}, host="127.0.0.2")
    spider = giving(*[{"file_urls": [cdn / "a.png"]}] * 3)
    for _ in range(2):
        crawled = crawl(site.url, spider=spider, files="media", allow_private=True)
    digest = hashlib.sha256(b"picture").hexdigest()
    entry = {"url": cdn / "a.png", "path": "127.0.0.2/a.png", "sha256": digest}
    assert [item["files"] for item in crawled.items] == [[entry]] * 6
    assert cdn.paths == ["/a.png"]


@pytest.mark.parametrize(
    "make",
    [lambda url: {"file_urls": "a"}, lambda url: Model(file_urls=url), lambda url: Record([url])],
)
def test_each_kind_of_item(serve, crawl, make):
    site = serve({"/": "", "/a": "data"})
    [item] = crawl(site.url, spider=giving(make(site / "a")), files="media").items
    assert [file["path"] for file in item["files"]] == ["127.0.0.1/a"]


def test_a_missing_file_does_not_cost_the_item(serve, crawl):
    site, private = serve({"/": ""}), serve({"/a": "data"}, host="127.0.0.2")
    spider = giving({"file_urls": ["/gone", None, "data:,x", private / "a"]})
    [item] = crawl(site.url, spider=spider, files="media").items
    errors = [file["error"].partition(" (")[0] for file in item["files"]]
    assert errors == ["HTTP 404", "not an http or https URL", "private address"]
    assert private.log == []


def test_retry_fetches_a_failed_file_and_mends_its_items_where_it_can(serve, project):
    site = serve({"/": "", "/a": [status(500), "data"]})
    project.write("settings.toml", 'files = "media"\n[domains.default]\nretries = 0')
    project.spider(site.url, body="def parse(self, response): return [{'file_urls': ['/a']}] * 2")
    project.write("added.json", '[{"earlier": 1}]')
    assert project.crawl("-o", "own.json", "-o", "added.json").code == 1
    retried = project.run("retry", "shop")
    assert retried.code == 0 and (project.root / "media/127.0.0.1/a").read_text() == "data"
    missing = {"url": site / "a", "error": "HTTP 500"}
    fetched = {
        "url": site / "a",
        "path": "127.0.0.1/a",
        "sha256": hashlib.sha256(b"data").hexdigest(),
    }
    own, added = (json.loads((project.root / n).read_text()) for n in ("own.json", "added.json"))
    assert [item["files"] for item in own] == [[fetched]] * 2
    assert [item.get("files") for item in added] == [None, [missing], [missing]]
    assert [item["files"] for item in project.items()] == [[missing]] * 2
    assert set(re.findall(r"2 items in (\S+) with an error", retried.err)) == {
        "items.jsonl",
        "added.json",
    }
    assert project.run("export", "shop").out.count("sha256") == 2


def test_relative_links_need_no_second_parse(serve, crawl, monkeypatch):
    threads, parse_html = [], response.parse_html

    def spy(markup):
        threads.append(threading.current_thread().name)
        return parse_html(markup)

    monkeypatch.setattr(response, "parse_html", spy)
    site = serve({"/": "<base href=/media/>", "/media/a": "data"})
    [item] = crawl(site.url, spider=giving({"file_urls": ["a"]}), files="media").items
    assert item["files"][0]["url"] == site / "media/a" and threads == ["crawler-parse"]


def test_a_web_page_is_neither_saved_nor_reused_as_an_image(serve, crawl, project):
    page = "<!doctype html><p>Please log in"
    site, saved = (
        serve({"/": "", "/a.png": [page, "picture"]}),
        project.root / "media/127.0.0.1/a.png",
    )
    spider = giving({"file_urls": ["/a.png"]})
    assert crawl(site.url, spider=spider, files="media").causes() == {
        "a web page in place of the file": 1
    }
    assert not saved.exists()
    crawl(site.url, spider=spider, files="media")
    saved.write_text(page)
    assert crawl(site.url, spider=spider, files="media").report.ok
    assert saved.read_text() == "picture"
