import random
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

from crawler.http import urls

ATOMS = ["a", "B", "7", "~", "-", "_", "%2F", "%26", "%3D", "%25", "%23", "%C3%A9", "%2541"]


def random_parts(rng):
    def word():
        return rng.choices(ATOMS, k=rng.randint(1, 2))

    names = rng.sample(ATOMS, rng.randrange(4))
    return [word() for _ in range(rng.randrange(3))], [([name], word()) for name in names]


def spell(rng, path, query):
    """One of the many ways to write the same URL."""

    def text(atoms):
        return "".join(
            rng.choice([a, f"%{ord(a):02x}"] if len(a) == 1 else [a, a.lower()]) for a in atoms
        )

    pairs = [f"{text(name)}={text(value)}" for name, value in rng.sample(query, len(query))]
    site = rng.choice(["http://a.test", "HTTP://A.test:80", "http://a.test/x/.."])
    fragment = rng.choice(["", "#", "#top?a=1"])
    return urls.parse(f"{site}/{'/'.join(map(text, path))}?{'&'.join(pairs)}{fragment}")


@pytest.mark.parametrize("seed", range(5))
def test_urls_share_a_key_exactly_when_they_mean_the_same(seed):
    rng, meanings = random.Random(seed), {}
    for _ in range(300):
        parts = random_parts(rng)
        url = spell(rng, *parts)
        key = urls.canonical(url)
        assert key == urls.canonical(spell(rng, *parts)) == urls.canonical(urls.parse(key))
        split = urlsplit(url)
        meaning = [unquote(step) for step in split.path.split("/")], sorted(parse_qsl(split.query))
        assert meanings.setdefault(key, meaning) == meaning


@pytest.mark.parametrize(
    "one, other",
    [
        ("/aB", "/Ab"),
        ("/a/b", "/a%2Fb"),
        ("/?a=1&a=2", "/?a=2&a=1"),
        ("/a", "/a/"),
        ("/A", "/%2541"),
    ],
)
def test_different_keys(one, other):
    assert urls.canonical(f"http://a.test{one}") != urls.canonical(f"http://a.test{other}")


@pytest.mark.parametrize("url", ["/a", "mailto:a@a.test", "http://", "http://a.test:x/", None])
def test_unusable_urls(url):
    with pytest.raises(ValueError, match="not a whole http"):
        urls.parse(url)


def test_only_the_query_is_in_the_pages_encoding():
    assert urls.resolver("http://a.test/", "cp1252")("é?é") == "http://a.test/%C3%A9?%E9"


def test_hosts():
    assert urls.host_as_typed(" *.Example.test") == urls.host("http://example.test.:81/")
    assert "b.test" in urls.parents("a.b.test") and "b.test" not in urls.parents("ab.test")


@pytest.mark.parametrize(
    "target, referer",
    [
        ("https://a.test/", "https://a.test/p?q"),
        ("https://b.test/", "https://a.test/"),
        ("http://a.test/", None),
    ],
)
def test_referer(target, referer):
    assert urls.referer("https://me:secret@a.test/p?q#f", target) == referer
