import compileall
import os
import sys
from dataclasses import dataclass

import pytest

import crawler
from crawler.limits import backoff
from tests.project import Project
from tests.site import Site

pytest_plugins = ["tests.in_process", "tests.servers"]


class Follower(crawler.Spider):
    """Gives each page's first paragraph, and follows every link."""

    def parse(self, response):
        yield {"url": response.url, "p": response.css("p::text").get()}
        yield from response.follow_all(css="a")


@dataclass
class Crawled:
    report: crawler.Report
    items: list

    def values(self, key="p"):
        return sorted(item[key] for item in self.items if item.get(key) is not None)

    def causes(self, state="lost"):
        return {each.cause: each.count for each in self.report.problems if each.state == state}


def pytest_configure(config):
    """Compile the package once, or where Python writes no bytecode each subprocess would."""
    if not hasattr(config, "workerinput"):
        compileall.compile_dir(crawler.__path__[0], quiet=1)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Where every part has been installed, a skipped test is a fault."""
    report = yield
    if report.skipped and os.environ.get("NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"Skipped under NO_SKIPS: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def no_proxy_from_outside(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def serve():
    sites = []

    def start(pages, host="127.0.0.1", tls=None):
        sites.append(Site(pages, host, tls))
        return sites[-1]

    yield start
    for site in sites:
        site.close()


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    project.close()


@pytest.fixture
def crawl(project, monkeypatch):
    """`crawl(*start_urls, spider=Follower, **settings)` in this process, with short backoffs."""
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(backoff, "FIRST_WAIT", 0.02)

    def run(*start_urls, spider=Follower, job=None, cache=False, limit=None, **settings):
        options = {"job": job, "cache": cache, "limit": limit, "settings": settings}
        args = {"start_urls": list(start_urls)} if start_urls else {}
        report = crawler.run(spider, args=args, output="items.jsonl", **options)
        return Crawled(report, project.items())

    return run
