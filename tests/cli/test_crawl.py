import csv
import json

import pytest

from crawler.cli import console
from tests.site import after, anchors, reply, status, until


@pytest.fixture
def give(cli, here, serve):
    """Crawl with a spider that yields the items in this Python expression."""
    site = serve({"/": "page"})

    def crawl(items, *words):
        here.spider(site.url, body=f"def parse(self, response):\n    yield from {items}")
        return cli("crawl", "shop", *words)

    return crawl


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_a_column_in_the_last_item_is_kept(give, here):
    give("[*({'n': n} for n in range(3000)), {'note': '茶,\\ntea'}]", "-o", "a.csv")
    header, first, *_, last = rows = table(here.root / "a.csv")
    assert (header, first, last, len(rows)) == (["n", "note"], ["0", ""], ["", "茶,\ntea"], 3002)


def test_text_does_not_become_a_formula(give, here):
    give("[{'text': '=SUM(A1)', 'number': -2}]", "-o", "a.csv")
    assert table(here.root / "a.csv")[1] == ["'=SUM(A1)", "-2"]


def test_small_o_adds_and_capital_o_replaces(give, here):
    for item in ("{'x': 1, 'y': 2}", "{'y': 20, 'x': 10}"):
        give(f"[{item}]", "-o", "a.csv", "-o", "a.json", "-O", "last.jsonl")
    assert table(here.root / "a.csv") == [["x", "y"], ["1", "2"], ["10", "20"]]
    assert json.loads((here.root / "a.json").read_text()) == [{"x": 1, "y": 2}, {"x": 10, "y": 20}]
    assert here.items("last.jsonl") == [{"x": 10, "y": 20}]


def test_no_items_fails_but_leaves_a_valid_file(give, here):
    done = give("()", "-o", "a.json")
    assert done.code == 1 and "min_items" in done.err
    assert json.loads((here.root / "a.json").read_text()) == []


def test_an_item_that_cannot_be_written_costs_no_other(give, here):
    done = give("[{'n': 1}, {'handle': print}, {'n': 2}]", "-o", "items.jsonl")
    assert (done.code, here.values("n")) == (1, [1, 2]) and "handle" in done.err


def test_every_format_at_once(give, here):
    names = [f"a.{kind}" for kind in ("jsonl.gz", "json", "tsv", "sqlite", "parquet", "xlsx")]
    done = give("[{'n': 1}]", "-o", "-", *(word for name in names for word in ("-o", name)))
    assert (done.code, done.out) == (0, '{"n":1}\n')
    assert f"1 in standard output, {', '.join(names)}" in done.err
    assert all((here.root / name).stat().st_size for name in names)


def test_the_limit_is_exact(give, here):
    done = give("({'n': n} for n in range(50))", "--limit", 7, "-o", "items.jsonl")
    assert (done.code, here.values("n")) == (0, list(range(7)))


