import pytest

from crawler import UsageError
from crawler.settings import load_settings


@pytest.fixture
def load(project):
    def load(text, **layers):
        project.write("settings.toml", text if isinstance(text, bytes) else text.encode())
        return load_settings(project.root, **layers)

    return load


@pytest.mark.parametrize(
    "text",
    [
        '[domains."shop.example"]\nconcurrency = 2',
        '\ufeff[domains."shop.example"]\r\nconcurrency = 2\r\n',
        '[domains."shop.example"]\rconcurrency = "2"  # two\r',
        "[domains.shop.example]\nconcurrency = 2",
        '[domains."Shop.EXAMPLE"]\nconcurrency = 2',
        '[domains."HTTPS://shop.example:8443/a?b"]\nconcurrency = 2',
        '[domains."*.shop.example"]\nconcurrency = 2',
    ],
)
def test_a_rule_as_people_type_it(load, text):
    settings = load(text)
    assert settings.rule(settings.domain_of("www.shop.example")).concurrency == 2


def test_a_domain_in_chinese(load):
    assert "xn--fsqu00a.xn--fiqs8s" in load('[domains."例子.中国"]\ndelay = 1').domains


@pytest.mark.parametrize(
    ("key", "written", "value"),
    [
        ("rate", '"30/min"', 0.5),
        ("rate", '"6 per minute"', 0.1),
        ("rate", '"1/2s"', 0.5),
        ("rate", "4", 4),
        ("delay", '"250ms"', 0.25),
        ("patience", '"2h"', 7200),
        ("max_size", '"2MB"', 2_000_000),
        ("tolerate", '"5%"', 0.05),
        ("output", '"a.csv"', ("a.csv",)),
        ("proxy", '"127.0.0.1:3128"', ("http://127.0.0.1:3128",)),
    ],
)
def test_values_as_people_write_them(load, key, written, value):
    settings = load(f"{key} = {written}")
    assert (dict(settings) | dict(settings.rule("default")))[key] == value


def test_a_rule_inherits_from_those_around_it(load):
    rule = load("""
        [domains.default]
        timeout = 5
        headers = { Accept-Language = "en", DNT = "1" }
        [domains."shop.example"]
        delay = 2
        [domains."api.shop.example"]
        headers = { accept-language = "de" }
    """).rule("api.shop.example")
    assert (rule.timeout, rule.delay, rule.headers) == (5, 2, {"accept-language": "de", "DNT": "1"})


def test_later_sources_win(load, monkeypatch):
    keys = ["concurrency", "min_items", "keep_jobs", "max_depth", "max_time"]
    for key in keys[2:]:
        monkeypatch.setenv(f"CRAWLER_{key.upper()}", "3")
    monkeypatch.setenv("CRAWLER_OF_ANOTHER_PROGRAM", "1")
    settings = load(
        "\n".join(f"{key} = 1" for key in keys),
        custom=dict.fromkeys(keys[1:], 2),
        options=[f"{key}=4" for key in keys[3:]],
        overrides={"max_time": 5},
    )
    assert [getattr(settings, key) for key in keys] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("text", "key", "fix"),
    [
        ("keep_job = 1", "keep_job", "Did you mean 'keep_jobs'?"),
        ("DOWNLOAD_DELAY = 1", "DOWNLOAD_DELAY", "Use `delay`"),
        ("concurrency = 'many'", "concurrency", "write a whole number"),
        ("concurrency = true", "concurrency", "write a number"),
        ("tolerate = 5", "tolerate", '"5%"'),
        ("delay = -1", "delay", "write 0 or more"),
        ("rate = 0", "rate", "write more than 0"),
        ("timeout = 'soon'", "timeout", '"90s"'),
        ("max_size = 'big'", "max_size", '"64MB"'),
        ("robots = 'maybe'", "robots", "true or false"),
        ("pipelines = { 'a.B' = 300 }", "pipelines", "a list"),
        ("headers = 'A: b'", "headers", "write a table"),
        ("client_cert = ['a', 'b', 'c']", "client_cert", "at most 2"),
        ("transport = 'htpx'", "transport", '"httpx"'),
        ("user_agent = ''", "user_agent", "leave the key out"),
        (r'output = "data\temp\new.csv"', "output", "single quotes"),
        ("domains = 3", "domains", "[domains.default]"),
        ("[crawler]\nretries = 1", "[crawler]", "Put keys at the top"),
        ("[domains]\nretries = 1", "domains.retries", "[domains.default]"),
        ("[domains.defaults]\nretries = 1", "defaults", "[domains.default]"),
        ("[domains.default]\nmax_depth = 1", "max_depth", "top of the file"),
        ("[domains.a.example]\nheader = { A = 'b' }", '"a.example".header', "'headers'"),
        ("[domains.a.example]\nretries = -1\n[domains.b.a.example]", '"a.example".retries', "0 or"),
        ("[domains.a.example]\ndelay=1\n[domains.A.example]\ndelay=2", "delay", "Keep one"),
        ("user_agent = '${NO_SUCH_VARIABLE}'", "user_agent", "NO_SUCH_VARIABLE. Export it"),
        ("headers = { A = '${PATH}' }", "headers.A", "Move it under the one domain"),
        # Not TOML
        ("robots = False", "line 1, robots", "robots = false"),
        ("\nrate: 30/min", "line 2, rate", 'rate = "30/min"'),
        ("delay = 0,5", "delay", "delay = 0.5"),
        ("delay =", "delay", "key = value"),
        ("delay = 1\ndelay = 2", "line 2, delay", "keep one"),
        ("delay =\u00a01", "delay", "no-break space"),
        ("user_agent = “bot”", "user_agent", "straight quotes"),
        (r'files = "C:\Users"', "files", "single quotes"),
        ("```toml\ndelay = 1\n```", "line 1", "Remove the ```"),
        ("; note", "line 1", "comment with #"),
        ("[domains.例子.中国]", "line 1", '[domains."例子.中国"]'),
        ("delay = 1".encode("utf-16"), "", "Save it as UTF-8"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(load, text, key, fix):
    with pytest.raises(UsageError) as raised:
        load(text)
    [message] = str(raised.value).splitlines()
    assert message.startswith("settings.toml") and key in message and fix in message


def test_a_mistake_elsewhere_names_its_own_source(load, monkeypatch):
    with pytest.raises(UsageError, match=r"^custom_settings: ROBOTSTXT_OBEY"):
        load("", custom={"ROBOTSTXT_OBEY": False})
    with pytest.raises(UsageError, match=r"^-s: domains.default.retries"):
        load("retries = 1", options=["retries=some"])
    monkeypatch.setenv("CRAWLER_RETRIS", "1")
    with pytest.raises(UsageError, match=r"^CRAWLER_RETRIS: .*'retries'"):
        load("")


@pytest.mark.parametrize(
    "text",
    [
        "proxy = 'ftp://me:hunter2@host'",
        "proxy = http://me:hunter2@host",
        "proxi = 'http://me:hunter2@host'",
        "headers = { 'A b' = 'hunter2' }",
    ],
)
def test_a_mistake_shows_no_password(load, text):
    with pytest.raises(UsageError) as raised:
        load(text)
    assert "hunter2" not in str(raised.value)
