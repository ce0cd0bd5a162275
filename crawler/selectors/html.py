"""An HTML document. lexbor's tree is the real one; XPath runs on a mirror of it in lxml."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from crawler.selectors import tbody
from crawler.selectors.css import select
from crawler.selectors.plan import plan
from crawler.selectors.syntax import bad_css
lazy from crawler.selectors.mirror import Mirror  # which loads lxml
lazy from crawler.selectors.xpath import evaluate_css

if TYPE_CHECKING:
    from lxml.etree import _Element

    # A match stays in the tree that it was found in until the other one is needed.
    Element = LexborNode | _Element

_UNSEEN = {"head", "iframe", "noscript", "script", "style", "template", "title"}
_BREAKS = {
    "address", "article", "aside", "blockquote", "br", "button", "caption", "center", "dd",
    "details", "dialog", "div", "dl", "dt", "fieldset", "figcaption", "figure", "footer", "form",
    "h1", "h2", "h3", "h4", "h5", "h6", "header", "hr", "legend", "li", "main", "menu", "nav",
    "ol", "option", "p", "pre", "section", "summary", "table", "td", "th", "tr", "ul",
}  # fmt: skip


class HtmlDocument:
    __slots__ = ("_early_mirror", "_is_lent", "_mirror", "_root_id", "namespaces", "tree")

    def __init__(self, tree: LexborHTMLParser) -> None:
        self.namespaces: dict[str, str] = {}
        self.tree = tree  # only to read; see `lend`
        self._root_id = root.mem_id if (root := tree.root) else 0
        self._mirror: Mirror | None = None
        self._early_mirror: Mirror | None = None
        self._is_lent = False

    @property
    def gains_by_early_mirror(self) -> bool:
        return self._mirror is not None and not self._is_lent

    def mirror_early(self) -> None:
        """Make the mirror now, in a parsing thread, for a callback that is likely to want it."""
        if self._mirror is None and not self._is_lent:  # a middleware may have been here
            with suppress(Exception):  # if it is wanted after all, the error comes again
                self._early_mirror = Mirror(self.tree)

    def lend(self) -> None:
        """The tree may be changed from here on, and the first XPath must see those changes."""
        if self._mirror is None:
            self._early_mirror, self._is_lent = None, True

    def css(self, element: Element, query: str) -> Sequence[Any]:
        matches = self._css(element, query)
        if not matches and (mended := tbody.mend_css(query)) and self._css(element, mended):
            tbody.warn(query, mended)
        return matches

    def xpath(
        self, element: Element, query: str, namespaces: Mapping[str, str], variables: dict[str, Any]
    ) -> Sequence[Any]:
        mirror = self._mirrored()
        matches = mirror.xpath(element, query, namespaces, variables)
        mended = None if matches else tbody.mend_xpath(query)
        if mended and mirror.xpath(element, mended, namespaces, variables):
            tbody.warn(query, mended)
        return matches

    def markup(self, element: Element) -> str:
        return self.as_node(element).html or ""

    def attributes(self, element: Element) -> dict[str, str]:
        node = element if type(element) is LexborNode else self.as_node(element)
        found: dict[str, Any] = node.attributes
        if None in found.values():
            return {name: value or "" for name, value in found.items()}
        return found

    def text(self, element: Element) -> str:
        return visible_text(self.as_node(element))

    def as_node(self, element: Element) -> LexborNode:
        return element if isinstance(element, LexborNode) else self._mirrored().node(element)

    def as_lxml(self, element: Element) -> _Element:
        return self._mirrored().element(element) if isinstance(element, LexborNode) else element

    def drop(self, element: Element) -> None:
        node = self.as_node(element)
        if node.mem_id == self._root_id:
            raise ValueError("The root element cannot be dropped.")
        self.lend()
        if self._mirror:
            self._mirror.drop(node)
        before, after = node.prev, node.next
        node.decompose(recursive=False)
        if before and after and before.is_text_node and after.is_text_node:
            before.replace_with(before.text() + after.text())
            after.decompose()

    def remove_namespaces(self, element: Element) -> None:
        """HTML has none."""

    def _css(self, element: Element, query: str) -> Sequence[Any]:
        node = element if type(element) is LexborNode else self.as_node(element)
        if steps := plan(query, node.mem_id != self._root_id):
            try:
                return select(node, steps)
            except SelectolaxError as error:
                raise bad_css(query, error) from None
        return evaluate_css(self.as_lxml(element), query, self.namespaces, html=True)

    def _mirrored(self) -> Mirror:
        if self._mirror is None:
            self._mirror = self._early_mirror or Mirror(self.tree)
        return self._mirror


def visible_text(element: LexborNode) -> str:
    """Without scripts and hidden elements, and with a space wherever a line would break."""
    pieces = []
    node = element.first_child
    resume: list[tuple[LexborNode | None, str]] = []
    while node is not None or resume:
        if node is None:
            node, gap = resume.pop()
            pieces.append(gap)
        elif (text := node.text_content) is not None:
            pieces.append(text)
            node = node.next
        elif not node.is_element_node or node.tag in _UNSEEN or "hidden" in node.attributes:
            node = node.next
        else:
            gap = " " if node.tag in _BREAKS else ""
            pieces.append(gap)
            resume.append((node.next, gap))
            node = node.first_child
    return "".join(pieces)
