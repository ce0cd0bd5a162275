"""`crawler init` and `crawler new`. Neither overwrites a file."""

import json
import re
import shlex
from pathlib import Path

from crawler.cli.arguments import url_as_typed
from crawler.errors import UsageError
from crawler.http import urls
from crawler.reporting.text import place
from crawler.runner.project import catalogue, find_root

_SETTINGS = """\
# `crawler settings` shows every setting.
output = "output/{spider}-{time}.jsonl"

[domains.default]
concurrency = 8  # a ceiling: the crawler finds each site's own limit below it

# [domains."example.com"]
# rate = "30/min"
"""

_PRACTICE_SPIDER = """\
from crawler import Spider
from crawler.practice import practice_shop


class {kind}(Spider):
    name = "{name}"

    def __init__(self):
        self.start_urls = [practice_shop()]  # a shop on this machine; put your own URLs here

    def parse(self, response):
        yield from response.follow_all(css=".product a", callback=self.product)
        yield from response.follow_all(css="a.next")

    def product(self, response):
        yield {{"name": response.css("h1").text(), "price": response.css(".price").number()}}
"""

_SITE_SPIDER = """\
from crawler import LinkExtractor, Spider


class {kind}(Spider):
    name = "{name}"
    start_urls = [{url}]
    allowed_domains = [{domain}]

    def parse(self, response):
        yield {{"url": response.url, "title": response.css("title").text()}}
        yield from response.follow_all(LinkExtractor().extract_links(response))
"""


def init(folder: Path) -> None:
    if (folder / "settings.toml").exists():
        raise UsageError(
            f"{folder.resolve()} is a project already. `crawler new NAME` adds a spider."
        )
    _write(folder / "settings.toml", _SETTINGS)
    (folder / "pipelines").mkdir(exist_ok=True)
    for name, text in {
        ".gitignore": "__pycache__/\n/output/\n/files/\n",
        "spiders/myspider.py": _PRACTICE_SPIDER.format(kind="MySpider", name="myspider"),
    }.items():
        if not (folder / name).exists():
            _write(folder / name, text)
    go_there = "" if folder.resolve() == Path.cwd() else f"cd {shlex.quote(str(folder))} && "
    print(f"Now run: {go_there}crawler crawl myspider")


def new(name: str, url: str | None) -> None:
    if not re.fullmatch(r"[^\W\d][\w-]*", name):
        raise UsageError(
            f"{name!r} cannot name a spider. Use letters, digits, - and _, and give a URL "
            "after the name: crawler new NAME URL"
        )
    root = find_root()
    if name in catalogue(root).spiders:
        raise UsageError(f"There is a spider named {name!r} already.")
    kind = name.title().replace("-", "").replace("_", "") + "Spider"
    if url:
        url = url_as_typed(url)
        domain = urls.host(url).removeprefix("www.")
        text = _SITE_SPIDER.format(
            kind=kind, name=name, url=json.dumps(url), domain=json.dumps(domain)
        )
    else:
        text = _PRACTICE_SPIDER.format(kind=kind, name=name)
    _write(root / "spiders" / f"{name.replace('-', '_')}.py", text)
    print(f"Now run: crawler crawl {name} --limit 10 -o -")


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UsageError(f"Cannot create {path}: {error.strerror}.") from None
    print(f"Created {place(str(path))}")
