"""Reads a sitemap, an index or a robots.txt as a stream, and knows which it is by its content.

An XML parser either stops at the first bare `&` or drops part of that URL, and real sitemaps are
full of them. So entries are found by pattern: each stands alone, and no entity is ever expanded.
"""

import codecs
import html
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, Literal

from w3lib.encoding import html_encoding

from crawler.errors import Failure, NetworkError
from crawler.http.compression import GZIP_MAGIC, Decoder

MAX_ENTRY = 2**21  # characters in one entry, comment or line
MAX_GZIP_LAYERS = 3

Entry = dict[str, Any]
Kind = Literal["robotstxt", "sitemapindex", "urlset", "text"]

_HEAD = 2**16
_COMMENT = r"<!--.*?(?:-->|\Z)"
_CDATA = r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)"
# Anything may come first, such as a PHP warning, unless it shows that this is a web page.
_ROOT = re.compile(rf"{_COMMENT}|<(html|(\w++:)?(urlset|sitemapindex))\b([^<>]*+)>", re.S | re.I)
_FIELD = re.compile(rf"{_COMMENT}|<([\w:.-]++)([^<>]*+)>(?:(?<=/>)|(.*?)(?:</\1\s*>|\Z))", re.S)
_HREF = re.compile(r"""\shref\s*=\s*(["'])(.*?)\1""", re.S)
_MARKUP = re.compile(rf"{_CDATA}|{_COMMENT}|&(?:amp|lt|gt|quot|apos|#\d{{1,7}}|#x\w{{1,6}});", re.S)
_ROBOTS_LINE = re.compile(r"^[ \t]*(?:sitemap|user-agent)[ \t]*:", re.I | re.M)
_SITEMAP_LINE = re.compile(r"\s*sitemap\s*:\s*([^\s#]+)", re.I)
_URL_LINE = re.compile(r"^[ \t]*https?://", re.I | re.M)


def read_sitemap(body: Iterable[bytes], max_size: int) -> tuple[Kind, Iterator[Entry]]:
    """The kind of file, and its entries. Either step may raise `Failure`."""
    texts = _decoded(_limited(_unpacked(iter(body), max_size), max_size))
    head = next(texts)
    root = next((match for match in _ROOT.finditer(head, 0, _HEAD) if match[1]), None)
    if root and root[3]:
        if "<!ENTITY" in head[: root.start()]:
            raise Failure("sitemap declares entities", "they are never expanded")
        kind: Kind = "urlset" if root[3].lower() == "urlset" else "sitemapindex"
        if root[4].endswith("/"):
            return kind, iter(())
        return kind, _xml_entries(chain([head[root.end() :]], texts), root[2] or "", kind)
    if not head.lstrip().startswith("<"):
        lines = _lines(chain([head], texts))
        if _ROBOTS_LINE.search(head, 0, _HEAD):
            return "robotstxt", _robots_entries(lines)
        if _URL_LINE.search(head, 0, _HEAD):
            return "text", ({"loc": line} for line in lines if not line.startswith("#"))
    start = head.lstrip()[:60]
    raise Failure("not a sitemap", f"it starts with {start!r}" if start else "it is empty")


def _peek(pieces: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    head = b""
    while len(head) < _HEAD and (piece := next(pieces, None)) is not None:
        head += piece
    return head, chain([head], pieces)


def _unpacked(pieces: Iterator[bytes], max_size: int) -> Iterator[bytes]:
    for _ in range(MAX_GZIP_LAYERS + 1):
        head, pieces = _peek(pieces)
        if not head.startswith(GZIP_MAGIC):
            return pieces
        pieces = _gunzipped(pieces, max_size)
    raise Failure("not a sitemap", f"it is gzipped more than {MAX_GZIP_LAYERS} times")


def _gunzipped(pieces: Iterator[bytes], max_size: int) -> Iterator[bytes]:
    decoder = Decoder("gzip")
    try:
        yield from _limited(chain.from_iterable(map(decoder.feed, pieces)), max_size)
        decoder.finish()
    except NetworkError as error:  # the file arrived whole, so the fault is the file's
        cut = error.cause == "body cut short"
        raise Failure("sitemap cut short" if cut else "corrupt sitemap", error.detail) from None


def _limited(pieces: Iterator[bytes], max_size: int) -> Iterator[bytes]:
    size = 0
    for piece in pieces:
        size += len(piece)
        if size > max_size:
            raise Failure("sitemap too large", f"over sitemap_max_size, {max_size:,} bytes")
        yield piece


def _decoded(pieces: Iterator[bytes]) -> Iterator[str]:
    head, pieces = _peek(pieces)
    encoding = html_encoding(None, head[:_HEAD])
    decode = codecs.getincrementaldecoder(encoding)("replace").decode
    yield decode(next(pieces)).removeprefix("\ufeff")
    yield from map(decode, pieces)


def _lines(texts: Iterator[str]) -> Iterator[str]:
    rest = ""
    for text in chain(texts, ["\n"]):
        *lines, rest = (rest + text).replace("\r", "\n").split("\n")
        yield from filter(None, map(str.strip, lines))
        _check_length(rest)


def _robots_entries(lines: Iterator[str]) -> Iterator[Entry]:
    found = False
    for match in filter(None, map(_SITEMAP_LINE.match, lines)):
        found = True
        yield {"loc": match[1]}
    if not found:
        raise Failure("no sitemap in robots.txt")


def _xml_entries(texts: Iterator[str], prefix: str, kind: Kind) -> Iterator[Entry]:
    tag = prefix + ("url" if kind == "urlset" else "sitemap")
    # An entry runs to the next tag of its own kind, so a lost end tag swallows nothing.
    token = re.compile(
        rf"{_COMMENT}|(?P<end></{prefix}(?i:{kind})\s*>)|<{tag}(?:\s[^<>]*+)?>"
        rf"(?P<entry>(?:[^<]++|{_COMMENT}|<(?!/?(?:{tag}|{prefix}{kind})[\s>]))*+)",
        re.S,
    )
    rest, ended = "", False
    for text in texts:
        text, done = rest + text, 0
        for match in token.finditer(text):
            if match.end() == len(text) and not match["end"]:
                rest = match[0]  # the next piece may carry on with it
                break
            done = match.end()
            if match["entry"] is not None:
                ended = False
                yield _entry(match["entry"], prefix)
            elif match["end"]:
                ended = True
        else:
            last_tag = text.rfind("<", done)
            rest = text[last_tag:] if last_tag >= 0 and ">" not in text[last_tag:] else ""
        _check_length(rest)
    if not ended:
        raise Failure("sitemap cut short", f"there is no </{kind}>")


def _entry(markup: str, prefix: str) -> Entry:
    entry: Entry = {}
    for name, attributes, content in _FIELD.findall(markup):
        space, _, local = name.rpartition(":")
        if local == "link":
            if href := _HREF.search(attributes):
                entry.setdefault("alternate", []).append(_text(href[2]))
        elif name.removeprefix(prefix) == local != "":
            entry[local] = _text(content)
        elif space and local != "loc":  # an extension, such as news:news
            entry.setdefault(local, "" if "</" in content else _text(content))
    entry.setdefault("loc", "")
    return entry


def _text(content: str) -> str:
    if "&" in content or "<" in content:
        content = _MARKUP.sub(lambda m: html.unescape(m[0]) if m[0][0] == "&" else m[1], content)
    return content.strip()


def _check_length(unfinished: str) -> None:
    if len(unfinished) > MAX_ENTRY:
        raise Failure("sitemap entry too long", f"over {MAX_ENTRY:,} characters")
