"""The short cuts reach into httpx, so each is held to what httpx's own interface gives."""

import json

import httpx
import pytest

from crawler.http import headers

LINES = [(b"Set-Cookie", b"a=1"), (b"Vary", b"x"), (b"set-cookie", b"b=2"), (b"VARY", b"y")]


@pytest.mark.parametrize("name", [b"plain", "café".encode(), b"caf\xe9"])
def test_they_agree_with_httpx(name):
    lines = [*LINES, (b"X-Name", name)]
    ours, theirs = headers.from_raw(lines), httpx.Headers(lines)
    assert vars(ours) == vars(theirs)
    assert ours["x-name"] == theirs["x-name"]
    assert headers.values(theirs, b"set-cookie") == [b"a=1", b"b=2"]
    assert headers.text(theirs, b"vary") == theirs["vary"]
    assert headers.text(theirs, b"missing") == ""
    assert headers.from_storable(json.loads(json.dumps(headers.to_storable(ours)))).raw == lines
