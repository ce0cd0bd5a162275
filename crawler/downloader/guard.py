"""A page cannot send the crawl, or the user's secrets, anywhere that the user did not name."""

import contextlib
import ipaddress
import socket
import time
from collections.abc import Awaitable, Callable, Iterable
from functools import lru_cache

from aiohttp.abc import AbstractResolver, ResolveResult

from crawler.errors import Skipped

PRIVATE = "private address (name the host in allowed_domains, or set `allow_private`)"
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_MOST_REMEMBERED = 20_000
_RECHECK = 60.0

Lookup = Callable[[str, str], Awaitable[str | None]]  # reads one of the job's notes


class Guard(AbstractResolver):
    """As a resolver it checks the very addresses that are connected to."""

    def __init__(
        self, resolver: AbstractResolver, named: Iterable[str], allow_private: bool, note: Lookup
    ) -> None:
        self.resolver = resolver
        self._named = set(named)
        self._allow_private, self._note = allow_private, note
        self._noted: set[tuple[str, str]] = set()
        self._cleared: dict[str, float] = {}

    def trust(self, host: str) -> None:
        self._named.add(host)

    async def is_named(self, host: str) -> bool:
        """Whether it is in the settings or allowed_domains, or a start request went there."""
        return host in self._named or await self._is_noted("host", host)

    async def may_carry_secrets(self, url: str, domain: str) -> bool:
        return url.startswith("https:") or await self._is_noted("plain", domain)

    async def check(self, host: str, resolves_through_guard: bool) -> None:
        """Call it before sending. Raises Skipped."""
        if self._allow_private or self._cleared.get(host, 0) > time.monotonic():
            return
        if _address(host):
            await self._check_addresses(host, [host])
        elif resolves_through_guard:
            return
        elif not await self.is_named(host):
            with contextlib.suppress(OSError):  # a proxy may know names that we do not
                await self.resolve(host, 0, socket.AF_UNSPEC)
        if len(self._cleared) > _MOST_REMEMBERED:
            self._cleared.clear()
        self._cleared[host] = time.monotonic() + _RECHECK

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        results = await self.resolver.resolve(host, port, family)
        await self._check_addresses(host.removesuffix("."), [result["host"] for result in results])
        return results

    async def close(self) -> None:
        await self.resolver.close()

    async def _check_addresses(self, host: str, addresses: list[str]) -> None:
        private = not self._allow_private and any(map(is_private, addresses))
        if private and not await self.is_named(host):
            raise Skipped(PRIVATE, host)

    async def _is_noted(self, kind: str, name: str) -> bool:
        if (kind, name) not in self._noted:
            if not await self._note(kind, name):
                return False
            if len(self._noted) > _MOST_REMEMBERED:
                self._noted.clear()
            self._noted.add((kind, name))
        return True


def is_private(text: str) -> bool:
    address = _address(text)
    if isinstance(address, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(int(address) % 2**32) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    return address is None or not address.is_global or address.is_multicast


@lru_cache(maxsize=4096)
def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return None
