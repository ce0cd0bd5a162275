import contextlib
import os
import signal

import pytest

from crawler import Render, Request, Spider
from tests.browser.pages import RENDER, scripted
from tests.conftest import Follower
from tests.site import reply, status


def test_waiting_for_a_selector_and_the_hook(serve, crawl):
    button = """<button onclick="get('/more').then(show)">More</button>"""
    site = serve(
        {
            "/late": scripted("setTimeout(() => show('café'), 700)"),
            "/click": scripted("", button),
            "/more": "more",
            "/fail": "<p>never",
        }
    )

    class Shop(Follower):
        def start(self):
            yield Request(site / "late", render=Render(wait_for="p"))
            yield Request(site / "click", render=Render(then=self.click))
            yield Request(site / "fail", render=Render(then=self.fail))
            yield Request(site / "late")

        async def click(self, page):
            await page.click("button")
            await page.wait_for_selector("p")

        async def fail(self, page):
            raise KeyError

    crawled = crawl(spider=Shop)
    assert (crawled.values(), len(crawled.items)) == (["café", "more"], 3)
    assert [cause.partition(":")[0] for cause in crawled.causes()] == [
        "KeyError in test_browser.py"
    ]


def test_a_page_that_never_finishes_is_lost_with_the_reason(serve, crawl, caplog):
    site = serve({"/": "<h1>nothing", "/busy": scripted("while (true);")})

    class Shop(Spider):
        def start(self):
            return (Request(site / path, render=Render(wait_for="p")) for path in ("", "busy"))

    crawled = crawl(spider=Shop, domains={"default": {"timeout": 1, "retries": 0}})
    assert sum(crawled.causes().values()) == 2
    assert "the browser timed out waiting for 'p'" in caplog.text


def test_pages_are_pooled_and_obey_the_domains_limit(serve, crawl):
    site = serve({...: scripted("show(await get('/api'))"), "/api": "ok"})
    pages = set()

    class Shop(Follower):
        def start(self):
            return (Request(site / n, render=Render("p", self.note)) for n in range(6))

        async def note(self, page):
            pages.add(page)

    assert crawl(spider=Shop, concurrency=1).values() == ["ok"] * 6
    assert (site.peak, len(pages) <= 4) == (1, True)


def test_a_crash_is_a_retry(serve, crawl):
    site = serve({"/": "<p>ok"})

    class Shop(Follower):
        def start(self):
            yield Request(site.url, render=Render(then=self.crash))

        async def crash(self, page):
            if len(site.visits()) == 1:
                tools = await page.context.browser.new_browser_cdp_session()
                for process in (await tools.send("SystemInfo.getProcessInfo"))["processInfo"]:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(process["id"], signal.SIGKILL)

    assert crawl(spider=Shop).values() == ["ok"]
    assert len(site.visits()) == 2


def test_a_login_in_the_browser(serve, crawl):
    def api(visit):
        return "member" if visit.headers.get("cookie") == "id=2" else status(401)

    site = serve(
        {
            "/login": scripted("await get('/api'); show(await get('/in', {method: 'POST'}))"),
            "/in": [reply("", 200, set_cookie=f"id={n}") for n in (1, 2)],
            "/api": api,
            ...: scripted("show(await get('/api'))"),
        }
    )

    class Member(Follower):
        async def login(self):
            await Request(site / "login", render=Render(wait_for="p"))

    # The first login does not last, so the second comes while pages fill the pool.
    crawled = crawl(*(site / n for n in range(4)), spider=Member, domains=RENDER)
    assert crawled.values() == ["member"] * 4


def test_a_script_that_moves_to_a_login_page_has_met_a_gate(serve, crawl):
    pages = {"/a": [scripted("location.replace('/x')"), "<p>a"], "/b": "<p>b"}
    site = serve(pages | {"/x": "<p>gate</p><input type=password>"})
    assert crawl(site / "a", site / "b", domains=RENDER).values() == ["a", "b"]


@pytest.mark.parametrize("has_sandbox", [True, False])
def test_chromium_keeps_its_sandbox_where_it_can_start_with_one(serve, crawl, project, has_sandbox):
    wrapper = project.write(
        "chromium",
        f"""\
        #!/bin/sh
        case "$*" in *--no-sandbox*) echo without >>tries;; *) echo with >>tries
            {"" if has_sandbox else "exit 1"};; esac
        exec chromium --no-sandbox "$@"
        """,
    )
    wrapper.chmod(0o700)
    assert crawl(serve({"/": "<p>ok"}).url, render=True, browser=str(wrapper)).values() == ["ok"]
    assert (project.root / "tries").read_text().split() == ["with", "without"][: 2 - has_sandbox]
