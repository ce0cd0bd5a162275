from crawler import Render, Request, Spider
from tests.browser.pages import scripted
from tests.site import reply


def test_cookies_go_both_ways(serve, crawl):
    code = """
        const first = document.cookie;
        document.cookie = "script=1"; document.cookie = "old=; max-age=0";
        document.cookie = "hidden=forged";
        await get("/api");
        document.cookie = "script=2"; await get("/api"); document.cookie = "script=1";
        show(first + " / " + document.cookie.includes("api=1"))
    """
    lines = [f"Set-Cookie: {each}" for each in ("old=1", "hidden=1; HttpOnly", "latin=\xe9")]
    site = serve(
        {
            "/": reply(scripted(code), 200, *lines),
            "/api": reply("", 200, set_cookie="api=1"),
            "/plain": "",
            "/other": scripted("show(document.cookie)"),
        }
    )

    class Shop(Spider):
        async def start(self):
            for path, session in [("", "mine"), ("other", None)]:
                page = await Request(site / path, session=session, render=Render("p"))
                yield {"p": page.css("p").text()}
            await Request(site / "plain", session="mine")

    assert crawl(spider=Shop).values() == ["", "old=1 / true"]
    sent = [visit.headers["cookie"] for visit in site.visits("/api") + site.visits("/plain")]
    assert sent == [
        "hidden=1; latin=\xe9; script=1",
        "hidden=1; latin=\xe9; script=2; api=1",
        "hidden=1; latin=\xe9; script=1; api=1",
    ]
