"""Keeps a page from sending the crawl to a private address that the user did not name."""

import contextlib
import ipaddress
import socket
from functools import lru_cache

from aiohttp.abc import AbstractResolver, ResolveResult
from cachetools import TTLCache

from crawler.downloader.named_hosts import NamedHosts
from crawler.errors import Skipped

PRIVATE = "private address (name the host in allowed_domains, or set `allow_private`)"
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_MOST_REMEMBERED = 20_000
_RECHECK = 60.0  # seconds


class AddressFilter(AbstractResolver):
    """It is the default transport's resolver, so that it sees the very addresses connected to."""

    def __init__(self, resolver: AbstractResolver, hosts: NamedHosts, allow_private: bool) -> None:
        self.resolver = resolver
        self._hosts, self._allow_private = hosts, allow_private
        self._allowed: TTLCache[str, None] = TTLCache(_MOST_REMEMBERED, _RECHECK)

    async def check(self, host: str, resolves_here: bool) -> None:
        """Raise Skipped for a private host. With `resolves_here`, a name is left to `resolve`."""
        if self._allow_private or host in self._allowed:
            return
        if _address(host):
            await self._check_addresses(host, [host])
        elif resolves_here:
            return
        elif not await self._hosts.is_named(host):
            with contextlib.suppress(OSError, UnicodeError):  # a proxy may know more names
                await self.resolve(host, 0, socket.AF_UNSPEC)
        self._allowed[host] = None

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
        if private and not await self._hosts.is_named(host):
            raise Skipped(PRIVATE, host)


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
