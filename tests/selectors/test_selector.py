import doctest
import gc
import pickle
import random
import subprocess
import sys
from pathlib import Path

import pytest
from lxml import etree

from crawler import Failure, Response, Selector, SelectorList
from crawler.selectors import mirror
from crawler.selectors.html import HtmlDocument
from crawler.selectors.nesting import MAX_DEPTH, parse_html

FEED = """<?xml version="1.0" encoding="ISO-8859-1"?>
<feed xmlns="urn:feed" xmlns:m="urn:media"><Entry m:id="1">café <m:b>x</m:b>!</Entry></feed>"""


def test_the_manual():
    manual = Path(__file__).parents[2] / "docs" / "selectors.md"
    text = manual.read_text("utf-8").replace("```", "")
    test = doctest.DocTestParser().get_doctest(text, {}, manual.name, str(manual), 0)
    result = doctest.DocTestRunner().run(test)
    assert result.attempted and not result.failed


def test_ordinary_css_never_loads_lxml():
    program = """
import sys
from crawler import Response
page = Response("http://a.test/", body=b"<ul><li><a href=x>y</a></ul>")
for query in ["a::attr(href)", "li a ::text", ":scope > li", "a:contains(y)", "a[b!=c], li::text"]:
    assert page.css("ul").css(query).get(), query
assert page.css("a").text() and page.css("a").attrib and page.links()
print([name for name in ("lxml", "price_parser") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_trees_are_freed_without_the_collector():
    def use():
        page = Selector("<h1><p>a</p></h1><p>b")
        return page.css("h1").xpath("p").css("p:contains(a)").getall()

    use()
    gc.collect()
    gc.disable()
    try:
        assert use() == ["<p>a</p>"]
        assert gc.collect() == 0
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "html",
    [
        "<h1><p>a</p>b</h1><b><p>c</p></b>",
        "<a href=x><table><td>a</table></a>",
        "<picture><source><img></picture>a<wbr>b<script>'<wbr>'</script><!--<wbr>-->",
        "<template><p>a</p></template><p>b",
        "<svg viewBox='1'><title>a<b>c</b></title><clipPath/></svg>",
        '<h1><p @click=a :b=c {d}=e "=f><o:p>x</o:p><a"b>y<!--a--b--><?php ?>',
        "<table>a<tr><td>b&#13;<pre>\n\nc</pre><textarea>\n<b></textarea>",
        "<frameset><frame></frameset>",
        "<plaintext><b>",
        "<b>" * 3000,
        "",
    ],
    ids=lambda html: html[:12],
)
def test_xpath_sees_the_tree_that_css_sees(html):
    page = Selector(html)
    assert page.xpath("//text()").getall() == page.css("::text").getall()
    for found, expected in zip(page.xpath("//*")[:30], page.css("*")[:30], strict=True):
        assert found.node.mem_id == expected.node.mem_id
        assert found.xpath("count(*)").get() == f"{len(expected.css(':scope > *'))}.0"


def test_control_characters_do_not_stop_xpath():
    assert Selector("<h1><p title='\1'>a\1b").xpath("//h1/p/text()").get() == "a\1b"
    assert Selector("<plaintext title='\1'>a\1b").xpath("//plaintext/text()").get() == "a b"


def test_a_comment_in_an_svg_title_is_not_text():
    assert Selector("<svg><title>a<!--b-->").xpath("string(//title)").get() == "a"


def test_misnested_pages_seldom_need_the_slow_copy():
    tags = "a b i u font span h1 h2 p div ul li dl dd form pre table tr td center wbr svg"
    pieces = [f"<{slash}{tag}>" for tag in tags.split() for slash in ("", "", "/")]
    pieces += ["x", "<b title='<h1> </b>'>", "<!--<b>-->", "<script>'<h1></b>'</script>"] * 3
    rng, copied = random.Random(1), 0
    for _ in range(2000):
        html = "<body>" + "".join(rng.choices(pieces, k=25))
        top = parse_html(html).root
        if (quick := mirror.reparse(top)) is None:
            copied += 1
        else:
            assert etree.tostring(quick) == etree.tostring(mirror.copy(top)), html
    assert copied < 200  # one in ten, of pages that are nothing but tag soup


@pytest.mark.parametrize("html", ["<tr><td>1<td>2", "\n<TD class=a>1<td>2", "<tbody><td>1<td>2"])
def test_rows_without_their_table_keep_their_tags(html):
    response = Response("http://a.test/", body=html.encode())
    for page in (Selector(html), response):
        assert page.css("td::text").getall() == page.xpath("//tr/td/text()").getall() == ["1", "2"]


@pytest.mark.parametrize(
    "kind, query, mended",
    [
        ("xpath", "//table[@id='t']/tr/td", "//table[@id='t']/tbody/tr/td"),
        ("xpath", "./tr[1]", "./tbody/tr[1]"),
        ("xpath", "tr", "tbody/tr"),
        ("css", "#t>tr td::text", "#t > tbody > tr td::text"),
        ("xpath", "./tr[2]", None),
        ("css", "table > track", None),
    ],
)
def test_a_forgotten_tbody_is_pointed_out_once(kind, query, mended, caplog):
    select = getattr(Selector("<table id=t><tr><td>1").css("table"), kind)
    assert select(query) == select(query) == []
    assert [record.args for record in caplog.records] == ([(query, mended)] if mended else [])


def test_a_selector_of_a_response():
    response = Response("http://a.test/", body="<p>é".encode())
    for page in (Selector(response), Selector(response=response)):
        assert page.css("p::text").get() == "é"
    with pytest.raises(TypeError, match=r"response\.text"):
        Selector(text=response.body)


@pytest.mark.parametrize("query", ["a[", "", "a::before", "a:nope", "a::attr()", "//a", "x|a"])
@pytest.mark.parametrize("type", ["html", "xml"])
def test_bad_css_is_quoted(query, type):
    with pytest.raises(ValueError) as error:
        Selector("<a/>", type=type).css(query)
    assert repr(query) in str(error.value)


@pytest.mark.parametrize("query", ["//a[", "$x", "//x:a", "f()"])
def test_bad_xpath_is_quoted(query):
    with pytest.raises(ValueError) as error:
        Selector("<a>").xpath(query)
    assert repr(query) in str(error.value)


def test_names_and_values_that_need_escaping():
    page = Selector("""<o:p class="md:w-1/2" id=1 data-é='a"\\z' @x=y>t</o:p>""")
    for query in [r"o\:p", r".md\:w-1\/2", r"#\31", r"""[data-é='a"\\z']""", r"[\@x=y]"]:
        assert page.css(f"{query}::text").getall() == ["t"], query


def test_attributes_without_a_value_are_empty():
    field = Selector("<input type=radio checked>").css("input:checked")
    assert (field.attrib, field.css("::attr(CHECKED)").getall()) == (
        {"type": "radio", "checked": ""},
        [""],
    )


def test_an_empty_list():
    none = Selector("").css("p")
    assert (none.get(), none.text(), none.number(), none.re_first("a")) == (None,) * 4
    assert (none.attrib, none.get("-"), none.text("-"), none.getall()) == ({}, "-", "-", [])
    assert isinstance(none[:1], SelectorList)


def test_a_string_match():
    text = Selector("<p>a").css("p::text")[0]
    assert (text.is_element, text.attrib, text.css("p"), text.node) == (False, {}, [], None)
    assert (text.xpath(".").get(), text.root, str(text)) == ("a", "a", "a")


def test_regular_expressions():
    page = Selector("<script>a=1 b=2 &eacute;&amp;</script>").css("script::text")
    assert page.re(r"(\w)=(\d)") == ["a", "1", "b", "2"]
    assert page.re(r"(\w)=(?P<extract>\d)") == ["1"]
    assert (page.re("&.*"), page.re("&.*", False)) == (["é&amp;"], ["&eacute;&amp;"])


def test_visible_text():
    html = "<div> a<b>b</b><br>c&nbsp;<script>x</script><p>d</p>e<i hidden>x</i><!--x--></div>"
    assert Selector(html).css("div").text() == "ab c d e"


@pytest.mark.parametrize(
    "text, number",
    [
        ("$1,299.00", 1299),
        ("19,99 €", 19.99),
        ("-$5", -5),
        ("−3.5", -3.5),
        ("A-5", 5),
        ("no", None),
    ],
)
def test_numbers(text, number):
    assert Selector(f"<p>{text}").css("p").number() == number


@pytest.mark.parametrize("xpath_first", [False, True])
def test_drop(xpath_first):
    page = Selector("<p>a<b>x<i>y</i></b>c</p>")
    bold = page.xpath("//b") if xpath_first else page.css("b")
    bold.drop()
    assert page.css("p::text").getall() == page.xpath("//text()").getall() == ["ac"]
    assert bold.xpath("i/text()").get() == bold.css("b i::text").get() == "y"
    with pytest.raises(ValueError, match="root"):
        page.drop()


def test_xml_namespaces():
    feed = Selector(FEED)
    assert feed.css("Entry") == []
    assert feed.xpath("//m:b/text()", namespaces={"m": "urn:media"}).get() == "x"
    feed.register_namespace("f", "urn:feed")
    assert feed.css("f|Entry").text() == "café x!"
    feed.remove_namespaces()
    feed.css("b").drop()
    assert feed.css("Entry").get() == '<Entry id="1">café !</Entry>'


def test_xml_entities_are_not_expanded(tmp_path):
    (secret := tmp_path / "secret").write_text("secret")
    xml = f'<!DOCTYPE a [<!ENTITY e SYSTEM "{secret.as_uri()}">]><a>&e;</a>'
    assert Selector(xml, type="xml").get() == "<a>&e;</a>"


@pytest.mark.parametrize("text", ["", "junk", "<a"])
def test_broken_xml_matches_nothing(text):
    assert Selector(text, type="xml").css("b") == []


def test_selectors_cannot_be_stored():
    with pytest.raises(TypeError, match="get"):
        pickle.dumps(Selector("a"))


def test_invalid_utf_8_is_replaced():
    page = Selector.from_document(
        HtmlDocument(parse_html(b"<p title='\xff'>caf\xe9<b>\xf0\x9f</b>"))
    )
    assert page.css("p ::text").getall() == page.xpath("//text()").getall() == ["caf�", "�"]
    assert page.css("p").attrib == {"title": "�"}


@pytest.mark.parametrize("opening, closing", [("<div>", "</div>"), ("<UL class=a><li>", "")])
def test_absurd_nesting_is_refused(opening, closing):
    with pytest.raises(Failure, match="nested too deeply"):
        Selector(opening * 100_000 + closing * 100_000)


@pytest.mark.parametrize(
    "frame, row",
    [
        ("<table>%s", "<tr><td><div>a"),
        ("<script>%s</script>", r"<div>a<\/div>"),
        ("%s", "<p>a<br>bcdef"),
    ],
)
def test_long_untidy_pages_are_not(frame, row):
    assert Selector(frame % (row * 2 * MAX_DEPTH) + "<h1>end").css("h1").text() == "end"
