import json

import httpx
import pytest

from crawler.http import headers

LINES = [(b"Set-Cookie", b"a=1"), (b"Vary", b"x"), (b"set-cookie", b"b=2"), (b"VARY", b"y")]


def test_a_header_is_found_in_any_case():
    given = httpx.Headers(LINES)
    assert headers.values(given, b"set-cookie") == [b"a=1", b"b=2"]
    assert headers.by_lower_name(given.raw)[b"vary"] == b"x, y"


@pytest.mark.parametrize("name", [b"plain", "café".encode(), b"caf\xe9"])
def test_any_bytes_survive_json(name):
    lines = [*LINES, (b"X-Name", name)]
    stored = json.dumps(headers.to_storable(httpx.Headers(lines)))
    assert headers.from_storable(json.loads(stored)).raw == lines
