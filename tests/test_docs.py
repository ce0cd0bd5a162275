"""The manual is followed block by block, against a small and quick copy of the practice shop.

A block whose first line is `# path` is saved, or applied if it is a diff. Other Python blocks are
run, and so is each line of an `sh` block.
"""

import csv
import dataclasses
import re
import shlex
import tomllib
from pathlib import Path

import pytest
import typer

from crawler import Report, practice
from crawler.cli.commands import app
from crawler.engine.redirects import MOST_REDIRECTS
from crawler.http import urls
from crawler.http.robots_txt import LONGEST_FILE
from crawler.jobs.job import STALE
from crawler.settings import DomainSettings, Settings
from crawler.spiders import sitemap
from tests.site import status

DOCS = Path(__file__).parent.parent / "docs"
PAGES = ["tutorial", "spiders", "settings", "commands", "jobs", "library"]
SHOP = "http://127.0.0.1:8473"


def read(page):
    return (DOCS / f"{page}.md").read_text()


def section(page, heading):
    return read(page).partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


@pytest.fixture
def shop(serve, monkeypatch):
    site = serve({...: lambda visit: practice.page(visit.path) or status(404)})
    monkeypatch.setattr(practice, "PRODUCTS", 40)
    monkeypatch.setattr(practice, "practice_shop", lambda: site / "")
    return site


@pytest.fixture
def follow(cli, here, shop, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "token")

    def follow(page):
        results = []
        for kind, block in re.findall(r"^```(\w+)\n(.*?)^```", read(page), re.M | re.S):
            assert "://" not in block.replace(SHOP, ""), "examples stay on this machine"
            block = block.replace(SHOP, shop.url)
            name = re.match(r"# (\S+\.\w+)\n", block)
            if kind == "diff":
                old, new = (line[1:] for line in block.splitlines()[1:])
                here.write(name[1], (here.root / name[1]).read_text().replace(old, new))
            elif name:
                here.write(name[1], block)
            elif kind == "python":
                exec(block, names := {})
                results += [test() for name, test in names.items() if name.startswith("test_")]
            elif kind == "sh":
                for line in block.splitlines():
                    results.append(done := cli(*shlex.split(line, comments=True)[1:]))
                    assert done.code == line.endswith("# exit code 1"), f"{line}\n{done.err}"
        return results

    return follow


def test_the_tutorial(follow, here):
    *_, last = follow("tutorial")
    with (here.root / "products.csv").open(encoding="utf-8-sig") as file:
        names = [row["name"] for row in csv.DictReader(file)]
    assert len(names) == len(set(names)) == 40 and len(last.out.splitlines()) == 5


def test_the_spiders(follow, here, shop):
    counts = [re.search(r"Items +(\d+)", done.err)[1] for done in follow("spiders")]
    assert counts == ["40", "2", "40", "20"]
    assert "cents" in here.items("cents.jsonl")[0] and shop.log[-1].headers["x-trace"] == "nightly"


def test_the_settings(follow):
    assert re.search(r"rate = 5 +# -s", follow("settings")[-1].out)


def test_the_commands(follow, here):
    assert follow("commands")[1].out == "$12.31\n"
    assert len(here.items("pages.jsonl")) == 22


def test_the_jobs(follow, here, shop):
    follow("jobs")
    assert len(here.items("monday.jsonl")) == 40 and len(shop.visits("/")) == 1


def test_the_library(follow, here):
    assert len(follow("library")) == 2 and (here.root / "products.csv").exists()


@pytest.mark.parametrize(
    ("heading", "model"), [("Top level", Settings), ("Domains", DomainSettings)]
)
def test_the_settings_tables_are_the_model(heading, model):
    rows = dict(re.findall(r"^\| `(\w+)` \| (.+?) \|", section("settings", heading), re.M))
    assert list(rows) == [name for name in model.model_fields if name != "domains"]
    lines = [f"{key} = {cell.strip('`')}" for key, cell in rows.items() if cell != "not set"]
    documented = tomllib.loads("\n".join(lines))
    assert model(**documented).model_dump() == model().model_dump()
    assert all(getattr(model(), key) is None for key in rows.keys() - documented.keys())


def test_every_command_and_option_is_documented():
    words = set(re.findall(r"[\w-]+", read("commands")))
    for name, command in typer.main.get_command(app).commands.items():
        options = {word for each in command.params for word in each.opts if word[0] == "-"}
        assert f"`crawler {name}" in read("commands") and options <= words


def test_every_field_of_the_report_is_documented():
    named = set(re.findall(r"`(\w+)`", section("library", "The report")))
    assert {field.name for field in dataclasses.fields(Report)} <= named


def test_the_stated_limits_are_the_codes():
    for limit in (
        f"over {STALE // 3600} hours",
        f"| Redirects | {MOST_REDIRECTS} |",
        f"{urls.MAX_URL_LENGTH:,} characters",
        f"{sitemap.SitemapSpider.sitemap_max_size >> 20} MiB",
        f"nested {sitemap.MAX_DEPTH} deep",
        f"{LONGEST_FILE >> 10} KiB",
    ):
        assert limit in read("jobs")


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", read(page)):
        target = DOCS / (file or f"{page}.md")
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
