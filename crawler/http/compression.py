"""Content codings as servers really send them. A cut stream is an error, never a short body."""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol
lazy from compression import zstd

from isal import igzip_lib
lazy import brotli

from crawler.errors import Failure, NetworkError

ACCEPT_ENCODING = "gzip, deflate, br, zstd"
GZIP_MAGIC = b"\x1f\x8b"
MAX_CODINGS = 5
PIECE = 2**20

_SLICE = 2**16  # input is copied at the end of each member, so take it a little at a time
_ZSTD_MAGICS = (b"\x28\xb5", *(bytes([0x50 + n, 0x2A]) for n in range(16)))  # data, skippable


def decompress(data: bytes, coding: str, limit: int) -> bytes:
    """`data` without the codings that a Content-Encoding header lists."""
    if coding == "gzip" and (body := _plain_gzip(data, limit)) is not None:
        return body
    decoder = Decoder(coding, limit)
    body = b"".join(decoder.feed(data))
    decoder.finish()
    return body


def _plain_gzip(data: bytes, limit: int) -> bytes | None:
    """The usual case in one call: a single whole member, whose last bytes state its size."""
    size = int.from_bytes(data[-4:], "little")
    if size > min(limit, 16 * PIECE):
        return None
    member = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP)
    try:
        body = member.decompress(data, size + 1)
    except igzip_lib.IsalError:  # type: ignore[misc]  # its stub says it is an instance
        return None
    return body if member.eof and len(body) == size and not member.unused_data else None


class Decoder:
    """Decodes a stream in pieces of about `PIECE` bytes. Read each `feed` to its end."""

    def __init__(self, coding: str, limit: int = sys.maxsize) -> None:
        # Like browsers, pass over what is no coding: "identity", "none", "UTF-8".
        names = [name for name in map(str.strip, coding.lower().split(",")) if name in _OPENERS]
        if len(names) > MAX_CODINGS:
            raise Failure("too many codings", f"{len(names)}, and the limit is {MAX_CODINGS}")
        self._layers = [_Layer(name) for name in reversed(names)]
        self._limit = limit
        self._sizes = [0] * (len(names) + 1)

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        pieces: Iterable[bytes] = [chunk] if chunk else []
        for level, layer in enumerate(self._layers):
            # Every layer counts, since a bomb can hide in one whose content decodes to nothing.
            pieces = layer.decode(self._counted(pieces, level) if level else pieces)
        return self._counted(pieces, -1)

    def finish(self) -> None:
        for layer in self._layers:
            if layer.unfinished:
                raise NetworkError("body cut short", f"the {layer.name} stream does not end")

    def _counted(self, pieces: Iterable[bytes], level: int) -> Iterator[bytes]:
        for piece in pieces:
            self._sizes[level] += len(piece)
            if self._sizes[level] > self._limit:
                raise Failure("larger than max_size", f"over {self._limit:,} bytes decompressed")
            yield piece


class _Member(Protocol):
    """One compressed stream, with the interface of the standard library's decompressors."""

    @property
    def eof(self) -> bool: ...
    @property
    def needs_input(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, max_length: int, /) -> bytes: ...


class _Layer:
    """One coding: a run of members, and then perhaps junk, such as a cache's signature."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._open, self._magics = _OPENERS[name]
        self._member: _Member | None = None
        self._head = b""  # too little to tell what comes next
        self._started = self._in_junk = False

    @property
    def unfinished(self) -> bool:
        return bool(self._member or self._head)

    def decode(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        for piece in pieces:
            for start in range(0, len(piece), _SLICE):
                yield from self._decode(piece[start : start + _SLICE])

    def _decode(self, data: bytes) -> Iterator[bytes]:
        while data and not self._in_junk:
            if self._member is None:
                data, self._head = self._head + data, b""
                if self._started and not any(m.startswith(data[:2]) for m in self._magics):
                    self._in_junk = True
                    return
                if len(data) < 2 and self.name != "br":  # one byte can be a whole brotli stream
                    self._head = data
                    return
                self._member, self._started = self._open(data), True
            yield from self._drain(self._member, data)
            if not self._member.eof:
                return
            data, self._member = self._member.unused_data, None

    def _drain(self, member: _Member, data: bytes) -> Iterator[bytes]:
        while True:
            try:
                piece = member.decompress(data, PIECE)
            except Exception as error:  # each library has its own, and two are not imported yet
                raise NetworkError("corrupt body", f"{self.name}: {error}") from None
            if piece:
                yield piece
            if member.eof or (member.needs_input and not piece):
                return
            data = b""


class _Brotli:
    unused_data = b""

    def __init__(self, head: bytes) -> None:
        self._stream = brotli.Decompressor()

    @property
    def eof(self) -> bool:
        return bool(self._stream.is_finished())

    @property
    def needs_input(self) -> bool:
        return bool(self._stream.can_accept_more_data())

    def decompress(self, data: bytes, max_length: int) -> bytes:
        # Its buffer doubles until it passes the limit.
        return bytes(self._stream.process(data, output_buffer_limit=max_length // 2))


def _gzip(head: bytes) -> _Member:
    return igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP)


def _deflate(head: bytes) -> _Member:
    """The standard asks for a zlib wrapper. Servers also send none, or gzip's."""
    if head.startswith(GZIP_MAGIC):
        return _gzip(head)
    wrapped = head[0] & 0x8F == 8 and int.from_bytes(head[:2]) % 31 == 0
    kind = igzip_lib.DECOMP_ZLIB if wrapped else igzip_lib.DECOMP_DEFLATE
    return igzip_lib.IgzipDecompressor(kind)


def _zstd(head: bytes) -> _Member:
    return zstd.ZstdDecompressor()


# For each coding: how to open a member, and how a further member starts.
_OPENERS: dict[str, tuple[Callable[[bytes], _Member], tuple[bytes, ...]]] = {
    "gzip": (_gzip, (GZIP_MAGIC,)),
    "x-gzip": (_gzip, (GZIP_MAGIC,)),
    "deflate": (_deflate, ()),
    "br": (_Brotli, ()),
    "zstd": (_zstd, _ZSTD_MAGICS),
}
