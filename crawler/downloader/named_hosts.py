"""The hosts that the user has named. Only those may be private, or be sent secrets."""

from collections.abc import Awaitable, Callable, Iterable

from cachetools import FIFOCache

from crawler.store.shared_state import Shared

_MOST_REMEMBERED = 20_000

Lookup = Callable[[Shared, str], Awaitable[str | None]]  # reads the job's shared state


class NamedHosts:
    def __init__(self, configured: Iterable[str], lookup: Lookup) -> None:
        self._configured, self._lookup = set(configured), lookup
        self._stored: FIFOCache[tuple[Shared, str], None] = FIFOCache(_MOST_REMEMBERED)

    def add(self, host: str) -> None:
        self._configured.add(host)

    async def is_named(self, host: str) -> bool:
        """Whether it is in the settings or allowed_domains, or a start request went there."""
        return host in self._configured or await self._is_stored(Shared.NAMED_HOST, host)

    async def may_carry_secrets(self, url: str, domain: str) -> bool:
        """Whether the URL is https, or the user has chosen plain http for its domain."""
        return url.startswith("https:") or await self._is_stored(Shared.PLAIN_HTTP, domain)

    async def _is_stored(self, kind: Shared, name: str) -> bool:
        if (kind, name) not in self._stored:
            if not await self._lookup(kind, name):
                return False
            self._stored[kind, name] = None
        return True
