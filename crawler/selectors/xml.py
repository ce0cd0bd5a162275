"""An XML document, such as a feed. Entities are not expanded, and nothing is fetched."""

from collections.abc import Iterable, Mapping
from typing import Any

from lxml import etree
from lxml.etree import _Element

from crawler.selectors.xpath import evaluate, evaluate_css


def parse_xml(text: str) -> _Element:
    """Whatever can be recovered of `text`, which may be an empty element."""
    parser = etree.XMLParser(encoding="utf-8", recover=True, resolve_entities=False, huge_tree=True)
    data = text.replace("\0", "").lstrip("\ufeff \t\r\n").encode(errors="replace")
    root: _Element | None = etree.fromstring(data, parser) if data else None
    return etree.Element("empty") if root is None else root


def remove(element: _Element) -> None:
    """Take `element` out, but not the text that follows it, which lxml counts as its own."""
    parent, before = element.getparent(), element.getprevious()
    if parent is None:
        return
    if element.tail and before is None:
        parent.text = (parent.text or "") + element.tail
    elif element.tail and before is not None:
        before.tail = (before.tail or "") + element.tail
    element.tail = None
    parent.remove(element)


class XmlDocument:
    def __init__(self) -> None:
        self.namespaces: dict[str, str] = {}

    def css(self, element: _Element, query: str) -> Iterable[Any]:
        return evaluate_css(element, query, self.namespaces, html=False)

    def xpath(
        self,
        element: _Element,
        query: str,
        namespaces: Mapping[str, str],
        variables: dict[str, Any],
    ) -> Iterable[Any]:
        return evaluate(element, query, namespaces, variables)

    def markup(self, element: _Element) -> str:
        return etree.tostring(element, encoding="unicode", with_tail=False)

    def attributes(self, element: _Element) -> dict[str, str]:
        return dict(element.items())

    def text(self, element: _Element) -> str:
        return etree.tostring(element, encoding="unicode", method="text", with_tail=False)

    def as_lxml(self, element: _Element) -> _Element:
        return element

    def drop(self, element: _Element) -> None:
        if element.getparent() is None:
            raise ValueError("The root element cannot be dropped.")
        remove(element)

    def remove_namespaces(self, element: _Element) -> None:
        for each in element.iter("*"):
            if (tag := str(each.tag)).startswith("{"):
                each.tag = tag.partition("}")[2]
            for name, value in each.items():
                if name.startswith("{"):
                    del each.attrib[name]
                    each.set(name.partition("}")[2], value)
        etree.cleanup_namespaces(element)
