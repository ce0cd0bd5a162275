"""Login pages, captchas and the like, in place of the page that was asked for."""

import itertools
import sqlite3
import threading
import zlib
from contextlib import closing

import pytest

from crawler import CrawlSpider, FormRequest, Request, Rule, Spider
from crawler.store.doubts import WRONG_ITEMS
from crawler.targets import verdict
from tests.conftest import Follower
from tests.engine.shop import LOGIN_FORM, SHOP, Shop, index, paths, product, short, spell
from tests.site import after, anchors, moved, reply, until

WAIT = "<p>Please wait"


def once_to(gate, *numbers, code=302):
    """These products are sent to the gate the first time."""
    return {f"/p/{n}": [moved(gate.format(n), code), product] for n in numbers}


@pytest.mark.parametrize(
    ("gate", "page", "numbers", "code"),
    [
        ("/x", LOGIN_FORM, [0], 302),
        ("/x", LOGIN_FORM, [19], 301),
        ("/x", reply(LOGIN_FORM, 403), [7], 302),
        ("/x", "<div class=h-captcha></div>", [7], 302),
        ("/x", reply("", 429), [7], 302),
        ("/x", WAIT, [0, 19], 302),
        ("/x", WAIT, [0, 9, 19], 302),
        ("/x?back=/p/{}", lambda visit: f"<p>Wait for {visit.path}", [0, 9, 19], 302),
        ("/x?ticket={}", WAIT, [0, 9, 19], 307),
        ("/x", "<b>no paragraph", [0, 9, 19], 302),
    ],
)
def test_a_request_that_meets_a_gate_goes_again(serve, crawl, gate, page, numbers, code):
    gates = {gate.format(n): page for n in numbers}
    site = serve({"/": index(20), ...: product} | once_to(gate, *numbers, code=code) | gates)
    crawled = crawl(site.url, spider=Shop)
    assert crawled.report.ok and (crawled.values(), len(crawled.items)) == (paths(20), 20)
    assert "refusals" in crawled.report.tallies or len(numbers) == 2


def test_a_callback_that_fails_on_a_gate_loses_nothing(serve, crawl):
    class Strict(Shop):
        def product(self, response):
            yield {"p": response.css("p")[0].text()}

    site = serve({"/": index(9), "/x": "<b>wait", ...: product} | once_to("/x", 0, 7, 8))
    crawled = crawl(site.url, spider=Strict, domains={"default": {"concurrency": 1}})
    assert crawled.report.ok and crawled.values() == paths(9)


def test_a_gate_that_stays_is_a_loss_with_its_url_and_the_way_out(serve, crawl):
    site = serve({"/": index(6), "/p/3": moved("/x"), "/x": LOGIN_FORM, ...: product})
    [problem] = crawl(site.url, spider=Shop, retries=1).report.problems
    assert (problem.state, problem.example) == ("lost", f"{site / 'p/3'} -> {site / 'x'}")
    assert "a login page" in problem.cause and "`dont_filter`" in problem.cause


def test_start_urls_behind_a_gate_can_be_retried(serve, crawl):
    site = serve({"/x": WAIT, ...: moved("/x")})
    urls = [site / f"p/{n}" for n in range(4)]
    crawled = crawl(*urls, job="x", retries=0)
    assert (crawled.report.lost, crawled.items) == (4, [])
    site.pages[...] = product
    assert crawl(*urls, job="x").values() == paths(4)


@pytest.mark.parametrize("status", [200, 202, 403, 503])
@pytest.mark.parametrize("header", ["cf-mitigated: challenge", "X-Amzn-Waf-Action: captcha"])
def test_a_challenge_that_names_itself(serve, crawl, header, status):
    class Lenient(Follower):
        handle_httpstatus_list = [403]

    challenge = reply("<p>checking", status, header)
    site = serve({"/": [challenge, "<p>ok"], "/shut": challenge})
    crawled = crawl(site.url, site / "shut", spider=Lenient, retries=1, cache=True)
    assert (crawled.values(), short(crawled.causes())) == (["ok"], {"a firewall's challenge": 1})


