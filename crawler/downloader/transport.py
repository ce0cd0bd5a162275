"""What the downloader asks of an HTTP library."""

from collections.abc import AsyncIterator
from typing import NamedTuple, Protocol

from crawler.clock import Deadline
from crawler.http.headers import RawHeaders

# Seconds for which no server lets a connection lie before closing it.
SAFELY_IDLE = 0.25


class WireRequest(NamedTuple):
    """A request exactly as it is sent."""

    method: str
    url: str  # without a password or a fragment
    headers: RawHeaders
    body: bytes
    is_repeatable: bool = True  # or else it must not be lost to a connection that is closing


class WireResponse(Protocol):
    """A response whose body has yet to be read, and is still compressed."""

    status: int
    headers: RawHeaders

    def __aiter__(self) -> AsyncIterator[bytes]: ...

    async def aclose(self) -> None: ...


class Transport(Protocol):
    """Whatever goes wrong on the network is raised as a `Failure`, while reading the body too."""

    async def send(
        self, request: WireRequest, connect_timeout: float, deadline: Deadline | None = None
    ) -> WireResponse:
        """It may suspend the `deadline` while the request waits for no fault of the site."""
