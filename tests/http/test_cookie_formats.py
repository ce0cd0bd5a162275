import math

import can_ada
import pytest

from crawler.http.cookie_formats import Cookie, from_file, from_header, site_of

SAMPLE = (
    "# Netscape HTTP Cookie File\n\n"
    ".shop.example\tTRUE\t/\tFALSE\t4102444800\tcity\tSão Paulo\n"
    "#HttpOnly_shop.example\tFALSE\t/my\tTRUE\t0\tid\ta=b\n"
    "shop.example\tFALSE\t/\tFALSE\t0\tempty\t\n"
)
IN_SAMPLE = [
    Cookie("shop.example", "/", "city", "São Paulo", host_only=False, expires=4102444800),
    Cookie("shop.example", "/my", "id", "a=b", secure=True, http_only=True),
    Cookie("shop.example", "/", "empty", ""),
]


@pytest.mark.parametrize(
    ("date", "expires"),
    [
        ("Sun, 06 Nov 1994 08:49:37 GMT", 784111777),
        ("Sunday, 06-Nov-94 08:49:37 GMT", 784111777),
        ("Sun Nov  6 08:49:37 1994", 784111777),
        ("Sun Nov 06 1994 08:49:37 GMT+0000 (UTC)", 784111777),
        ("Wed, 31 Dec 1969 23:59:59 GMT", -1),
        ("Mon, 01-Jan-0001 00:00:00 GMT", -62135596800),
        ("Tue, 01-Jan-69 00:00:00 GMT", 3124224000),
        ("Mon, 31 Feb 2020 00:00:00 GMT", math.inf),
        ("never", math.inf),
    ],
)
def test_dates(date, expires):
    line = f"a=1; Expires={date}".encode()
    assert from_header(line, can_ada.parse("http://shop.example/")).expires == expires


@pytest.mark.parametrize(
    "data",
    [
        SAMPLE.encode(),
        SAMPLE.encode("utf-8-sig"),
        SAMPLE.encode("utf-16"),
        SAMPLE.replace("\n", "\r\n").encode(),
        SAMPLE.replace("\n", "\r").encode(),
        SAMPLE.replace("\n", "\t\t\n").encode(),
        SAMPLE.replace("\t", "    ").encode(),
        SAMPLE.replace("\t0\t", "\t\t").encode(),
        SAMPLE.replace("\t0\t", "\t-1\t").encode(),
        SAMPLE.replace("TRUE", "true").replace("shop", "Shop").encode(),
    ],
)
def test_a_file_as_people_save_it(data):
    assert list(from_file(data, "cookies.txt")) == IN_SAMPLE


@pytest.mark.parametrize(
    "text",
    [
        '[{"name": "id", "value": "secret"}]',
        "id=secret; a=1",
        "shop.example\tyes\t/\tFALSE\t0\tid\tsecret",
        "shop.example\tTRUE\t/\tFALSE\t2030-01-01\tid\tsecret",
    ],
)
def test_another_format_is_named_but_not_quoted(text):
    with pytest.raises(ValueError, match=r"cookies.txt, line 2: .* Netscape format") as error:
        list(from_file(f"\n{text}".encode(), "cookies.txt"))
    assert "secret" not in str(error.value)


def test_sites():
    hosts = ["a.shop.co.uk", "me.github.io", "10.0.0.1", "localhost"]
    assert list(map(site_of, hosts)) == ["shop.co.uk", "me.github.io", "10.0.0.1", "localhost"]
