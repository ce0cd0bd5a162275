"""Picks out the links on a page that are worth following."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from crawler.http import urls

if TYPE_CHECKING:
    from crawler.http.response import Response
    from crawler.selectors import Selector

Pattern = str | re.Pattern[str]
Patterns = Pattern | Iterable[Pattern] | None
Names = str | Iterable[str] | None

_NOT_PAGES = {
    "archives": "7z 7zip bz2 gz rar tar tgz xz zip zst",
    "audio": "aac aiff au flac m4a mid mp3 ogg opus ra wav wma",
    "documents": "doc docm docx dotx epub odg odp ods odt pdf pps ppt pptm pptx xls xlsm xlsx",
    "images": "ai avif bmp eps gif heic ico jpeg jpg png ps psd svg tif tiff webp",
    "page parts": "css eot js otf rss ttf woff woff2",
    "programs": "apk bat bin deb dmg exe iso jar msi rpm sh",
    "video": "3gp asf avi flv m4v mkv mov mp4 mpeg mpg qt rm swf webm wmv",
}
IGNORED_EXTENSIONS = [extension for kind in _NOT_PAGES.values() for extension in kind.split()]


@dataclass(slots=True, unsafe_hash=True)
class Link:
    url: str  # absolute, and without the fragment
    text: str = ""
    fragment: str = ""
    nofollow: bool = False


class LinkExtractor:
    """`allow` and `deny` are regular expressions, searched for in the absolute URL.

    Every filter takes one value or several. `tags` and `attrs` may be "*".
    """

    def __init__(
        self,
        allow: Patterns = (),
        deny: Patterns = (),
        allow_domains: Names = (),
        deny_domains: Names = (),
        restrict_xpaths: Names = (),
        tags: Names = ("a", "area"),
        attrs: Names = ("href",),
        canonicalize: bool = False,
        unique: bool = True,
        process_value: Callable[[str], str | None] | None = None,
        deny_extensions: Names = None,
        restrict_css: Names = (),
        strip: bool = True,  # URLs are always stripped, as in browsers
        restrict_text: Patterns = None,
        deny_tags: Names = (),
        deny_attrs: Names = (),
    ) -> None:
        self._allow, self._deny, self._texts = map(compile_all, (allow, deny, restrict_text))
        self._allow_domains = {urls.host_as_typed(name) for name in _several(allow_domains)}
        self._deny_domains = {urls.host_as_typed(name) for name in _several(deny_domains)}
        extensions = IGNORED_EXTENSIONS if deny_extensions is None else _several(deny_extensions)
        self._extensions = tuple(f".{name.lower().lstrip('.')}" for name in extensions)
        self._xpaths, self._css = _several(restrict_xpaths), _several(restrict_css)
        self._attrs, self._deny_attrs = _several(attrs), _several(deny_attrs)
        refused = "".join(f":not({_css_name(tag)})" for tag in _several(deny_tags))
        self._query = ", ".join(_css_name(tag) + refused for tag in _several(tags))
        self._canonicalize, self._unique, self._process_value = canonicalize, unique, process_value
        # Most links on a page were on the last one too.
        self._judge = lru_cache(maxsize=8192)(self._judge_anew)

    def extract_links(self, response: Response) -> list[Link]:
        """The page's http and https links that pass the filters, in document order."""
        links, seen = [], set()
        for element, attributes, url in self._candidates(response):
            if (verdict := self._judge(url)) is None:
                continue
            url, fragment, key = verdict
            if key in seen:
                continue
            text = element.text()
            if self._texts and not any(pattern.search(text) for pattern in self._texts):
                continue
            if self._unique:
                seen.add(key)
            rel = attributes.get("rel")
            nofollow = rel is not None and "nofollow" in rel.lower().replace(",", " ").split()
            links.append(Link(url, text, fragment, nofollow))
        return links

    def matches(self, url: str) -> bool:
        """Whether an absolute URL passes `allow`, `deny` and the domain filters."""
        if self._allow and not any(pattern.search(url) for pattern in self._allow):
            return False
        if any(pattern.search(url) for pattern in self._deny):
            return False
        if not (self._allow_domains or self._deny_domains):
            return True
        domains = set(urls.parents(urls.host(url)))
        if domains & self._deny_domains:
            return False
        return not self._allow_domains or bool(domains & self._allow_domains)

    def _judge_anew(self, url: str) -> tuple[str, str, str] | None:
        """The URL to follow, its fragment and its key for duplicates; None if it is unwanted."""
        if not url.startswith(urls.WEB_SCHEMES) or not self.matches(url):
            return None
        url, _, fragment = url.partition("#")
        if url.partition("?")[0].lower().endswith(self._extensions):
            return None
        key = urls.canonical(url)
        return key if self._canonicalize else url, fragment, key

    def _candidates(self, response: Response) -> Iterator[tuple[Selector, dict[str, str], str]]:
        resolve, process = response.urljoin, self._process_value
        every_attribute = "*" in self._attrs
        for element in self._elements(response):
            attributes = element.attrib
            for name in attributes if every_attribute else self._attrs:
                if name not in attributes or name in self._deny_attrs:
                    continue
                try:
                    url = resolve(attributes[name])
                except ValueError:
                    continue
                if process is not None:
                    processed = process(url)
                    try:
                        url = "" if processed is None else resolve(processed)
                    except ValueError:
                        continue
                yield element, attributes, url

    def _elements(self, response: Response) -> list[Selector]:
        if not self._query:
            return []
        if not (self._xpaths or self._css):
            return response.css(self._query)
        regions = [*map(response.xpath, self._xpaths), *map(response.css, self._css)]
        return [element for region in regions for element in region.css(self._query)]


def compile_all(patterns: Patterns) -> list[re.Pattern[str]]:
    return [re.compile(pattern) for pattern in _several(patterns)]


def _several(given: Patterns) -> list[Any]:
    if given is None:
        return []
    if isinstance(given, str) or not isinstance(given, Iterable):
        return [given]
    return list(given)


def _css_name(tag: str) -> str:
    return tag.replace(":", r"\:")
