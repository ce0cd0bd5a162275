import sys

import pytest

from tests.site import reply

RENDER = {"default": {"render": True}}


def test_only_a_page_to_render_imports_the_browser(serve, project):
    site = serve({"/": reply("{}", content_type="application/json"), "/empty": reply("", 204)})
    project.spider(
        site.url,
        site / "empty",
        top="import sys",
        body="""
        custom_settings = {"domains": {"default": {"render": True}}}

        def parse(self, response):
            yield {"p": [name for name in sys.modules if name.startswith("playwright")]}
        """,
    )
    project.crawl()
    assert project.values() == [[], []]


def test_a_missing_extra_is_named(serve, crawl, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "playwright", None)
    assert crawl(serve({"/": "<p>ok"}).url, domains=RENDER).report.exit_code == 3
    assert "pip install '.[render]'" in caplog.text


def test_a_missing_browser_is_named(serve, crawl, caplog):
    pytest.importorskip("playwright")
    crawled = crawl(serve({"/": "<p>ok"}).url, domains=RENDER, browser="no-such-browser")
    assert crawled.report.exit_code == 3
    assert "Cannot start Chromium" in caplog.text and "no-such-browser" in caplog.text