@pytest.mark.parametrize("name", ["a.png", "download"])
def test_a_gate_is_not_saved_as_a_file(serve, crawl, project, name):
    class Saving(Spider):
        def parse(self, response):
            yield {"file_urls": [f"/{name}", "/page", "/gone"]}

    pages = {f"/{name}": [moved("/x"), "data"], "/page": moved("/new"), "/gone": moved("/")}
    site = serve(pages | {"/": "", "/x": LOGIN_FORM, "/new": "<p>page"})
    crawled = crawl(site.url, spider=Saving, files="media")
    saved = {path.name: path.read_text() for path in project.root.glob("media/127*/*")}
    assert saved == {name: "data", "page": "<p>page"}
    assert crawled.causes() == {"a web page in place of the file": 1}


def test_one_request_to_a_page_that_keeps_the_way_back_gets_one_more_try(serve, crawl):
    site = serve({"/": index(3), "/x?to=/p/1": WAIT, ...: product} | once_to("/x?to=/p/{}", 1))
    assert crawl(site.url, spider=Shop).values() == paths(3)


def test_a_permanent_redirect_that_a_second_try_does_not_meet_is_a_gate(serve, crawl):
    site = serve(
        {"/": index(30), "/x": WAIT, ...: product} | once_to("/x", *range(9, 21), code=301)
    )
    crawled = crawl(site.url, spider=Shop)
    assert sorted(set(crawled.values()) - {"Please wait"}) == paths(30)
    assert crawled.report.exit_code == crawled.values().count("Please wait")


def test_a_spider_that_logs_in_never_means_to_start_on_a_login_page(serve, crawl):
    class Member(Follower):
        async def login(self):
            pass

    site = serve({"/orders": moved("/x"), "/x": LOGIN_FORM})
    crawled = crawl(site / "orders", spider=Member, retries=0)
    assert crawled.causes() == {"redirected to a login page (login() did not help)": 1}


def test_a_challenge_is_not_saved_as_a_file(serve, crawl, project):
    site = serve({"/a.txt": [reply("checking", 202, "cf-mitigated: challenge"), "data"]})

    class Saving(Spider):
        def start(self):
            yield Request(site / "a.txt", save_to="a.txt")

    assert crawl(spider=Saving).report.tallies["files saved"] == 1
    assert (project.root / "files/a.txt").read_text() == "data"


@pytest.mark.parametrize("target", ["/login?next=x", "/secret/x"])
def test_a_gate_that_robots_txt_forbids(serve, crawl, target):
    rules = "User-agent: *\nDisallow: /login\nDisallow: /secret"
    site = serve({"/robots.txt": rules, "/": index(9), ...: product} | once_to(target, 0, 4, 8))
    assert crawl(site.url, spider=Shop).values() == paths(9)


@pytest.mark.parametrize("target", ["/sso/start", "/x?back=/p/{}"])
def test_a_gate_on_a_site_that_is_not_allowed(serve, crawl, target):
    class Local(Shop):
        allowed_domains = ["127.0.0.1"]

    out = {f"/p/{n}": moved("http://127.0.0.2:9/partner") for n in (9, 10, 11)}
    gated = once_to(f"http://127.0.0.2:9{target}", 0, 4, 8)
    crawled = crawl(serve({"/": index(12), ...: product} | gated | out).url, spider=Local)
    assert (crawled.values(), short(crawled.causes("skipped"))) == (paths(9), {"off-site": 3})


def test_a_gate_on_another_host_counts_against_the_site_that_sends_there(serve, crawl, caplog):
    other = serve({...: LOGIN_FORM}, "127.0.0.2")
    site = serve({"/": index(12), ...: moved(other.url + "/x")})
    crawled = crawl(site.url, spider=Shop, patience=0.5, allow_private=True)
    assert (crawled.report.lost, crawled.items) == (12, [])
    assert (
        "127.0.0.1: a likely block" in caplog.text and "127.0.0.2:" not in caplog.messages[0][:11]
    )


def test_a_permanent_redirect_that_takes_a_probe_too_is_a_gate(serve, crawl):
    site = serve({"/": index(30), "/x": WAIT})
    site.pages[...] = spell(site, "/p/10", moved("/x", 301), seconds=0.7)
    crawled = crawl(site.url, spider=Shop, domains={"default": {"concurrency": 1}})
    assert sorted(set(crawled.values()) - {"Please wait"}) == paths(30)
    assert crawled.report.exit_code == crawled.values().count("Please wait") == 1


