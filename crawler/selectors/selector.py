"""What users hold: one match, and a list of matches."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Protocol, SupportsIndex, overload

from selectolax.lexbor import LexborNode
lazy from w3lib.html import replace_entities

from crawler.selectors.html import HtmlDocument
from crawler.selectors.nesting import parse_html
lazy from crawler.selectors.numbers import read_number
lazy from crawler.selectors.xml import XmlDocument, parse_xml

Regex = str | re.Pattern[str]
Namespaces = Mapping[str, str] | None

_XML_DECLARATION = re.compile(r"[\s\ufeff]*<\?xml\s")


class Document(Protocol):
    """What differs between HTML and XML. A match is one of its own elements, or a string."""

    namespaces: dict[str, str]

    def css(self, element: Any, query: str) -> Iterable[Any]: ...
    def xpath(
        self, element: Any, query: str, namespaces: Mapping[str, str], variables: dict[str, Any]
    ) -> Iterable[Any]: ...
    def markup(self, element: Any) -> str: ...
    def attributes(self, element: Any) -> dict[str, str]: ...
    def text(self, element: Any) -> str: ...
    def as_lxml(self, element: Any) -> Any: ...
    def drop(self, element: Any) -> None: ...
    def remove_namespaces(self, element: Any) -> None: ...


class Page(Protocol):
    @property
    def text(self) -> str: ...


class Selector:
    """An element, or a string that a query picked out."""

    __slots__ = ("_document", "_match")
    _document: Document
    _match: Any

    def __init__(
        self,
        text: str | Page | None = None,
        type: Literal["html", "xml"] | None = None,
        namespaces: Namespaces = None,
        *,
        response: Page | None = None,
    ) -> None:
        """Parses text, or a response's text anew. `response.selector` is parsed already."""
        text = getattr(response or text, "text", text)
        if not isinstance(text, str):
            raise TypeError("Selector takes a response or a str, such as response.text.")
        if type not in ("html", "xml", None):
            raise ValueError(f'A selector\'s type is "html" or "xml", not {type!r}.')
        if type == "xml" or (type is None and _XML_DECLARATION.match(text)):
            self._document, self._match = XmlDocument(), parse_xml(text)
        else:
            tree = parse_html(text)
            self._document, self._match = HtmlDocument(tree), tree.root
        self._document.namespaces.update(namespaces or {})

    @classmethod
    def from_document(cls, document: HtmlDocument) -> Selector:
        selector = object.__new__(cls)
        selector._document, selector._match = document, document.tree.root
        return selector

    @property
    def is_element(self) -> bool:
        return type(self._match) is not str

    @property
    def attrib(self) -> dict[str, str]:
        return {} if type(self._match) is str else self._document.attributes(self._match)

    @property
    def root(self) -> Any:
        """The lxml element, for reading; or the string."""
        return self._document.as_lxml(self._match) if self.is_element else self._match

    @property
    def node(self) -> LexborNode | None:
        """The selectolax node, for an element of an HTML page."""
        if self.is_element and isinstance(self._document, HtmlDocument):
            self._document.lend()
            return self._document.as_node(self._match)
        return None

    @property
    def namespaces(self) -> dict[str, str]:
        return self._document.namespaces

    def css(self, query: str) -> SelectorList:
        if type(self._match) is str:
            return SelectorList()
        return self._wrap(self._document.css(self._match, query))

    def xpath(self, query: str, namespaces: Namespaces = None, **variables: Any) -> SelectorList:
        document = self._document
        if type(self._match) is str:
            return SelectorList([self] if query.strip() == "." else [])
        known = {**document.namespaces, **namespaces} if namespaces else document.namespaces
        return self._wrap(document.xpath(self._match, query, known, variables))

    def get(self) -> str:
        """The string, or the element's markup."""
        return self._match if type(self._match) is str else self._document.markup(self._match)

    def getall(self) -> list[str]:
        return [self.get()]

    def re(self, regex: Regex, replace_entities: bool = True) -> list[str]:
        """The first group named "extract", or else every group, or else every whole match."""
        pattern = re.compile(regex)
        if "extract" in pattern.groupindex:
            match = pattern.search(self.get())
            found = [match["extract"]] if match and match["extract"] is not None else []
        elif pattern.groups > 1:
            found = [group for groups in pattern.findall(self.get()) for group in groups]
        else:
            found = pattern.findall(self.get())
        return [_unescape(each) for each in found] if replace_entities else found

    def re_first(
        self, regex: Regex, default: str | None = None, replace_entities: bool = True
    ) -> str | None:
        return next(iter(self.re(regex, replace_entities)), default)

    def text(self) -> str:
        """The text that a reader sees, with each run of white space as one space."""
        raw = self._match if type(self._match) is str else self._document.text(self._match)
        return " ".join(raw.split())

    def number(self) -> float | None:
        """The number in a text such as "$1,299.00" or "19,99 €"."""
        return read_number(self.text())

    def drop(self) -> None:
        """Take the element out of its document."""
        if not self.is_element:
            raise ValueError("Only an element can be dropped: select 'p', not 'p::text'.")
        self._document.drop(self._match)

    def register_namespace(self, prefix: str, uri: str) -> None:
        self._document.namespaces[prefix] = uri

    def remove_namespaces(self) -> None:
        if self.is_element:
            self._document.remove_namespaces(self._match)

    extract = __str__ = get

    def __bool__(self) -> bool:
        return type(self._match) is not str or bool(self._match)

    def __repr__(self) -> str:
        shown = self.get()
        return f"<Selector {shown if len(shown) <= 60 else shown[:57] + '...'!r}>"

    def __reduce__(self) -> str:
        raise TypeError("A selector cannot be copied or stored. Keep what get() returns.")

    def _wrap(self, matches: Iterable[Any]) -> SelectorList:
        selectors, document, new = SelectorList(), self._document, object.__new__
        for match in matches:  # the hottest loop here: a call to __init__ would double it
            selector = new(Selector)
            selector._document = document
            selector._match = match
            selectors.append(selector)
        return selectors


