"""A callback that used XPath gets its next page's mirror from a parsing thread. It cannot tell."""

import pytest

from crawler import Spider
from crawler.selectors.html import HtmlDocument
from crawler.testing import fake_response

PAGE = "<p>kept</p><p class=ad>advert</p>"


def texts(response):
    return {"p": " ".join(response.xpath("//p/text()").getall())}


def visit(crawl, serve, callback, pages=4):
    site = serve({...: PAGE})

    class InTurn(Spider):
        def parse(self, response, number=1):
            yield callback(response, number)
            if number < pages:
                yield response.follow(f"/{number}", cb_kwargs={"number": number + 1})

    return [item["p"] for item in crawl(site.url, spider=InTurn).items]


@pytest.mark.parametrize(
    "remove_advert",
    [
        lambda response: response.css(".ad").drop(),
        lambda response: response.tree.css_first(".ad").decompose(),
        lambda response: response.css(".ad")[0].node.decompose(),
    ],
    ids=["drop", "tree", "node"],
)
def test_xpath_sees_what_the_callback_has_changed_before_it(crawl, serve, remove_advert):
    def callback(response, number):
        if number % 2 == 0:
            remove_advert(response)
        return texts(response)

    assert visit(crawl, serve, callback) == ["kept advert", "kept"] * 2


def test_a_mirror_is_made_early_only_while_the_callback_uses_xpath(crawl, serve, monkeypatch):
    early, mirror_early = [], HtmlDocument.mirror_early
    monkeypatch.setattr(HtmlDocument, "mirror_early", lambda d: early.append(mirror_early(d)))

    def callback(response, number):
        return {"p": (len(early), texts(response)["p"] if number <= 2 else "")}

    assert visit(crawl, serve, callback, 5) == [
        [0, "kept advert"],
        [1, "kept advert"],
        [2, ""],
        [2, ""],
        [2, ""],
    ]


def test_a_tree_that_was_lent_before_gets_no_early_mirror():
    response = fake_response(PAGE)
    tree = response.tree
    response.document.mirror_early()
    tree.css_first(".ad").decompose()
    assert texts(response) == {"p": "kept"}
