import gzip
import io
import random
import zlib
from compression import zstd

import brotli
import pytest

from crawler.errors import Failure, NetworkError
from crawler.http.compression import MAX_CODINGS, PIECE, Decoder, decompress

PAGE = str(random.Random(1).sample(range(10_000), 300)).encode()
NO_LIMIT = 2**63


def named_gzip(data):
    packed = io.BytesIO()
    with gzip.GzipFile("page.html", "wb", fileobj=packed) as file:
        file.write(data)
    return packed.getvalue()


PACKERS = {
    "gzip": ("gzip", gzip.compress),
    "named gzip": ("X-GZIP", named_gzip),
    "zlib": ("deflate", zlib.compress),
    "raw deflate": ("deflate", lambda data: zlib.compress(data)[2:-4]),
    "gzip as deflate": ("deflate", gzip.compress),
    "br": ("br", lambda data: brotli.compress(data, quality=1)),
    "zstd": ("zstd", zstd.compress),
    "stacked": ("gzip, identity, zstd", lambda data: zstd.compress(gzip.compress(data))),
}
every_coding = pytest.mark.parametrize("coding, pack", PACKERS.values(), ids=list(PACKERS))


def streamed(data, coding, size):
    decoder = Decoder(coding)
    pieces = [p for n in range(0, len(data), size) for p in decoder.feed(data[n : n + size])]
    decoder.finish()
    return b"".join(pieces)


@every_coding
def test_whole_and_in_chunks_of_any_size(coding, pack):
    assert decompress(pack(PAGE), coding, len(PAGE)) == PAGE
    for size in (1, 2, 7, 500):
        assert streamed(pack(PAGE), coding, size) == PAGE


@every_coding
def test_empty(coding, pack):
    assert decompress(b"", coding, 10) == decompress(pack(b""), coding, 99) == b""


@every_coding
def test_a_cut_anywhere_is_noticed(coding, pack):
    packed = pack(PAGE)
    for length in range(1, len(packed)):
        with pytest.raises(NetworkError, match="body cut short"):
            decompress(packed[:length], coding, NO_LIMIT)


@every_coding
def test_a_bomb_comes_in_small_pieces_and_stops_at_the_limit(coding, pack):
    bomb = pack(bytes(6 * PIECE))
    sizes = [len(piece) for piece in Decoder(coding).feed(bomb)]
    assert sum(sizes) == 6 * PIECE and max(sizes) <= PIECE
    with pytest.raises(Failure, match="larger than max_size"):
        decompress(bomb, coding, 6 * PIECE - 1)


@pytest.mark.parametrize("name", ["gzip", "zstd"])
@pytest.mark.parametrize("size", [1, 3, 10_000])
def test_members_and_junk_after_them(name, size):
    coding, pack = PACKERS[name]
    packed = pack(b"ab") + pack(b"") + pack(b"cd")
    for junk in (b"", b"\n", b"\0" * 9, b"<!-- cached -->"):
        assert streamed(packed + junk, coding, size) == b"abcd"
        assert decompress(packed + junk, coding, 4) == b"abcd"


@pytest.mark.parametrize("name", ["zlib", "raw deflate"])
def test_junk_after_a_single_stream(name):
    coding, pack = PACKERS[name]
    assert decompress(pack(PAGE) + b"\r\n", coding, NO_LIMIT) == PAGE


@pytest.mark.parametrize("coding", ["gzip", "deflate", "br", "zstd"])
def test_corrupt(coding):
    with pytest.raises(NetworkError, match="corrupt body"):
        decompress(b"\xff" * 40, coding, NO_LIMIT)


def test_a_wrong_checksum():
    packed = bytearray(gzip.compress(PAGE))
    packed[-6] ^= 1
    with pytest.raises(NetworkError, match="corrupt body"):
        decompress(bytes(packed), "gzip", NO_LIMIT)


def test_a_bomb_in_a_layer_that_decodes_to_nothing():
    with pytest.raises(Failure, match="larger than max_size"):
        decompress(gzip.compress(gzip.compress(b"") + bytes(PIECE)), "gzip, gzip", 1000)


@pytest.mark.parametrize("coding", ["", "identity", "UTF-8"])
def test_what_is_no_coding_is_passed_over(coding):
    assert decompress(PAGE, coding, NO_LIMIT) == PAGE


def test_too_many_codings():
    with pytest.raises(Failure, match="too many codings"):
        Decoder("gzip," * (MAX_CODINGS + 1))