class SelectorList(list[Selector]):
    """Queries apply to every match; what gives one value reads the first."""

    __slots__ = ()

    @overload
    def __getitem__(self, index: SupportsIndex) -> Selector: ...
    @overload
    def __getitem__(self, index: slice) -> SelectorList: ...
    def __getitem__(self, index: SupportsIndex | slice) -> Selector | SelectorList:
        if isinstance(index, slice):
            return SelectorList(list.__getitem__(self, index))
        return list.__getitem__(self, index)

    @property
    def attrib(self) -> dict[str, str]:
        for first in self:
            return first.attrib
        return {}

    def css(self, query: str) -> SelectorList:
        return SelectorList([found for each in self for found in each.css(query)])

    def xpath(self, query: str, namespaces: Namespaces = None, **variables: Any) -> SelectorList:
        return SelectorList(
            [found for each in self for found in each.xpath(query, namespaces, **variables)]
        )

    @overload
    def get(self, default: None = None) -> str | None: ...
    @overload
    def get(self, default: str) -> str: ...
    def get(self, default: str | None = None) -> str | None:
        for first in self:
            return first.get()
        return default

    def getall(self) -> list[str]:
        return [each._match if type(each._match) is str else each.get() for each in self]

    def re(self, regex: Regex, replace_entities: bool = True) -> list[str]:
        return [found for each in self for found in each.re(regex, replace_entities)]

    def re_first(
        self, regex: Regex, default: str | None = None, replace_entities: bool = True
    ) -> str | None:
        return next((found for each in self for found in each.re(regex, replace_entities)), default)

    @overload
    def text(self, default: None = None) -> str | None: ...
    @overload
    def text(self, default: str) -> str: ...
    def text(self, default: str | None = None) -> str | None:
        return self[0].text() if self else default

    def number(self) -> float | None:
        return self[0].number() if self else None

    def drop(self) -> None:
        for each in self:
            each.drop()

    extract = getall
    extract_first = get


def _unescape(text: str) -> str:
    if "&" not in text:
        return text
    return replace_entities(text, keep=["lt", "amp"])
