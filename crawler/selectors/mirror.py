"""A copy of a lexbor tree in lxml, element for element, so that XPath sees what CSS sees.

The quick way to copy is to write the tree out and have libxml2 read it. But libxml2 has its own
ideas of what may nest (it ends `<h1>` at a `<p>`), so the result is checked. Elements that it
would end early are read under an alias, and if that fails too the tree is copied node by node.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from lxml import etree
from lxml.etree import _Element
from selectolax.lexbor import LexborHTMLParser, LexborNode

from crawler.selectors.xml import remove
from crawler.selectors.xpath import evaluate

# libxml2 waits for an end tag after these, which have none.
_NEW_VOIDS = ("bgsound", "embed", "keygen", "source", "track", "wbr")
_RAW_TEXT = r"!--.*?-->|(?P<raw>script|style|iframe|xmp|noembed|noframes)[ >].*?</(?P=raw)>"
_ENDED_EARLY = re.compile(r"Unexpected end tag : (\w+)$", re.MULTILINE)
_OFTEN_MISNESTED = ":is(b, i, u, h1, h2, h3, h4, h5, h6) > p"  # found first, to save a reading
_ALIAS = "-misnested"
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_NOT_IN_NAME = re.compile(r"[^\w:.-]")
_BAD_DASH = re.compile(r"-(?=-|\Z)")
_count_elements = etree.XPath("count(descendant-or-self::*)")


class Mirror:
    __slots__ = ("_elements", "_nodes", "_root", "_root_node")

    def __init__(self, tree: LexborHTMLParser) -> None:
        assert tree.root is not None
        self._root_node = tree.root
        root = reparse(self._root_node)
        self._root = copy(self._root_node) if root is None else root
        # Paired on first need: a spider that stays in XPath never pays for it.
        self._elements: dict[int, _Element] = {}
        self._nodes: dict[_Element, LexborNode] = {}

    def xpath(
        self,
        start: LexborNode | _Element,
        query: str,
        namespaces: Mapping[str, str],
        variables: dict[str, Any],
    ) -> list[Any]:
        element = self.element(start) if isinstance(start, LexborNode) else start
        return evaluate(element, query, namespaces, variables)

    def element(self, node: LexborNode) -> _Element:
        if node.mem_id == self._root_node.mem_id:
            return self._root
        if not self._nodes:
            self._pair(self._root_node, self._root)
        if node.mem_id not in self._elements:  # it was dropped before the mirror was made
            self._pair(node, copy(node))
        return self._elements[node.mem_id]

    def node(self, element: _Element) -> LexborNode:
        if not self._nodes:
            self._pair(self._root_node, self._root)
        return self._nodes[element]

    def drop(self, node: LexborNode) -> None:
        remove(self.element(node))

    def _pair(self, top: LexborNode, twin: _Element) -> None:
        nodes, elements = top.css("*"), list(twin.iter("*"))
        self._nodes.update(zip(elements, nodes, strict=True))
        self._elements.update(zip([node.mem_id for node in nodes], elements, strict=True))


def reparse(top: LexborNode) -> _Element | None:
    """libxml2's reading of the document's markup, or None if that is a different tree."""
    markup = ((top.parent or top).html or "").replace("\r", "&#13;")
    if "</plaintext>" in markup:  # no parser reads that as an end tag
        return None
    if top.css_first(", ".join(_NEW_VOIDS)):
        start_tag = rf"(?P<name>{'|'.join(_NEW_VOIDS)})(?: [^>]*)?>"
        markup = _edit_tags(markup, start_tag, lambda tag: f"{tag[0]}</{tag['name']}>")
    misnested = {p.parent.tag or "" for p in top.css(_OFTEN_MISNESTED) if p.parent}
    root, errors = _read(markup, misnested)
    # Every element here has an end tag, so one that is ended early leaves an error behind.
    if others := _ENDED_EARLY.findall(errors):
        root, errors = _read(markup, misnested.union(others))
    for template in root.iter("template"):  # its content is not part of the page
        template.text = None
        del template[:]
    # SVG's title can hold comments, and libxml2 takes those for text.
    if any("<!--" in (title.text or "") for title in root.iter("title")):
        return None
    return root if not errors and _count_elements(root) == len(top.css("*")) else None


def _read(markup: str, aliased: set[str]) -> tuple[_Element, str]:
    """The tree and the errors. libxml2 has no rules for an element that it does not know."""
    if aliased:
        tag_name = rf"/?(?P<name>{'|'.join(sorted(aliased))})(?=[ >])"
        markup = _edit_tags(markup, tag_name, lambda tag: tag[0] + _ALIAS)
    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True, collect_ids=False)
    root = etree.fromstring(markup.encode(), parser)
    for name in aliased:
        for element in list(root.iter(name + _ALIAS)):
            element.tag = name
    return root, "\n".join(error.message for error in parser.error_log)


def _edit_tags(markup: str, pattern: str, edit: Callable[[re.Match[str]], str]) -> str:
    """`pattern` follows the `<`, and has a group "name". Comments and scripts are passed over."""
    tags = re.compile(f"<(?:{_RAW_TEXT}|{pattern})", re.DOTALL)
    return tags.sub(lambda match: edit(match) if match["name"] else match[0], markup)


def copy(top: LexborNode) -> _Element:
    builder: Any = etree.TreeBuilder(parser=etree.HTMLParser())
    node: LexborNode | None = top
    open_elements: list[tuple[LexborNode, str]] = []
    while True:
        if node is None:
            node, name = open_elements.pop()
            builder.end(name)
            if not open_elements:
                root: _Element = builder.close()
                return root
        elif node.is_element_node:
            name = _NOT_IN_NAME.sub("_", node.tag or "").lower()
            element = builder.start(name, {})
            for key, value in node.attributes.items():
                with suppress(ValueError):  # a name that XPath could not spell either
                    element.set(key.lower().replace("{", "_"), _storable(value))
            open_elements.append((node, name))
            node = node.first_child
            continue
        elif node.is_text_node:
            builder.data(_storable(node.text_content))
        elif node.is_comment_node:
            builder.comment(_BAD_DASH.sub("- ", _storable(node.html)[len("<!--") : -len("-->")]))
        node = node.next


def _storable(text: str | None) -> str:
    return _NOT_XML.sub(" ", text) if text else ""
