"""What the downloader asks of an HTTP library."""

from collections.abc import AsyncIterator
from typing import NamedTuple, Protocol

from crawler.http.headers import RawHeaders


class WireRequest(NamedTuple):
    """A request exactly as it is sent."""

    method: str
    url: str  # without a password or a fragment
    headers: RawHeaders
    body: bytes


class WireResponse(Protocol):
    """A response whose body has yet to be read, and is still compressed."""

    status: int
    headers: RawHeaders

    def __aiter__(self) -> AsyncIterator[bytes]: ...

    async def aclose(self) -> None: ...


class Transport(Protocol):
    """Whatever goes wrong on the network is raised as a `Failure`, while reading the body too."""

    async def send(self, request: WireRequest, connect_timeout: float) -> WireResponse: ...
