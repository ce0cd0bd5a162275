"""URLs by the WHATWG standard. The canonical form is only a key: it is never what is sent."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from urllib.parse import quote, quote_plus

import can_ada

from crawler.memo import Memo

MAX_URL_LENGTH = 8192
WEB_SCHEMES = ("http://", "https://")

_ROOTED = ("/", *WEB_SCHEMES)  # such links mean the same on every page of a site
_ESCAPE = re.compile(r"%[0-9a-fA-F]{2}")
_UNRESERVED = re.compile(r"[\w.~-]", re.ASCII)
_QUERY = re.compile(r"\?[^#]*")


def parse(url: str) -> str:
    """The URL as a browser would send it. Raises ValueError unless it is http or https."""
    try:
        href = can_ada.parse(url).href
    except ValueError, TypeError:
        href = ""
    if not href.startswith(WEB_SCHEMES):
        raise ValueError(
            f"{str(url)[:200]!r} is not a whole http or https URL. "
            "For a link on a page, use response.follow() or response.urljoin()."
        )
    return href


def is_valid(url: str) -> bool:
    return can_ada.can_parse(url) and can_ada.parse(url).href.startswith(WEB_SCHEMES)


def resolver(base: str, encoding: str = "utf-8") -> Callable[[str], str]:
    """A function that makes links on the page `base` absolute, or raises ValueError."""
    join = can_ada.parse(base).__add__

    def resolve(link: str) -> str:
        return join(link).href

    def escape(query: re.Match[str]) -> str:
        # Browsers send a query in the page's own encoding, and the rest in UTF-8.
        raw = query[0].encode(encoding, "ignore")
        return query[0] if raw.decode(encoding) != query[0] else escape_bytes(raw)

    def resolve_legacy(link: str) -> str:
        return resolve(link if link.isascii() else _QUERY.sub(escape, link, count=1))

    return resolve if encoding.startswith("utf") else resolve_legacy


def resolve_all(links: list[str], base: str, encoding: str) -> list[str]:
    """The http and https URLs that a page's links lead to. One unusable link costs no other."""
    resolve, rooted = resolver(base, encoding), _rooted_links(before_path(base), encoding)
    return [url for link in links if (url := rooted[link] or _usable(resolve, link))]


def _usable(resolve: Callable[[str], str], link: str) -> str | None:
    try:
        url = resolve(link)
    except ValueError:
        return None
    return url if url.startswith(WEB_SCHEMES) else None


@lru_cache(maxsize=128)
def _rooted_links(site: str, encoding: str) -> Memo[str | None]:
    """Where the links lead that mean the same on all of a site's pages; None for others.

    It remembers the latest, since every page has the menus again.
    """
    resolve = resolver(site, encoding)
    return Memo(
        lambda link: _usable(resolve, link) if link.startswith(_ROOTED) else None,
        most=400,
        longest=150,
    )


def escape_bytes(raw: bytes) -> str:
    """Percent-encode what is not ASCII, and nothing else."""
    return quote(raw, safe=bytes(range(128)))


def host(url: str) -> str:
    # No real name is longer, and a database cannot index one of any length.
    return can_ada.parse(url).hostname.removesuffix(".")[-255:]


def origin(url: str) -> str:
    return can_ada.parse(url).origin


def before_path(url: str) -> str:
    """The start of a parsed URL, which always has a path. Quicker than `origin`."""
    return url[: url.index("/", 8)]


def host_as_typed(text: str) -> str:
    """The host in "Example.com", "*.example.com", "例子.中国" or a pasted URL."""
    text = text.strip().removeprefix("*").removeprefix(".")
    return host(text if "://" in text else f"http://{text}")


def canonical(url: str) -> str:
    """One spelling for parsed URLs that differ in fragment, escapes or order of parameters."""
    url = url.partition("#")[0]
    if "%" in url:
        url = _ESCAPE.sub(_plain_escape, url)
    if "?" in url:
        path, _, query = url.partition("?")
        # Sorting by name alone keeps a=1&a=2 apart from a=2&a=1, as servers do.
        pairs = sorted(filter(None, query.split("&")), key=lambda pair: pair.partition("=")[0])
        return f"{path}?{'&'.join(pairs)}" if pairs else path
    return url


def _plain_escape(escape: re.Match[str]) -> str:
    character = chr(int(escape[0][1:], 16))
    return character if _UNRESERVED.match(character) else escape[0].upper()


def referer(source: str, target: str) -> str | None:
    """The Referer header under browsers' default policy, strict-origin-when-cross-origin."""
    is_short = len(source) <= 4096
    if is_short and target.startswith(before_path(source) + "/") and "@" not in source:
        return source.partition("#")[0]  # as for most, so neither is parsed
    page = can_ada.parse(source)
    if page.origin == origin(target) and is_short:
        return page.origin + page.pathname + page.search
    if source.startswith("https:") and target.startswith("http:"):
        return None
    return page.origin + "/"


def without_password(url: str, stand_in: str = "***") -> str:
    return re.sub(r"(://[^/:@\s]*):[^/\s]*@", rf"\1:{stand_in}@", url)


def escaped_forms(text: str) -> list[str]:
    """How a text may stand in a URL, once a spider or the URL parser has escaped it."""
    raw = text.encode(errors="surrogateescape")
    in_query = can_ada.parse(f"http://a/?{raw.decode(errors='replace')}").href.partition("?")[2]
    return [quote(raw), quote(raw, safe=""), quote_plus(raw), in_query or text]


def parents(name: str) -> Iterator[str]:
    """The host, then each domain that it lies in. An address lies in none."""
    yield name
    if not is_address(name):
        while name := name.partition(".")[2]:
            yield name


def is_address(name: str) -> bool:
    """For the host of a parsed URL, where only IPv4 ends in a number."""
    return name.rpartition(".")[2].isdigit()
