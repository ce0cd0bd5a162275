import subprocess
import sys
import tomllib

from crawler.settings import load_settings
from tests.site import moved, reply


def test_help_imports_none_of_the_machinery():
    command = [sys.executable, "-X", "importtime", "-m", "crawler", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"pydantic", "httpx", "aiohttp", "rich"}


def test_init_overwrites_nothing(cli, here):
    here.write("shop/.gitignore", "mine")
    assert "cd shop && crawler crawl myspider" in cli("init", "shop").out
    assert (here.root / "shop/.gitignore").read_text() == "mine"
    assert cli("init", "shop").code == 2


def test_a_new_spider_runs_at_once(cli, here, serve):
    site = serve({"/": '<title>A</title><a href="/b">b</a><a href="/c.zip">c</a>', "/b": "b"})
    assert cli("new", "my-site", site.url).out.startswith("Created spiders/my_site.py")
    assert (cli("crawl", "my-site").code, site.paths) == (0, ["/", "/b"])


def test_new_refuses_a_name_that_is_taken_or_unusable(cli, here):
    here.spider()
    (here.root / "spiders/shop.py").rename(here.root / "spiders/other.py")
    assert "already" in cli("new", "shop").err
    assert "crawler new NAME URL" in cli("new", "shop.example").err


def test_list_names_the_spiders_and_the_broken_files(cli, here):
    here.spider()
    here.write("spiders/bad.py", "\nimport no_such_module")
    done = cli("list")
    assert (done.code, done.out) == (1, "shop\n") and "bad.py:2" in done.err


def test_settings_shows_sources_and_hides_secrets(cli, here, monkeypatch):
    monkeypatch.setenv("TOKEN", 'hun"ter2')
    monkeypatch.setenv("CRAWLER_RETRIES", "7")
    here.write("settings.toml", '[domains."a.example"]\nheaders = { X-Key = "k ${TOKEN}" }')
    here.spider(body="custom_settings = {'max_depth': 2}")
    out = cli("settings", "shop", "-s", "proxy=me:hunter3@127.0.0.1:9").out
    assert {" ".join(line.split()) for line in out.splitlines()} >= {
        "max_depth = 2 # custom_settings",
        "retries = 7 # CRAWLER_RETRIES",
        'proxy = ["http://me:***@127.0.0.1:9"] # -s',
        'headers = { X-Key = "k ***" } # settings.toml',
        "max_size = 64_000_000 # default",
    }


def test_what_settings_prints_is_a_settings_file(cli, here):
    here.write("settings.toml", "[formats]\n'.x' = 'a.B'\n[domains.'[::1]']\nrate = '30/min'")
    before = load_settings(here.root).model_dump()
    here.write("settings.toml", cli("settings").out)
    assert load_settings(here.root).model_dump() == before


def test_settings_prints_in_an_ascii_locale(project, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    project.write("settings.toml", "user_agent = '茶'")
    assert tomllib.loads(project.run("settings").out)["domains"]["default"]["user_agent"] == "茶"


def test_fetch_uses_the_projects_settings(cli, here, serve):
    site = serve({"/": moved("/page"), "/page": reply("<p>é<p>two", x_shop="open")})
    here.write("settings.toml", "user_agent = 'tester'")
    assert cli("fetch", site.url).out == "<p>é<p>two"
    assert cli("fetch", site.url, "--css", "p::text").out == "é\ntwo\n"
    assert "x-shop: open" in cli("fetch", site.url, "--headers").out
    assert {visit.headers["user-agent"] for visit in site.log} == {"tester"}
    assert [path.name for path in here.root.iterdir()] == ["settings.toml"]


def test_fetch_says_what_went_wrong(cli, serve):
    site = serve({"/": "<p>", "/robots.txt": "User-agent: *\nDisallow: /private"})
    for words, code, said in [
        ([site / "gone"], 1, "<404"),
        ([site / "private"], 1, "robots.txt"),
        ([site.url, "--css", "h1"], 1, "Nothing matches"),
        ([site.url, "--css", "p["], 2, "selector"),
    ]:
        done = cli("fetch", *words)
        assert done.code == code and said in done.err


def test_the_shell_follows_links_and_outlives_a_failure(project, serve):
    site = serve({"/": "<p>one", "/b": "<p>two", "/robots.txt": "User-agent: *\nDisallow: /no"})
    lines = "fetch('/b')\nfetch('/no')\nprint(response.css('p').text())\n"
    with project.write("typed", lines).open() as typed:
        done = project.run("shell", site.url, stdin=typed)
    assert "two" in done.out and "robots.txt" in done.err and "Traceback" not in done.err