@pytest.mark.parametrize("awaits", [False, True])
def test_a_gate_renews_the_login(serve, crawl, awaits):
    def page(visit):
        is_expired = int(visit.path[1:]) > 3 * len(site.visits("/token"))
        following = anchors(int(visit.path[1:]) + 1) if visit.path != "/9" else ""
        return moved(f"/x?next={visit.path}") if is_expired else f"<p>{visit.path}</p>{following}"

    class Member(Follower):
        async def login(self):
            await Request(site / "token")

    class Awaiting(Member):
        async def parse(self, response):
            while True:
                yield {"p": response.css("p::text").get()}
                if not response.css("a"):
                    return
                response = await response.follow(response.css("a"))

    gates = {f"/x?next=/{n}": LOGIN_FORM for n in range(10)}
    site = serve({"/token": "ok", ...: page} | gates)
    crawled = crawl(site / 1, spider=Awaiting if awaits else Member)
    assert crawled.values() == [f"/{n}" for n in range(1, 10)]
    assert len(site.visits("/token")) == 3


def test_a_login_that_opens_no_gate_is_not_repeated(serve, crawl):
    class Member(Shop):
        async def login(self):
            await Request(site / "token")

    site = serve({"/token": "ok", "/": index(4), "/x": LOGIN_FORM, ...: moved("/x")})
    assert crawl(site.url, spider=Member, retries=1).report.lost == 4
    assert len(site.visits("/token")) == 2


def test_a_page_whose_awaited_request_met_a_gate_runs_again(serve, crawl):
    class Awaiting(Shop):
        async def product(self, response):
            yield {"p": (await Request(f"{response.url}/price")).css("p::text").get()}

    gated = {f"/p/{n}/price": [moved("/x"), product] for n in (0, 4, 8)}
    site = serve({"/": index(9), "/x": WAIT, ...: product} | gated)
    assert crawl(site.url, spider=Awaiting).values() == [f"{path}/price" for path in paths(9)]


# Who gets whatever page comes


@pytest.mark.parametrize(
    "requests",
    [
        lambda site: [Request(site / "account")],
        lambda site: [Request(site.url), Request(site / "other")],
        lambda site: [Request(site / "account", dont_filter=True), Request(site / "other")],
        lambda site: [FormRequest(site / "account", formdata={"a": "1"}), Request(site / "other")],
    ],
    ids=["lone", "root", "dont_filter", "post"],
)
def test_some_requests_may_mean_to_reach_a_login_page(serve, crawl, requests):
    site = serve({"/x": f"<p>form</p>{LOGIN_FORM}", "/other": "", ...: moved("/x")})

    class Visitor(Follower):
        def start(self):
            return requests(site)

    crawled = crawl(spider=Visitor)
    assert crawled.report.ok and crawled.values() == ["form"]


def test_login_and_start_may_await_a_login_page(serve, crawl):
    site = serve({"/x": LOGIN_FORM, "/account": moved("/x"), "/": "<p>ok"})

    class Member(Follower):
        async def login(self):
            assert (await Request(site / "account")).css("form")

    class Starter(Spider):
        async def start(self):
            yield {"p": (await Request(site / "account")).url}

    assert crawl(site.url, spider=Member).values() == ["ok"]
    assert site / "x" in crawl(spider=Starter).values()


def test_a_redirect_that_only_tidies_is_never_in_doubt(serve, crawl):
    site = serve({"/": anchors("/Login"), "/Login": moved("/login/"), ...: f"<p>a</p>{LOGIN_FORM}"})
    assert crawl(site.url, spider=Shop).values() == ["a"]


# Members' pages


class Ruled(CrawlSpider):
    rules = [Rule(callback="product")]
    product = Shop.product


def test_scattered_login_pages_among_rules_links_are_skipped(serve, crawl):
    members = {f"/p/{n}": moved("/x") for n in range(20, 30)}
    mixed = anchors(*(f"/p/{n}" for k in range(10) for n in (2 * k, 20 + k, 2 * k + 1)))
    site = serve({"/": mixed, "/x": LOGIN_FORM, ...: product} | members)
    crawled = crawl(site.url, spider=Ruled, domains={"default": {"concurrency": 2}})
    assert crawled.report.ok and crawled.values() == paths(20)
    assert list(crawled.causes("skipped").values()) == [10]
    assert "refusals" not in crawled.report.tallies


def test_a_few_login_pages_from_each_page_are_scattered_too(serve, project, cli):
    def page(visit):
        if "?" in visit.path:
            return moved("/x")
        return anchors(*(f"{visit.path}?do={action}" for action in ("edit", "move", "watch")))

    site = serve({"/": index(20), "/x": LOGIN_FORM, ...: page})
    finished = cli("crawl", site.url, "-o", "items.jsonl")
    assert (finished.code, len(project.items())) == (0, 21) and "60 skipped" in finished.err


