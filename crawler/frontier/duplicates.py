"""The duplicate filter. It remembers recent requests; for any other, the store's index decides."""

from collections.abc import Callable, Container, Hashable, Iterable
from functools import lru_cache

from crawler.http import headers, urls
from crawler.http.links import LinkRequests
from crawler.http.request import Request, options_of
from crawler.memo import Memo
from crawler.settings import Settings
from crawler.store import keys

RECENT_KEYS = 30_000
_MENU_LINKS = 2048  # the latest links, which are not even made canonical again
_MOST_USES = 8  # that are remembered for one key
_LINK_OPTIONS = frozenset({"url", "callback", "errback", "priority", "cb_kwargs"})

# A request's key, and its use: its callback, and any headers of its own.
Identity = tuple[str, Hashable]


class DuplicateFilter:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._renders = any(rule.render for rule in settings.domains.values())
        # The uses with which a key has been added lately. Any thread may look one up.
        self.uses: Callable[[str], list[Hashable]] = lru_cache(RECENT_KEYS)(lambda key: [])
        self._link_uses = Memo(self._uses_of_link, _MENU_LINKS, keys.LONGEST_KEY)

    def drop_known(self, links: LinkRequests) -> int:
        """Take out the plain links that have been added. Returns how many."""
        is_plain = _LINK_OPTIONS.issuperset(options_of(links.model))
        return links.drop_known(self._link_uses) if is_plain else 0

    def identify(self, request: Request, depth: int) -> Identity:
        options = options_of(request)
        if _LINK_OPTIONS.issuperset(options) and (key := self._key_of_link(request.url)):
            return key, request.callback
        row = None if depth else keys.row_of(request)
        key = keys.key_of(request, row, self._renders and self._is_rendered(request))
        lines = headers.to_storable(request.headers) if "headers" in options else []
        name = getattr(request.callback, "__name__", str(request.callback))
        return key, (keys.callback_of(name, options.get("meta", {})), keys.own_headers(lines))

    def add(self, identities: Iterable[Identity]) -> None:
        for key, use in identities:
            if use not in (uses := self.uses(key)):
                uses.append(use)
                del uses[:-_MOST_USES]

    def _key_of_link(self, url: str) -> str | None:
        """The key of a plain link, if that is simply its canonical URL."""
        key = urls.canonical(url)
        return None if self._renders or len(key) > keys.LONGEST_KEY else key

    def _uses_of_link(self, url: str) -> Container[Hashable]:
        return self.uses(key) if (key := self._key_of_link(url)) else ()

    def _is_rendered(self, request: Request) -> bool:
        """Whether it has a fragment, which its domain's rule lets a browser act on."""
        if "#" not in request.url or request.render is not None:
            return False
        return self._settings.rule(self._settings.domain_of(urls.host(request.url))).render
