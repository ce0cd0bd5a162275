"""The example spiders, run by the real command in a copy of this checkout's project."""

import json
import shutil
from pathlib import Path

import pytest

from crawler import practice
from tests.site import reply

CHECKOUT = Path(__file__).parents[1]


@pytest.fixture
def example(project):
    for folder in ("spiders", "pipelines"):
        shutil.copytree(CHECKOUT / folder, project.root / folder)
    shutil.copy(CHECKOUT / "settings.toml", project.root)

    def items_of(name, *words):
        assert project.run("crawl", name, "-o", "items.jsonl", *words).code == 0
        return project.items()

    return items_of


def test_rules_finds_every_product(example, serve):
    shop = serve({...: lambda visit: practice.page(visit.path)})  # without its rate limit
    items = {item.pop("url"): item for item in example("rules", "-a", f"url={shop.url}")}
    assert items.keys() == {shop / f"product/{n + 1}" for n in range(practice.PRODUCTS)}
    lamp = {"name": "Pocket lamp no. 279", "price": 544.49, "sold_out": True}
    assert items[shop / "product/279"] == lamp


def test_rules_needs_no_argument(example):
    assert len(example("rules", "--limit", 3)) == 3


def test_sitemap_takes_what_is_new(example, serve):
    site = serve({"/new": '<title>New</title><meta name="description" content="Fresh">'})
    site.pages["/robots.txt"] = f"Sitemap: {site / 'map.xml'}"
    site.pages["/map.xml"] = f"""<urlset>
        <url><loc>{site / "old"}</loc><lastmod>2025-12-31</lastmod></url>
        <url><loc>{site / "new"}</loc><lastmod>2026-01-01</lastmod></url></urlset>"""
    items = example("sitemap", "-a", f"url={site / 'robots.txt'}", "-a", "since=2026-01-01")
    assert items == [{"url": site / "new", "title": "New", "description": "Fresh", "json_ld": []}]
    assert not site.visits("/old")


def test_api_follows_the_pages(example, serve):
    def page(ids, then):
        body = json.dumps({"results": [{"id": n} for n in ids], "next": then})
        return reply(body, content_type="application/json")

    api = serve({"/books": page([1, 2], "?page=2"), "/books?page=2": page([3], None)})
    assert example("api", "-a", f"url={api / 'books'}") == [{"id": 1}, {"id": 2}, {"id": 3}]
