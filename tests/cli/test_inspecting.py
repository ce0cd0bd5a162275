import csv
import io
import json

import pytest

from tests.site import after, anchors, moved, status

BODY = """
def parse(self, response):
    yield from response.follow_all(css="a")
    yield {"p": response.css("p::text").get().strip()}
"""


@pytest.fixture
def site(cli, here, serve):
    """One that has been crawled, with two losses and a skip."""
    site = serve(
        {
            "/": "<p>home</p>" + anchors("/old", "/gone", "/shaky", "/bare"),
            "/old": moved("/new"),
            "/new": "<p>new</p>" + anchors("/deep"),
            "/deep": "<p>deep",
            "/shaky": [status(400), "<p>shaky"],
            "/bare": ["no paragraph", "<p>bare"],
        }
    )
    here.spider(site.url, body=BODY)
    assert cli("crawl", "shop", "-o", "items.jsonl").code == 1
    return site


def test_status_needs_no_working_spider(cli, here, site):
    here.write("spiders/shop.py", "def broken(")
    done = cli("status", "shop", "--report", "status.html")
    assert done.code == 0 and "3 done, 1 skipped, 2 lost" in done.out
    assert "HTTP 400" in (here.root / "status.html").read_text()


def test_status_judges_a_job_as_its_crawl_did(cli, here):
    here.spider()
    assert cli("crawl", "shop", "-s", "min_items=0").code == 0
    assert cli("status", "shop").out.startswith("shop: finished")


def test_status_of_an_unfinished_job(cli, here, serve):
    here.spider(serve({}).url)
    cli("crawl", "shop", "-s", "max_time=0")
    assert cli("status", "shop").out.startswith("shop: unfinished (not running)")


def test_failures_in_each_form(cli, site):
    text = cli("failures", "shop").out
    assert f"1 × lost: HTTP 400\n  {site / 'shaky'}  (from {site / ''})" in text
    assert "AttributeError in shop.py" in text and "Traceback" in text
    rows = json.loads(cli("failures", "shop", "--format", "json").out)
    assert {row["url"]: row["state"] for row in rows} == {
        site / "shaky": "lost",
        site / "bare": "lost",
        site / "gone": "skipped",
    }
    assert list(csv.DictReader(io.StringIO(cli("failures", "shop", "--format", "csv").out))) == rows


def test_a_lost_item_is_told_once_and_shown(cli, here, serve):
    model = "import pydantic\nclass Offer(pydantic.BaseModel):\n    price: int"
    body = "item_model = Offer\ndef parse(self, response):\n    yield {'price': 'ask'}"
    here.spider(serve({"/": "page"}).url, top=model, body=body)
    assert cli("crawl", "shop").err.count("1 × invalid item") == 1
    out = cli("failures", "shop").out
    assert out.count("invalid item") == 1 and '{"price":"ask"}' in out


def test_why_leads_back_to_the_start(cli, site):
    assert cli("why", "shop", site / "deep#top").out.splitlines() == [
        f"{site / 'deep'}: done",
        "  gave 1 item",
        f"  found on {site / 'new'}",
        f"  found on {site / ''}",
        "  which is a start request",
    ]
    assert f"redirected to {site / 'new'}" in cli("why", "shop", site / "new").out
    assert [cli("why", "shop", url).code for url in (site / "never", "/deep")] == [1, 2]


def test_retry_fetches_only_what_was_lost(cli, here, site):
    site.log.clear()
    assert (cli("retry", "shop").code, site.paths) == (0, ["/bare", "/shaky"])
    assert here.values() == ["bare", "deep", "home", "new", "shaky"]


def test_export_fetches_nothing(cli, here, site):
    site.log.clear()
    assert cli("export", "shop", "-o", "all.json").err == "Exported 3 items to all.json.\n"
    assert json.loads((here.root / "all.json").read_text()) == here.items()
    assert cli("export", "shop").out == (here.root / "items.jsonl").read_text()
    assert not site.log


def test_retry_keeps_to_the_limit(serve, here, cli):
    site = serve({"/a": "<p>a", "/b": [status(400), anchors(*range(9))], ...: "<p>"})
    here.spider(site / "a", site / "b")
    assert cli("crawl", "shop", "-o", "items.jsonl", "--limit", 4).code == 1
    assert cli("retry", "shop").code == 0 and len(here.items()) == 4


def test_retry_leaves_the_losses_of_a_job_that_has_reached_its_limit(serve, here, cli):
    site = serve({"/a": after(0.3), "/b": status(400)})
    here.spider(site / "a", site / "b")
    assert cli("crawl", "shop", "-o", "items.jsonl", "--limit", 1).code == 1
    assert cli("retry", "shop").code == 1 and "HTTP 400" in cli("failures", "shop").out
