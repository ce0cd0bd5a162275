"""The limiter within a whole crawl: what it is told, and what outlasts the job."""

import json
import signal
import time

import pytest

from crawler.frontier import site_memory
from crawler.limits import bans, neighbours
from tests.conftest import Follower
from tests.engine.shop import SHOP, Shop, index, paths, product, spell
from tests.site import Hangup, after, moved, status, until

MEMORY = ".crawler/limits/127.0.0.1.json"


def at_most(per_second, refusal):
    """A limit without a burst, as nginx's limit_req has by default."""
    served = [0.0]

    def limit(page):
        def limited(visit):
            if visit.time - served[0] < 1 / per_second:
                return refusal
            served[0] = visit.time
            return page(visit) if callable(page) else page

        return limited

    return limit


@pytest.mark.parametrize(
    "refusal", [status(403), Hangup(), moved("/busy")], ids=["403", "closed", "redirect"]
)
def test_a_limit_in_disguise_is_found_even_if_the_first_page_meets_it(serve, crawl, refusal):
    limit = at_most(25, refusal)
    pages = {"/": [refusal, index(40)], ...: limit(product), "/busy": "<p>One moment"}
    site = serve(pages)
    crawled = crawl(site.url, spider=Shop)
    assert (crawled.values(), crawled.causes()) == (paths(40), {})
    assert crawl(site.url, spider=Shop, limit=1).report.remembered


def test_hosts_behind_one_limit_take_turns(serve, crawl, monkeypatch):
    monkeypatch.setattr(neighbours, "UNHURRIED", 0.01)  # as short as the tests' backoffs
    limit, sites = at_most(20, status(429)), []

    def robots_txt(visit):  # the second host is asked only while the first uses the whole limit
        return status(429 if time.monotonic() - sites[0].log[-1].time < 0.9 else 404)

    sites.append(serve({"/": index(60), ...: limit(product)}))
    sites.append(serve({"/robots.txt": robots_txt, "/": index(1), ...: product}, "127.0.0.2"))
    monkeypatch.setattr(neighbours, "TURN", 0.5)
    sites[0].pages["/"] = index(60).replace("/p/9", sites[1].url)

    class Both(Follower):
        allowed_domains = ("127.0.0.1", "127.0.0.2")

    assert crawl(sites[0].url, spider=Both).causes() == {}
    assert sites[1].visits("/")[0].time < sites[0].visits("/p/59")[0].time


def test_pages_that_stay_forbidden_slow_nothing_and_are_soon_believed(serve, crawl, project):
    site = serve({"/": index(60), ...: product} | {f"/p/{n}": status(403) for n in range(0, 60, 3)})
    site.pages[...] = after(0.03)
    crawled = crawl(site.url, spider=Shop, concurrency=1)
    assert crawled.causes() == {"HTTP 403": 20} and not (project.root / MEMORY).exists()
    assert (len(site.visits("/p/0")), len(site.visits("/p/57"))) == (4, 2)


@pytest.mark.parametrize(
    ("answer", "is_ban"),
    [
        (Hangup(), True),
        (status(403), True),
        (status(429), True),
        (status(500), False),
        (status(404), False),
    ],
    ids=["closed", "403", "429", "500", "404"],
)
def test_which_spells_are_bans(serve, crawl, project, monkeypatch, answer, is_ban):
    monkeypatch.setattr(bans, "LEAST_SECONDS", 0.3)
    site = serve({"/": index(70)})
    site.pages[...] = spell(site, "/p/60", answer, seconds=3)
    assert crawl(site.url, spider=Shop).values() == paths(70)
    assert (
        (project.root / MEMORY).exists() and "ban_rate" in (project.root / MEMORY).read_text()
    ) == is_ban


def test_a_few_bad_pages_at_the_end_are_no_ban(serve, crawl, project, monkeypatch):
    monkeypatch.setattr(bans, "LEAST_SECONDS", 0.01)
    site = serve({"/": index(63), ...: product} | {f"/p/{n}": status(403) for n in (60, 61, 62)})
    assert crawl(site.url, spider=Shop).causes() == {"HTTP 403": 3}
    assert not (project.root / MEMORY).exists()


def test_a_memory_outlives_fresh_is_named_and_lasts_a_month(serve, project, cli):
    def remembered(*flags):
        finished = cli("crawl", "shop", "--limit", 2, *flags)
        assert finished.code == 0
        return f"to forget that, delete {MEMORY}" in " ".join(finished.err.split())

    site = serve({"/": index(3), "/p/0": [status(429), product], ...: product})
    project.spider(site.url, body=SHOP)
    assert not remembered("--limit", 9) and remembered("--fresh")
    assert not remembered("-s", "adaptive=false")
    stored = json.loads((file := project.root / MEMORY).read_text())
    file.write_text(json.dumps(stored | {"pushed_at": time.time() - site_memory.KEPT_FOR}))
    assert not remembered() and not file.exists()
    file.write_text('{"format": 1, "learnt": {"level": 0}}')
    assert "cannot be read" in cli("crawl", "shop").err


def test_workers_read_robots_txt_once_and_obey_it(serve, project):
    rules = "User-agent: *\nDisallow: /p/7"
    site = serve({"/": index(300), "/robots.txt": [rules, status(503)], ...: after(0.05)})
    project.spider(
        site.url, body=SHOP.replace('{"p":', '{"pid": os.getpid(), "p":'), top="import os"
    )
    assert project.crawl("--workers", 2).code == 0
    assert len(site.visits("/robots.txt")) == 1 and len(set(project.values("pid"))) == 2
    assert not [path for path in site.paths if path.startswith("/p/7")]


def test_a_domain_that_pushes_back_stays_with_one_worker(serve, project):
    site = serve({"/": index(150), ...: at_most(40, status(429))(product)})
    project.spider(
        site.url, body=SHOP.replace('{"p":', '{"pid": os.getpid(), "p":'), top="import os"
    )
    assert project.crawl("--workers", 3).code == 0
    assert len({item["pid"] for item in project.items()[-100:]}) == 1


@pytest.mark.parametrize("first", [after(0.5), after(0.5, Hangup())], ids=["page", "hang-up"])
def test_a_pause_of_our_own_counts_against_no_site(serve, project, first):
    site = serve({"/": [first, "<p>ok"]})
    project.spider(site.url)
    process = project.start_crawl("-s", "timeout=1.5", "-s", "retries=0", "-s", "robots=false")
    until(site.visits)
    process.send_signal(signal.SIGSTOP), time.sleep(2), process.send_signal(signal.SIGCONT)
    assert (project.wait(process).code, project.values()) == (0, ["ok"])
