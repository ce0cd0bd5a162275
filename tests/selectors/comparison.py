"""Runs the same query here and in parsel."""

import copy
from pathlib import Path

import parsel

from crawler import Selector

MANUALS = [
    Path("/usr/share/doc/python3.11/html"),
    Path("/usr/share/doc/postgresql-doc-15/html"),
]
CSS = [
    "title::text",
    "a::attr(href)",
    "h1 ::text",
    "p::text",
    "div::text",
    "pre ::text",
    "dl ::attr(id)",
    "div.section > p:first-of-type",
    "dt + dd > p::text",
    "h2 ~ p code::text",
    "li:nth-child(2n+1) a",
    "a[href^='#']",
    "a[href$='.html']:not(.reference)",
    "a[class!='reference internal']::attr(href)",
    "p:contains('the') > a::text",
    "li:has(> ul)",
    "td:empty",
    "h1::text, h2::text, a::attr(title)",
    "span.pre, code, code span",
    "table td:last-child::text",
    "meta[name]::attr(content)",
]
XPATH = [
    "//a/@href",
    "//p/text()",
    "count(//div)",
    "normalize-space(//h1)",
    "//comment()",
    "//dt/following-sibling::dd[1]//code/text()",
    "//*[has-class('pre')]/text()",
    "(//li)[last()]",
    r"//a[re:test(@href, '\d')]/@href",
    "//code/ancestor::p",
    "boolean(//table)",
]
CHAINS = [
    [("css", "dl"), ("css", "dd p > a::attr(href)")],
    [("css", "ul"), ("css", ":scope > li > a::text")],
    [("css", "dt"), ("xpath", "following-sibling::dd[1]"), ("css", "p::text")],
    [("xpath", "//table"), ("css", "div td"), ("xpath", "string()")],
    [("css", "h2"), ("css", "h2 + p ::text")],
]
QUERIES = [[("css", q)] for q in CSS] + [[("xpath", q)] for q in XPATH] + CHAINS


def answer(selector, steps):
    """Strings as they are; elements by name and attributes, since markup is written differently."""
    for method, query in steps:
        selector = getattr(selector, method)(query)
    return [_describe(each) for each in selector]


def _describe(match):
    if isinstance(match, Selector):
        return (match.node.tag.lower(), _lower(match.attrib)) if match.is_element else match.get()
    is_element = isinstance(getattr(match.root, "tag", None), str)
    return (match.root.tag, match.attrib) if is_element else match.get()


def _lower(attributes):
    return {name.lower(): value for name, value in attributes.items()}


def differences(html, *, same_tree=False):
    """The queries on which the two disagree. With `same_tree`, parsel gets the browser's tree."""
    ours = Selector(html, type="html")
    if same_tree:
        theirs = parsel.Selector(root=copy.deepcopy(ours.root.getroottree()).getroot(), type="html")
    else:
        theirs = parsel.Selector(html, type="html")
    return [steps for steps in QUERIES if answer(ours, steps) != answer(theirs, steps)]
