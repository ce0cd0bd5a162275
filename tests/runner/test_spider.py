from datetime import date

import pytest

from crawler import Spider, UsageError
from crawler.runner.spider import create_spider
from crawler.settings import load_settings


class Typed(Spider):
    pages: int = 1
    since: date | None = None
    sizes: list[int] | None = None
    prices: dict[str, float] = {}
    query: str | None = None
    deep = False
    category = "all"

    def __init__(self, delay=0.5, **others):
        self.delay, self.page = delay, others.get("page")


class Needy(Spider):
    def __init__(self, city: str):
        self.city = city


@pytest.fixture
def create(tmp_path):
    return lambda kind, **arguments: create_spider(kind, load_settings(tmp_path), arguments)


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("pages", "3", 3),
        ("since", "2026-03-01", date(2026, 3, 1)),
        ("sizes", "1, 2", [1, 2]),
        ("sizes", "[1, 2]", [1, 2]),
        ("sizes", "", []),
        ("prices", '{"a": 1.5}', {"a": 1.5}),
        ("query", "[sale] 1,2", "[sale] 1,2"),
        ("deep", "false", False),
        ("category", "7", "7"),
        ("delay", "2", 2.0),
        ("start_urls", "http://a.example/", ["http://a.example/"]),
        ("page", "3", "3"),  # like `pages`, but the spider reads it
        ("undeclared", "3", "3"),
    ],
)
def test_arguments_take_their_declared_type(create, name, text, value):
    found = getattr(create(Typed, **{name: text}), name)
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    ("kind", "arguments", "said"),
    [
        (Typed, {"since": "soon"}, "-a since"),
        (Typed, {"pagse": "1"}, "Did you mean 'pages'"),
        (Typed, {"catgory": "1"}, "Did you mean 'category'"),
        (Needy, {}, "-a city="),
    ],
)
def test_a_wrong_argument_is_refused(create, kind, arguments, said):
    with pytest.raises(UsageError, match=said):
        create(kind, **arguments)


@pytest.mark.parametrize(
    ("members", "said"),
    [
        ({"start_urls": "http://a.example/"}, "must be a list"),
        ({"start_url": "http://a.example/"}, "Write start_urls"),
        ({"state": "Ohio"}, "Use another name"),
        ({"login": lambda self, response: None}, "another name"),
    ],
)
def test_the_usual_slips_are_named(create, members, said):
    with pytest.raises(UsageError, match=said):
        create(type("Slipped", (Spider,), members))


def test_spiders_share_no_state(create):
    kind = type("Keeper", (Spider,), {"state": {"seen": []}})
    create(kind).state["seen"].append(1)
    assert create(kind).state == {"seen": []}


def test_annotations_may_name_what_only_a_type_checker_imports(serve, project, cli):
    project.write("settings.toml", 'pipelines = ["pipelines.typed.Typed"]')
    project.write(
        "pipelines/typed.py", "class Typed:\n  def process_item(self, item: Row): return item"
    )
    body = """
    def __init__(self, client: Client | None = None): pass
    async def login(self, again: Flag = False): pass
    def parse(self, response): yield {}
    """
    project.spider(serve({"/": ""}).url, body=body)
    assert cli("crawl", "shop").code == 0
