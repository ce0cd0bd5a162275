"""Runs XPath on lxml, and CSS by way of XPath."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import cssselect
from lxml import etree

from crawler.selectors.syntax import bad_css, split_target

_EXSLT = {"re": "http://exslt.org/regular-expressions", "set": "http://exslt.org/sets"}
_CLASS_NAME = re.compile(r"[^ \t\n\r\f]+")


def evaluate(
    element: etree._Element, query: str, namespaces: Mapping[str, str], variables: dict[str, Any]
) -> list[Any]:
    """Elements and strings. Numbers, truth values and comments come as strings."""
    try:
        compiled = _compile(query, tuple(namespaces.items()) if namespaces else ())
        result = compiled(element, **variables)
    except (etree.XPathError, re.error) as error:
        raise ValueError(f"Bad XPath {query!r}: {error}.") from None
    if type(result) is not list:
        return [str(int(result) if isinstance(result, bool) else result)]
    return [each if type(each) in (str, etree._Element) else _as_text(each) for each in result]


def evaluate_css(
    element: etree._Element, query: str, namespaces: Mapping[str, str], *, html: bool
) -> list[Any]:
    xpath = _translate(query, html)
    try:
        return evaluate(element, xpath, namespaces, {})
    except ValueError as error:  # such as an unknown namespace prefix
        raise bad_css(query, error) from None


def _as_text(node: Any) -> str:
    if isinstance(node, etree._Element):
        return etree.tostring(node, encoding="unicode", with_tail=False)
    return str(node)


@lru_cache(maxsize=1024)
def _compile(query: str, namespaces: tuple[tuple[str, str], ...]) -> etree.XPath:
    # lxml registers each namespace and function again on every call, so give only those in use.
    used = {name: uri for name, uri in (_EXSLT | dict(namespaces)).items() if f"{name}:" in query}
    functions: Any = {(None, "has-class"): _has_class} if "has-class" in query else None
    regexp = _EXSLT["re"] in used.values()
    return etree.XPath(
        query, namespaces=used, extensions=functions, regexp=regexp, smart_strings=False
    )


def _has_class(context: Any, *names: object) -> bool:
    if not names or not all(isinstance(name, str) for name in names):
        raise etree.XPathEvalError("has-class() takes one or more strings")
    return set(_CLASS_NAME.findall(context.context_node.get("class", ""))).issuperset(names)


@lru_cache(maxsize=1024)
def _translate(query: str, html: bool) -> str:
    translator = cssselect.HTMLTranslator() if html else cssselect.GenericTranslator()
    paths = []
    try:
        for selector in cssselect.parse(query):
            tree, target, attribute, deep = split_target(selector)
            path = f"descendant-or-self::{translator.xpath(tree)}"
            if deep:
                path += "/descendant-or-self::*"
            if target == "text":
                path += "/text()"
            elif target == "attribute":
                name = translator.xpath_literal(attribute.lower() if html else attribute)
                path += f"/@*[name() = {name}]"
            paths.append(path)
    except (cssselect.SelectorError, RecursionError) as error:
        raise bad_css(query, error) from None
    return " | ".join(paths)
