"""Which transport carries a request, given its domain's settings and its proxy."""

import ssl
from functools import partial
from pathlib import Path

from cachetools import FIFOCache
lazy import httpx

from crawler import usercode
from crawler.downloader.address_filter import AddressFilter
from crawler.downloader.aiohttp_transport import AiohttpTransport, Connector
from crawler.downloader.custom_transport import CustomTransport
from crawler.downloader.httpx_pools import ConnectionPools, PooledTransport
from crawler.downloader.httpx_transport import HttpxTransport
from crawler.downloader.transport import Transport
from crawler.errors import CannotContinue, Failure, UsageError
from crawler.http import urls
from crawler.settings import DomainSettings, Settings

type Override = httpx.AsyncBaseTransport | None  # for every request, in tests

_BUILT_IN = ("aiohttp", "httpx")
# Python's own, and then the others that Chromium offers.
_CIPHERS = (
    "@SECLEVEL=2:ECDH+AESGCM:ECDH+CHACHA20:ECDH+AES:DHE+AES:!aNULL:!aDSS:!AESCCM:"
    "AES128-GCM-SHA256:AES256-GCM-SHA384:AES128-SHA:AES256-SHA"
)
_MOST_ROUTES = 10_000
_Tls = tuple[bool | str, tuple[str, ...], bool]


def check(settings: Settings) -> None:
    """Raise UsageError now for what would fail on first use."""
    for rule in settings.domains.values():
        if rule.transport not in _BUILT_IN:
            usercode.load(rule.transport, "transport")
        if isinstance(rule.verify, str) or rule.client_cert:
            _tls_context(settings.root, rule.verify, rule.client_cert)


class Transports:
    def __init__(
        self,
        settings: Settings,
        address_filter: AddressFilter,
        most_sockets: int,
        override: Override = None,
    ) -> None:
        self._root, self._override = settings.root, override
        self._direct = Connector(address_filter, most_sockets)
        self._proxied = Connector(address_filter.resolver, most_sockets)  # a proxy may be private
        self._pools = ConnectionPools()
        self._routes: FIFOCache[tuple[int, str | None], Transport] = FIFOCache(_MOST_ROUTES)
        self._custom: dict[tuple[object, ...], httpx.AsyncBaseTransport] = {}
        self._contexts: dict[_Tls, ssl.SSLContext] = {}

    def get(self, rule: DomainSettings, proxy: str | None) -> Transport:
        key = (id(rule), proxy)
        if key not in self._routes:
            self._routes[key] = self._create(rule, proxy)
        return self._routes[key]

    async def close(self) -> None:
        await self._direct.close()
        await self._proxied.close()
        await self._pools.aclose()
        for transport in self._custom.values():
            await transport.aclose()

    def _create(self, rule: DomainSettings, proxy: str | None) -> Transport:
        if self._override:
            return HttpxTransport(self._override, bool(proxy))
        if rule.transport not in _BUILT_IN:
            key = (rule.transport, proxy)
            if key not in self._custom:
                self._custom[key] = _from_factory(rule.transport, proxy)
            return CustomTransport(HttpxTransport(self._custom[key], bool(proxy), rule.timeout))
        socks = proxy is not None and proxy.startswith("socks")
        if rule.transport == "httpx" or rule.http2 or socks:
            try:
                tunnel = httpx.Proxy(proxy) if proxy else None
            except httpx.InvalidURL, ValueError:  # its message may quote the password
                raise Failure("no usable proxy: httpx cannot read its URL") from None
            if tunnel and tunnel.url.scheme == "https":
                tunnel.ssl_context = self._tls(rule, http2=False)
            return PooledTransport(self._pools, self._tls(rule, rule.http2), tunnel, rule.http2)
        tls = partial(self._tls, rule)
        return AiohttpTransport(self._proxied if proxy else self._direct, tls, proxy)

    def _tls(self, rule: DomainSettings, http2: bool = False) -> ssl.SSLContext:
        key = (rule.verify, rule.client_cert, http2)  # httpx sets ALPN on the context
        if key not in self._contexts:
            self._contexts[key] = _tls_context(self._root, rule.verify, rule.client_cert)
        return self._contexts[key]


def _from_factory(name: str, proxy: str | None) -> httpx.AsyncBaseTransport:
    factory = usercode.load(name, "transport")
    try:
        # One that takes no proxy fails here, and so can never go direct by mistake.
        transport = factory(proxy=proxy) if proxy else factory()
    except (Exception, SystemExit) as error:
        reason = urls.without_password(usercode.one_line(error))
        raise CannotContinue(f"transport: cannot create {name}. {reason}") from None
    if not isinstance(transport, httpx.AsyncBaseTransport):
        kind = type(transport).__name__
        raise CannotContinue(f"transport: {name} gave a {kind}, not an httpx.AsyncBaseTransport.")
    return transport


def _tls_context(root: Path, verify: bool | str, client_cert: tuple[str, ...]) -> ssl.SSLContext:
    context = ssl.create_default_context()
    # Take what browsers take: older TLS 1.2 servers, and an authority that openssl made by default.
    context.set_ciphers(_CIPHERS)
    context.options |= ssl.OP_LEGACY_SERVER_CONNECT
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.set_alpn_protocols(["http/1.1"])
    setting = "verify"
    try:
        if isinstance(verify, str):
            context.load_verify_locations(root / Path(verify).expanduser())
        elif not verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        setting = "client_cert"
        if client_cert:
            certificate, *key = (root / Path(name).expanduser() for name in client_cert)
            context.load_cert_chain(certificate, key[0] if key else None, password="")
    except OSError as error:
        names = verify if setting == "verify" else " and ".join(client_cert)
        raise UsageError(f"{setting}: cannot read {names} as PEM: {error}") from None
    return context
