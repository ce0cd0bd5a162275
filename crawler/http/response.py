"""A response. It stays compressed until it is read, and each further step comes on first use."""

import codecs
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack

from selectolax.lexbor import LexborHTMLParser
from w3lib.encoding import html_encoding, html_to_unicode
lazy import httpx

from crawler.http import urls
from crawler.http.compression import PIECE, Decoder, decompress
from crawler.http.headers import RawHeaders, by_lower_name
from crawler.http.links import LinkRequests
from crawler.http.request import Callback, Request, RequestOptions
from crawler.selectors import Selector, SelectorList
from crawler.selectors.html import HtmlDocument
from crawler.selectors.nesting import parse_html
lazy from crawler.http.json_ld import read_json_ld


@dataclass(frozen=True)
class SavedFile:
    path: Path
    size: int
    sha256: str


class Response:
    history: tuple[str, ...] = ()  # the URLs that redirected here
    depth = 0  # links followed from a start request
    file: SavedFile | None = None  # for a request with `save_to`

    # Each is made on first use, and `release` frees the large ones.
    _body: bytes | None = None
    _encoding: str | None = None
    _text: str | None = None
    _document: HtmlDocument | None = None
    _selector: Selector | None = None
    _base: str | None = None
    _wanted_xpath = False
    _resolve: Callable[[str], str] | None = None

    def __init__(
        self,
        url: str,
        status: int = 200,
        headers: httpx.Headers | dict[str, str] | RawHeaders | None = None,
        body: bytes = b"",
        request: Request | None = None,
    ) -> None:
        self.url = url
        self.status = status
        self.request = request or Request(url)
        if not isinstance(headers, list):
            self.headers = httpx.Headers(headers)
            headers = self.headers.raw
        self._header_lines = headers
        # For the framework, which asks every page for headers that few have: httpx would go
        # through all of them each time.
        self.wire_headers = by_lower_name(headers)
        self.content_type = self.wire_headers.get(b"content-type", b"").decode("latin-1")
        self.set_wire_body(body)

    def set_wire_body(self, body: bytes, coding: str = "", max_size: int = 2**63) -> None:
        """For the framework: set the body, which is still in the Content-Encoding `coding`."""
        self.wire_size = len(body)
        self._wire, self._coding, self._max_size = body, coding, max_size

    @cached_property
    def headers(self) -> httpx.Headers:
        return httpx.Headers(self._header_lines)

    def __repr__(self) -> str:
        return f"<{self.status} {urls.without_password(self.url)}>"

    @property
    def meta(self) -> dict[str, Any]:
        self.request.meta["depth"] = self.depth
        if self.history:
            self.request.meta["redirect_urls"] = list(self.history)
        return self.request.meta

    @property
    def cb_kwargs(self) -> dict[str, Any]:
        return self.request.cb_kwargs

    @property
    def body(self) -> bytes:
        if self._body is None:
            wire, coding = self._wire, self._coding
            self._body = decompress(wire, coding, self._max_size) if coding else wire
        return self._body

    def iter_body(self) -> Iterator[bytes]:
        """The body in pieces, without ever holding all of it decompressed."""
        decoder, data = Decoder(self._coding, self._max_size), self._wire
        for start in range(0, len(data), PIECE):
            yield from decoder.feed(data[start : start + PIECE])
        decoder.finish()

    @property
    def encoding(self) -> str:
        if self._encoding is None:
            self._encoding = html_encoding(self.content_type, self.body, url=self.url)
        return self._encoding

    @property
    def text(self) -> str:
        if self._text is None:
            self._text = html_to_unicode(self.content_type, self.body, url=self.url)[1]
        return self._text

    def json(self) -> Any:
        return json.loads(self.text)

    @property
    def is_html(self) -> bool:
        return not self.content_type or "html" in self.content_type.lower()

    @property
    def tree(self) -> LexborHTMLParser:
        self.document.lend()
        return self.document.tree

    @property
    def document(self) -> HtmlDocument:
        """The parsed page, for the framework, which only reads it. Spiders use `tree`."""
        if self._document is None:
            # The parser reads UTF-8, so most pages need never become a str.
            as_is = self.encoding == "utf-8" and not self.body.startswith(codecs.BOM_UTF8)
            self._document = HtmlDocument(parse_html(self.body if as_is else self.text))
        return self._document

    @property
    def wanted_xpath(self) -> bool:
        """For the framework: whether XPath ran on the page as it came. It outlasts `release`."""
        return self._document.gains_by_early_mirror if self._document else self._wanted_xpath

    @property
    def selector(self) -> Selector:
        if self._selector is None:
            if not self.is_html and "xml" in self.content_type.lower():
                self._selector = Selector(self.text, type="xml")
            else:
                self._selector = Selector.from_document(self.document)
        return self._selector

    def css(self, query: str) -> SelectorList:
        return self.selector.css(query)

    def xpath(self, query: str, **variables: Any) -> SelectorList:
        return self.selector.xpath(query, **variables)

    def urljoin(self, link: str) -> str:
        if self._resolve is None:
            self._resolve = urls.resolver(self._base_url(), self.encoding)
        return self._resolve(link)

    def follow(
        self, link: Any, callback: Callback | None = None, **options: Unpack[RequestOptions]
    ) -> Request:
        """A request for a link: a relative URL, an `<a>` selector or a `Link`."""
        href = _href(link)
        if href is None:
            raise ValueError(f"There is no link to follow in {link!r}.")
        return Request(self.urljoin(href), callback, **inherited_options(self) | options)

    def follow_all(
        self,
        urls: Iterable[Any] | None = None,
        callback: Callback | None = None,
        *,
        css: str | None = None,
        xpath: str | None = None,
        **options: Unpack[RequestOptions],
    ) -> Iterator[Request]:
        """Requests for many links. What a browser could not fetch (mailto:, ...) is left out."""
        if [urls, css, xpath].count(None) != 2 or isinstance(urls, str):
            raise ValueError("follow_all() takes one of: a list of links, css= or xpath=.")
        links = urls if urls is not None else self.css(css) if css else self.xpath(xpath or "")
        model = Request(self.url, callback, **inherited_options(self) | options)
        return LinkRequests(model, self._usable(links))

    def links(self, css: str = "a[href], area[href]") -> list[str]:
        """The page's http and https links: absolute, without fragments, each once."""
        return list(dict.fromkeys(url.partition("#")[0] for url in self._usable(self.css(css))))

    def json_ld(self, type: str | None = None) -> list[dict[str, Any]]:
        """The page's JSON-LD objects, or only those of one schema.org type."""
        return read_json_ld(self.document.tree, type)

    def release(self) -> None:
        """Free all but the bytes as they came. The rest is made again if it is used again."""
        self._wanted_xpath = self.wanted_xpath
        self._body = self._text = self._document = self._selector = self._resolve = None

    def _usable(self, links: Iterable[Any]) -> list[str]:
        hrefs = list(links)
        if set(map(type, hrefs)) != {str}:
            hrefs = [href for href in map(_href, hrefs) if href is not None]
        return urls.resolve_all(hrefs, self._base_url(), self.encoding)

    def _base_url(self) -> str:
        if self._base is None:
            base = self.url
            tags = self.document.tree.tags("base") if self.is_html else ()
            if tags and (hrefs := [tag.attrs.sget("href") for tag in tags if "href" in tag.attrs]):
                try:
                    base = urls.parse(urls.resolver(base)(hrefs[0]))
                except ValueError:
                    base = self.url
            self._base = base
        return self._base


def inherited_options(response: Response) -> RequestOptions:
    """What a request takes over from the page that it was found on: a session keeps its proxy."""
    request = response.request
    return {"session": request.session, "proxy": request.proxy} if request.session else {}


def _href(link: Any) -> str | None:
    if link is None or isinstance(link, str):
        return link
    if isinstance(link, Selector):
        return link.attrib.get("href") if link.is_element else link.get()
    if isinstance(link, SelectorList):
        return _href(link[0]) if link else None
    return str(link.url)
