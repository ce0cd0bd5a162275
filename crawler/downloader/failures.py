"""Turns an HTTP library's exception into a failure, with a cause that a person can act on."""

import errno
import re
import socket
import ssl
from collections.abc import Iterator

import aiohttp
lazy import httpx

from crawler.errors import (
    BadCertificate,
    BadResponse,
    ConnectionRefused,
    Failure,
    NetworkError,
    ProxyFailure,
    TimedOut,
)

TIMED_OUT = "timed out"
BAD_CERTIFICATE = "certificate not trusted (see `verify`)"
DROPPED = "connection dropped"
CUT_SHORT = "body cut short"
NOT_HTTP = "the response is not valid HTTP"
_REFUSED_STREAM = 7  # RFC 9113


def explain(error: Exception, proxied: bool, in_body: bool = False) -> Failure:
    causes = list(_chain(error))
    detail = str(error) or next((str(cause) for cause in causes if str(cause)), "")
    libraries = {_library_of(cause) for cause in causes}
    if any(isinstance(cause, ssl.SSLCertVerificationError) for cause in causes):
        return BadCertificate(BAD_CERTIFICATE, detail, sent=False)
    events = [each for cause in causes for each in cause.args if _library_of(each) == "h2"]
    if events or "h2" in libraries:  # httpx calls it our fault when a server ends a busy connection
        return BadResponse(DROPPED, "HTTP/2", sent=not any(map(_says_unprocessed, events)))
    if "socksio" in libraries:
        return ProxyFailure("no SOCKS5 answer", sent=False)
    if isinstance(error, httpx.InvalidURL | httpx.LocalProtocolError | ValueError):
        return Failure("the request cannot be sent", type(error).__name__)  # it may quote a header
    if isinstance(error, httpx.ProxyError):
        if re.match(r"(403|5\d\d)\b|Proxy Server could not connect", detail):
            return NetworkError("the proxy cannot reach the site", detail, sent=False)
        return ProxyFailure("refused", detail, sent=False)
    if isinstance(error, httpx.ConnectTimeout):  # a tunnel waits for the site too
        cause = "timed out connecting through the proxy" if proxied else "timed out connecting"
        return NetworkError(cause, sent=False)
    if isinstance(error, httpx.ConnectError):
        if any(isinstance(cause, ssl.SSLError) for cause in causes):
            return NetworkError("TLS handshake failed", detail, sent=False)
        kind, cause = _why_no_connection(causes)
        return (ProxyFailure if proxied else kind)(cause, detail, sent=False)
    if isinstance(error, TimeoutError | httpx.TimeoutException):
        return TimedOut(TIMED_OUT)
    if in_body or "h11" in libraries:
        return BadResponse(CUT_SHORT if in_body else NOT_HTTP, detail[:200])
    return NetworkError(DROPPED, detail or type(error).__name__)


def _library_of(value: object) -> str:
    return type(value).__module__.partition(".")[0]


def _says_unprocessed(event: object) -> bool:
    """Whether it is a refused stream, or a GOAWAY before any. httpx itself resends after others."""
    if hasattr(event, "last_stream_id"):
        return bool(event.last_stream_id == 0)
    return getattr(event, "error_code", None) == _REFUSED_STREAM


def _why_no_connection(causes: list[BaseException]) -> tuple[type[NetworkError], str]:
    for cause in causes:
        if isinstance(cause, socket.gaierror | aiohttp.ClientConnectorDNSError):
            return NetworkError, "name not found"
        if getattr(cause, "errno", None) == errno.ECONNREFUSED:
            return ConnectionRefused, "connection refused"
    return NetworkError, "cannot connect"


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        first = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else None
        error = first or error.__cause__ or error.__context__
