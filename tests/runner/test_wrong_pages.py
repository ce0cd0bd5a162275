"""Gates, catch-alls and duplicates with two workers, through the real command."""

import itertools

import pytest

from tests.engine.shop import LOGIN_FORM, QUICK, SHOP, index, paths, product, spell
from tests.site import after, anchors, moved, reply, status

TWO = ("--workers", 2)


def slowly(page):
    """Slow enough for the second worker to get its part."""
    return lambda visit: after(0.03, page(visit))(visit)


@pytest.mark.parametrize(
    "answer",
    [moved("/wait"), status(404), reply("", 202, "cf-mitigated: challenge")],
    ids=["gate", "404", "challenge"],
)
def test_a_passing_spell_leaves_exactly_the_products(serve, project, answer):
    site = serve({"/": index(300), "/wait": "<p>Please wait"})
    site.pages[...] = slowly(spell(site, "/p/200", answer, seconds=0.7))
    project.spider(site.url, body=SHOP, top=QUICK)
    assert (project.crawl(*TWO).code, project.values()) == (0, paths(300))


def test_a_gate_that_stays_gives_no_item(serve, project):
    site = serve({"/": index(60), "/wait": "<p>Please wait", ...: moved("/wait")})
    project.spider(site.url, body=SHOP, top=QUICK)
    finished = project.crawl(*TWO, "-s", "patience=1")
    assert (finished.code, project.items()) == (1, []) and "/wait" in finished.err


def test_each_kind_of_target_at_once(serve, project):
    def page(visit):
        if visit.path.startswith("/item"):
            return f"<p>/p/{visit.path.partition('=')[2]}"
        number = int(visit.path[3:])
        if number >= 200:
            return moved("/" if number % 2 else "/item?id=0", 301)
        return moved("/wait" if next(turns) % 70 == 0 else f"/item?id={number}")

    turns = itertools.count()
    site = serve({"/": index(220), "/wait": "<p>Please wait", ...: slowly(page)})
    project.spider(site.url, body=SHOP, top=QUICK)
    assert (project.crawl(*TWO).code, project.values()) == (0, paths(200))


def test_one_worker_renews_the_login_for_both(serve, project):
    def page(visit):
        is_expired = len(site.visits()) > 200 and visit.headers["authorization"] == "1"
        return moved("/x") if is_expired else product(visit)

    site = serve({"/token": ["1", "2"], "/": index(300), "/x": LOGIN_FORM, ...: slowly(page)})
    login = f"""
async def login(self):
    return {{"Authorization": (await Request({site / "token"!r})).text}}
"""
    project.spider(site.url, body=SHOP + login, top=QUICK)
    assert (project.crawl(*TWO).code, project.values()) == (0, paths(300))
    assert len(site.visits("/token")) == 2


def test_a_start_url_and_another_language_are_no_duplicates(serve, project):
    def page(visit):
        return f"<p>{visit.path} {visit.headers.get('accept-language')}</p>" + anchors(
            "/", *range(50)
        )

    body = """
    def parse(self, response):
        yield from response.follow_all(css="a", callback=self.page)

    def page(self, response):
        yield {"p": response.css("p::text").get()}
        yield from self.parse(response)
        czech = {"Accept-Language": "cs"}
        yield from response.follow_all(css="a", callback=self.page, headers=czech)
    """
    project.spider(serve({...: slowly(page)}).url, body=body)
    expected = [f"/{n} {language}" for n in ["", *range(50)] for language in (None, "cs")]
    assert (project.crawl(*TWO).code, project.values()) == (0, sorted(expected))
