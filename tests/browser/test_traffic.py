import gzip

from crawler import Render, Request
from tests.browser.pages import RENDER, scripted
from tests.conftest import Follower
from tests.site import moved, reply, status


def waiting_for_text(*urls, **options):
    class Shop(Follower):
        def start(self):
            return (Request(url, render=Render("p", **options)) for url in urls)

    return Shop


def test_a_page_builds_itself_from_an_api_without_its_media(serve, crawl):
    html = '<img src="/a.png"><video src="/a.mp4"></video><script src="/app.js"></script>'
    code = "new EventSource('/events'); show(await get(API, {method: 'POST', body: 'q'}))"
    site = serve(
        {
            "/": scripted(code, html),
            "/app.js": reply("API = '/api'", content_type="text/javascript"),
            "/api": reply(gzip.compress(b"built"), content_encoding="gzip"),
        }
    )
    assert crawl(site.url, domains=RENDER).values() == ["built"]
    assert site.paths == ["/", "/api", "/app.js"]
    assert site.visits("/api")[0].body == b"q"


def test_media_on_request_and_a_failed_api_call_is_a_retry(serve, crawl):
    code = "await new Promise(done => onload = done); show(await get('/api'))"
    site = serve({"/": scripted(code, '<img src="/a.png">'), "/api": [status(500)] * 2 + ["ok"]})
    spider = waiting_for_text(site.url, media=True)
    assert crawl(spider=spider, domains={"default": {"retries": 1}}).values() == ["ok"]
    assert site.visits("/a.png")


def test_a_page_that_moves_on_has_the_url_where_it_lands(serve, crawl):
    site = serve(
        {
            "/": scripted("location = '/old'"),
            "/old": moved("/new/"),
            "/new/": scripted("show(await get('api'))"),
            "/new/api": "ok",
        }
    )
    assert crawl(spider=waiting_for_text(site.url)).items == [{"url": site / "new/", "p": "ok"}]
    assert site.paths == ["/", "/new/", "/new/api", "/old"]


def test_a_redirected_script_or_frame_sees_its_final_url(serve, crawl):
    def script(code):
        return reply(code, content_type="text/javascript", access_control_allow_origin="*")

    cdn = serve(
        {"/v2/app.js": script("import './part.js'"), "/v2/part.js": script("window.part = 'a'")}
    )
    code = """
        await new Promise(done => onload = done);
        while (!frames[0].text) await new Promise(done => setTimeout(done, 20));
        show(part + frames[0].text)
    """
    page = scripted(code, '<script type=module src="/app.js"></script><iframe src="/old"></iframe>')
    site = serve(
        {
            "/app.js": moved(cdn / "v2/app.js"),
            "/old": moved("/new/"),
            "/new/": scripted("window.text = await get('api')"),
            "/new/api": "b",
            ...: page,
        }
    )
    assert crawl(spider=waiting_for_text(site / 1, site / 2)).values() == ["ab", "ab"]


def test_a_page_reaches_no_private_address_and_reads_no_other_origin(serve, crawl):
    private, named = serve({...: "secret"}, host="127.0.0.2"), serve({...: "secret"})
    code = f"""
        const socket = new WebSocket("ws://127.0.0.2:{private.port}/socket");
        await new Promise(done => socket.onerror = done);
        const urls = ["{private.url}/", "/private", "{named.url}/", "/named"];
        show((await Promise.all(urls.map(url => get(url)))).join(" "))
    """
    html = f'<iframe src="{private.url}/frame"></iframe><script src="{private.url}/js"></script>'
    site = serve(
        {"/": scripted(code, html), "/private": moved(private.url), "/named": moved(named.url)}
    )
    assert crawl(spider=waiting_for_text(site.url)).values() == ["refused refused refused refused"]
    assert private.log == []