def test_arguments_are_typed(cli, here, serve):
    site = serve({"/": "page"})
    body = "max_pages: int = 0\ndef parse(self, response):\n    yield {'n': self.max_pages * 2}"
    here.spider(site.url, body=body)
    wrong = cli("crawl", "shop", "-a", "max_pages=lots")
    assert wrong.code == 2 and "-a max_pages" in wrong.err and not site.log
    assert cli("crawl", "shop", "-a", "max-pages=21", "-o", "-").out == '{"n":42}\n'


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("crawl shpo", "Did you mean 'shop'?"),
        ("status shpo", "Did you mean 'shop'?"),
        ("crawk shop", "Did you mean 'crawl'?"),
        ("crawl shop --limt 1", "--limit"),
        ("crawl shop -s retrys=1", "Did you mean 'retries'?"),
        ("crawl shop -o a.cvs", "Did you mean '.csv'?"),
        ("crawl shop -a pages", "-a key=value"),
        ("crawl shop --report a.pdf", ".json or an .html"),
        ("crawl shop --report spiders/shop.py/a.json", "cannot write"),
        ("crawl shop --logfile spiders", "cannot write"),
        ("status shop", "has no job"),
    ],
)
def test_a_slip_gets_its_fix_before_anything_is_fetched(cli, here, serve, words, said):
    site = serve({})
    here.spider(site.url)
    done = cli(*words.split())
    assert done.code == 2 and said in done.err and not site.log


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("timeuot = 5", "Did you mean 'timeout'?"),
        ("rate = 'brisk'", '"30/min"'),
        ("keep_jobs = 0", "write more than 0"),
        ("retries == 1", "line 1, retries"),
        ("pipelines = 'pipelines.gone.Clean'", "needs the file pipelines/gone.py"),
        ("middleware = 'json.JSONDecoder'", "needs `async def __call__"),
        ("verify = 'gone.pem'", "verify: cannot read"),
        ("output = 'items.cvs'", "Did you mean '.csv'?"),
        ("formats = { xml = 'Xml' }", "folder.module.Name"),
    ],
)
def test_a_mistake_in_the_settings_is_one_line(cli, here, serve, line, said):
    site = serve({})
    here.spider(site.url)
    here.write("settings.toml", line)
    done = cli("crawl", "shop")
    [message] = done.err.splitlines()
    assert done.code == 2 and message.startswith("settings.toml") and said in message
    assert not site.log


def test_a_rule_as_people_type_it_holds_in_a_crawl(cli, here, serve):
    site = serve({"/": anchors(*"abcde"), ...: after(0.02)})
    here.spider(site.url)
    here.write("settings.toml", b"\xef\xbb\xbf[domains.127.0.0.1]\r\nconcurrency = 1\r\n")
    assert (cli("crawl", "shop").code, len(site.paths), site.peak) == (0, 6, 1)


def test_the_cache_replays_pages_but_not_errors(cli, here, serve):
    site = serve({"/": "<p>home" + anchors("/shaky"), "/shaky": [status(400), "<p>well"]})
    here.spider(site.url)
    codes = [cli("crawl", "shop", "--cache", "-O", "items.jsonl").code for _ in range(3)]
    assert codes == [1, 0, 0] and site.paths == ["/", "/shaky", "/shaky"]
    assert [item["p"] for item in here.items()] == ["home", "well"]


def test_a_url_needs_no_code(cli, here, serve):
    elsewhere = serve({}, "127.0.0.2")
    home = "<title>Start</title>" + anchors("/more", "/data", "/a.png", elsewhere.url)
    data = reply("{}", content_type="application/json")
    site = serve({"/": home, "/more": "<title>More</title><p>Some  words", "/data": data})
    assert cli("crawl", site.url, "-o", "items.jsonl").code == 0
    assert here.items()[1:] == [{"url": site / "more", "title": "More", "text": "Some words"}]
    assert site.paths == ["/", "/data", "/more"] and not elsewhere.log


def test_another_url_does_not_silently_resume_the_hosts_job(cli, serve):
    site = serve({...: "<title>Page</title>"})
    assert cli("crawl", site / "a", "-s", "max_time=0").code == 3
    other = cli("crawl", site / "b")
    assert other.code == 2 and "--fresh" in other.err


def test_a_file_needs_no_project(cli, here, serve):
    here.spider(serve({"/": "<p>alone"}).url)
    (here.root / "spiders/shop.py").rename(here.root / "one.py")
    assert json.loads(cli("crawl", "one.py", "-o", "-").out)["p"] == "alone"


def test_a_spider_with_no_start_is_told_so(cli, here):
    here.spider()
    done = cli("crawl", "shop")
    assert done.code == 1 and "nothing was requested" in done.err


