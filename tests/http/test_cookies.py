import pytest

from crawler.http import cookies
from crawler.http.cookies import CookieJars

SHOP = "https://www.shop.co.uk"


def jar_with(*lines, url=f"{SHOP}/a/b"):
    jars = CookieJars()
    jars.receive(url, [line.encode("latin-1") for line in lines], None)
    return jars


@pytest.mark.parametrize(
    ("line", "url", "sent"),
    [
        ("a=1", f"{SHOP}/a/c", True),
        ("a=1", f"{SHOP}/a", True),
        ("a=1", f"{SHOP}/ab", False),
        ("a=1", f"{SHOP}/", False),
        ("a=1; Path=/", "http://www.shop.co.uk:8080/x", True),
        ("a=1; Path=/", "https://sub.www.shop.co.uk/", False),
        ("a=1; Path=/; Domain=.SHOP.co.uk", "https://cdn.shop.co.uk/", True),
        ("a=1; Path=/; Domain=shop.co.uk", "https://myshop.co.uk/", False),
        ("a=1; Path=/; Domain=co.uk", SHOP, False),
        ("a=1; Path=/; Domain=other.co.uk", "https://other.co.uk/", False),
        ("a=1; Path=/; Secure", "http://www.shop.co.uk/", False),
        ("a=1; Path=/; Max-Age=0", SHOP, False),
        ("a=1; Path=/; Max-Age=60; Expires=Thu, 01 Jan 1970 00:00:00 GMT", SHOP, True),
        ("__Host-a=1; Path=/; Secure", SHOP, True),
        ("__Host-a=1; Path=/; Secure; Domain=shop.co.uk", SHOP, False),
        ("__Secure-a=1; Path=/", SHOP, False),
        ("a=\x00; Path=/", SHOP, False),
        (f"a={'x' * 5000}; Path=/", SHOP, False),
    ],
    ids=lambda value: str(value)[:50],
)
def test_where_a_cookie_goes(line, url, sent):
    assert bool(jar_with(line).get(url)) is sent


def test_longer_paths_first_then_older_cookies():
    jars = jar_with("a=1; Path=/", "b=2; Path=/", "c=3; Path=/a", "a=4; Path=/")
    assert jars.header(f"{SHOP}/a", None) == b"c=3; a=4; b=2"


@pytest.mark.parametrize("pair", ['a="x y"', "a=caf\xe9", "a=\xc2\xa0", 'a={"b":[1,2]}', "bare"])
def test_bytes_survive_the_store_and_the_spider(pair):
    jars = CookieJars()
    for name, stored in jar_with(f"{pair}; Path=/").take_changes().items():
        jars.restore(name, stored)
    [(name, value)] = jars.get(SHOP).items()
    jars.set(SHOP, name, value, "copy")
    assert jars.header(SHOP, None) == jars.header(SHOP, "copy") == pair.encode("latin-1")


def test_a_latin_1_file_is_sent_as_it_is(tmp_path):
    (tmp_path / "c.txt").write_bytes(b"shop.example\tFALSE\t/\tFALSE\t0\ta\t\xe9\x85\n")
    jars = CookieJars()
    jars.load(tmp_path / "c.txt", "mine")
    assert jars.header("http://shop.example/", "mine") == b"a=\xe9\x85"
    assert jars.get("http://shop.example/") == {}


def test_an_empty_export_is_an_error(tmp_path):
    (tmp_path / "c.txt").write_text("# Netscape HTTP Cookie File\n")
    with pytest.raises(ValueError, match="holds no cookies"):
        CookieJars().load(tmp_path / "c.txt")


@pytest.mark.parametrize("value", ["1; b=2", "1\r\nX: y"])
def test_a_value_cannot_smuggle_another(value):
    with pytest.raises(ValueError, match="semicolon or a control character"):
        CookieJars().set(SHOP, "a", value)


def test_a_cookie_for_each_page_does_not_push_out_the_login(monkeypatch):
    monkeypatch.setattr(cookies, "MOST_FOR_A_DOMAIN", 3)
    jars = jar_with("id=1; Path=/", *(f"seen=1; Path=/{n}" for n in range(5)))
    assert jars.get(f"{SHOP}/2") == {"id": "1"}
    assert jars.get(f"{SHOP}/3") == {"id": "1", "seen": "1"}


def test_all_jars_together_are_bounded(monkeypatch):
    monkeypatch.setattr(cookies, "MOST_COOKIES", 2)
    jars = CookieJars()
    for session in "abc":
        jars.set(SHOP, "id", session, session)
    assert [jars.get(SHOP, session) for session in "abc"] == [{}, {"id": "b"}, {"id": "c"}]