def test_a_scattered_captcha_is_no_members_page(serve, crawl):
    site = serve({"/": index(9), "/x": "<div id=captcha>", ...: product} | once_to("/x", 4))
    assert crawl(site.url, spider=Ruled).values() == paths(9)


def test_a_run_of_login_pages_is_a_block_for_a_whole_site_too(serve, project, cli):
    site = serve({"/": index(12), "/x": LOGIN_FORM, ...: moved("/x")})
    finished = cli("crawl", site.url, "-o", "items.jsonl", "-s", "retries=0")
    assert (finished.code, len(project.items())) == (1, 1) and "12 lost" in finished.err


# Held items


def test_items_behind_a_temporary_redirect_wait_only_so_long(serve, crawl, project, monkeypatch):
    monkeypatch.setattr(verdict, "HOLD", 1.0)
    seen = []

    def last(visit):
        seen.append(until(lambda: project.values()))
        until(lambda: len(project.values()) == 2)
        return "<p>last"

    pages = {"/p/0": moved("/a"), "/p/1": moved("/b", 301), "/p/2": last}
    site = serve({"/": index(3), ...: product} | pages)
    assert crawl(site.url, spider=Shop).values() == ["/a", "/b", "last"] and seen == [["/b"]]


def test_an_item_that_was_written_before_its_gate_was_known_fails_the_job_for_good(
    serve, crawl, project, monkeypatch
):
    monkeypatch.setattr(verdict, "HOLD", 0)

    def late(visit):
        until(project.items)
        return moved("/x")

    pages = {"/p/1": [late, product], "/p/2": [late, product]}
    site = serve({"/": index(3), "/x": WAIT} | once_to("/x", 0) | pages)
    for _ in range(2):
        crawled = crawl(site.url, spider=Shop, job="x")
        assert crawled.values() == [*paths(3), "Please wait"]
        assert crawled.causes() == {WRONG_ITEMS: 1}


def test_a_limit_does_not_wait_for_held_items(serve, crawl):
    def page(visit):
        return moved(f"/own{visit.path}") if visit.path.startswith("/p") else after(0.02)(visit)

    site = serve({"/": index(2000), ...: page})
    assert len(crawl(site.url, spider=Shop, limit=5).items) == 5 and len(site.visits()) < 2000


def test_held_items_stay_held_across_a_kill(serve, project):
    killed = threading.Event()
    late = [lambda visit: killed.wait(60) and "", moved("/x"), product]
    site = serve({"/": index(3), "/x": WAIT, "/p/1": late, "/p/2": late} | once_to("/x", 0))
    project.spider(site.url, body=SHOP)
    process = project.start_crawl()
    until(lambda: site.visits("/x") and site.visits("/p/1") and site.visits("/p/2"))
    with closing(sqlite3.connect(next(project.root.rglob("job.sqlite")))) as job, job:
        until(lambda: job.execute("SELECT 1 FROM holds").fetchall())
        process.kill()
        process.wait()
        job.execute("UPDATE holds SET until = 0")  # as if it had lain for long
    killed.set()
    assert (project.crawl().code, project.values()) == (0, paths(3))


# The cache


def test_the_cache_keeps_redirects_but_no_way_to_a_gate(serve, crawl, project):
    turns = itertools.count()
    site = serve({"/": index(9), "/p/1": moved("/own"), "/x": WAIT, ...: product})
    site.pages |= {f"/p/{n}": [moved(f"/x?t={next(turns)}"), product] for n in (0, 4, 8)}
    site.pages |= {f"/x?t={n}": WAIT for n in range(3)}
    expected = sorted({*paths(9), "/own"} - {"/p/1"})
    assert crawl(site.url, spider=Shop, cache=True).values() == expected
    with closing(sqlite3.connect(next(project.root.rglob("cache/*.sqlite")))) as cache:
        kept = cache.execute("SELECT headers, deflated FROM responses").fetchall()
    assert not any("/x" in headers or b"wait" in zlib.decompress(body) for headers, body in kept)
    visits = len(site.visits())
    assert crawl(site.url, spider=Shop, cache=True).values() == sorted(expected * 2)
    assert len(site.visits()) == visits