def test_a_list_brings_its_rows_and_names_its_bad_lines(cli, here, serve):
    site = serve({...: "page"})
    here.spider(body="def parse(self, response):\n    yield response.meta['row']")
    here.write("list.csv", f"sku;url\nA;{site / 'a'}\nB;sold out\nC;{site / 'c'}\n")
    done = cli("crawl", "shop", "--urls", "list.csv", "-o", "items.jsonl")
    assert (done.code, here.values("sku")) == (1, ["A", "C"])
    assert "line 3" in cli("failures", "shop").out


def test_a_list_on_standard_input(project, serve):
    site = serve({"/a": "<p>a", "/b": "<p>b"})
    project.spider()
    with project.write("list", f"{site / 'a'}\nno url here\n{site / 'b'}\n").open() as lines:
        done = project.crawl("--urls", "-", stdin=lines)
    assert (done.code, project.values()) == (1, ["a", "b"]) and "line 2" in done.err


def test_the_log_file_takes_the_log_without_secrets_or_escapes(cli, here, serve, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    here.write("settings.toml", '[domains."127.0.0.1"]\nheaders = { X-Key = "${TOKEN}" }')
    body = "def parse(self, response):\n    self.logger.info(response.text)\n    yield {'n': 1}"
    here.spider(serve({"/": "hunter2 \x1b[2J"}).url, body=body)
    done = cli("crawl", "shop", "--logfile", "logs/run.log", "-L", "DEBUG")
    log = (here.root / "logs/run.log").read_text()
    assert r"*** \x1b[2J" in log and "DEBUG <200" in log
    assert done.err.startswith("shop: finished")


def test_the_report_file(give, here):
    give("[{'name': 'a', 'price': None}]", "--report", "reports/run.json")
    report = json.loads((here.root / "reports/run.json").read_text())
    assert (report["exit_code"], report["items"]) == (0, 1)
    assert (report["fields"], report["domains"]) == ({"name": 1, "price": 0}, {"127.0.0.1": 1})


def test_off_a_terminal_progress_is_plain_lines(cli, here, serve, monkeypatch):
    monkeypatch.setattr(console, "_LINE_INTERVAL", 0)
    log = here.root / "run.log"
    here.spider(serve({"/": lambda _: until(log.read_text) and "<p>late"}).url)
    done = cli("crawl", "shop", "--logfile", log)
    assert "0 done (0/s), 0 items (0/s), 0 lost" in log.read_text() and "\x1b" not in done.err


@pytest.mark.parametrize(
    "words",
    [
        ["-o", "s3://bucket/items.jsonl"],
        ["-O", "FTP://me:secret@127.0.0.1/items.csv"],
        ["-s", "output=gs://bucket/items.jsonl"],
        ["-s", "files=s3://bucket/media"],
    ],
)
def test_a_url_never_becomes_a_local_folder(serve, here, cli, words):
    site = serve({"/": "<p>ok"})
    here.spider(site.url)
    finished = cli("crawl", "shop", *words)
    assert finished.code == 2 and "Cannot write to a URL" in finished.err
    assert not site.log and not list(here.root.glob("*:")) and "secret" not in finished.err


@pytest.mark.parametrize("escape", ["str", "quote", "quote_plus"])
def test_a_secret_argument_stays_out_of_the_log_and_the_reports(serve, here, cli, escape):
    site = serve({...: status(400)})
    body = f"""
    def start(self):
        yield "{site.url}/?q=" + self.keyword + "&key=" + {escape}(self.api_key)
        raise ValueError(self.api_key)
    """
    here.spider(body=body, top="from urllib.parse import quote, quote_plus")
    given = ["-a", "api_key=s3cret é/+=", "-a", "keyword=lamp"]
    crawled = cli("crawl", "shop", *given, "-L", "debug", "--report", "report.html")
    said = [
        crawled.err,
        cli("failures", "shop", *given).out,
        (here.root / "report.html").read_text(),
    ]
    assert "s3cret" in site.paths[0]
    assert all("s3cret" not in text and "q=lamp" in text for text in said)
