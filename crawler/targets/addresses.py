"""What the URLs of a redirect say about its target."""

import re
from collections.abc import Sequence
from urllib.parse import unquote, urlsplit

from crawler.http import urls
from crawler.targets.verdict import Gate

_INDEX_FILE = re.compile(r"/(index|default)\.\w{2,5}$")
_EXTENSION = re.compile(r"\.\w{2,5}$")
# How a segment of the path ends.
_GATES = {
    Gate.CAPTCHA: re.compile(r"captcha(\.\w+)?$"),
    Gate.LOGIN: re.compile(
        r"(^|[^a-z])((service)?log[-_]?[io]n|sign[-_]?[io]n|sso|authori[sz]e"
        r"|anmeld(en|ung)|connexion|iniciar[-_]sesion)([-_]?(page|form))?(\.\w+)?$"
    ),
}
_NOT_FOUND = re.compile(r"((page|product|item|article|file|error|404)[-_ ]?)*not[-_ ]?found(-404)?")
_ERROR_404 = re.compile(r"^(/[a-z]{2}([-_][a-z]{2})?)?/404$|(error|status)s?[-_/]?404$|404-?error$")


def only_tidies(source: str, target: str) -> bool:
    """Whether two URLs differ only in scheme, host, case, slashes or an index file."""
    return _tidied(source) == _tidied(target)


def is_root(url: str) -> bool:
    return _tidied(url) == ("", "")


def is_home_page(target: str, sources: Sequence[str]) -> bool:
    """Whether it is the root of the site that was asked, or where that root leads.

    Another site's root is a page like any.
    """

    def is_own_root(url: str) -> bool:
        hosts = {urls.host(each).removeprefix("www.") for each in (url, sources[0])}
        return len(hosts) == 1 and is_root(without_return_url(url, sources[:1]))

    return is_own_root(target) or (len(sources) > 1 and is_own_root(sources[-1]))


def named_gate(target: str, sources: Sequence[str]) -> Gate | None:
    """The gate that the end of its path names, where the request's own URL does not."""

    def says(url: str, words: re.Pattern[str]) -> bool:
        return any(map(words.search, _tidied(url)[0].split("/")[-2:]))

    for gate, words in _GATES.items():
        if says(target, words) and not says(sources[0], words):
            return gate
    return None


def says_not_found(target: str, sources: Sequence[str]) -> bool:
    """Whether a whole segment or parameter says so. /lamp-404 and /product/404 are products."""
    path, query = _tidied(without_return_url(target, sources))
    path = _EXTENSION.sub("", path)
    if _ERROR_404.search(path) and "404" not in _path_and_query(sources[0]):
        return True
    in_source = set(re.split(r"[/?&=]", _path_and_query(sources[0]).lower()))
    return any(map(_NOT_FOUND.fullmatch, set(re.split(r"[/&=]", f"{path}/{query}")) - in_source))


def has_return_url(target: str, sources: Sequence[str]) -> bool:
    return without_return_url(target, sources) != urls.canonical(target)


def without_return_url(target: str, sources: Sequence[str]) -> str:
    """The canonical URL without any parameter that holds one of the URLs that led to it."""
    page, _, query = urls.canonical(target).partition("?")
    pairs = query.split("&") if query else []
    for source in map(urlsplit, map(urls.canonical, sources)):
        path = unquote(source.path)
        held = re.compile(f"{re.escape(path)}/?($|[?#&])" if path != "/" else r"/\?\w")
        others = [pair for pair in pairs if not held.search(unquote(unquote(pair)))]
        if len(others) < len(pairs):  # an unescaped URL has left its own parameters among these
            pairs = [pair for pair in others if pair not in source.query.split("&")]
    return f"{page}?{'&'.join(pairs)}" if pairs else page


def _tidied(url: str) -> tuple[str, str]:
    parts = urlsplit(urls.canonical(url.lower()).lower())
    path = re.sub("/+", "/", parts.path.partition(";jsessionid=")[0])
    return _INDEX_FILE.sub("", path.rstrip("/")), parts.query


def _path_and_query(url: str) -> str:
    return url.removeprefix(urls.before_path(url))
