import pytest

from crawler import Request

URL = "http://a.test/"


def test_it_holds_only_what_differs_from_the_defaults():
    assert vars(Request("HTTP://A.test", headers=None)) == {"url": URL}


def test_arguments_are_tidied():
    request = Request(URL, method="post", body="é", headers={"N": 1}, cookies={"a": 2})
    assert (request.method, request.body) == ("POST", "é".encode())
    assert (request.headers["n"], request.cookies) == ("1", {"a": "2"})


def test_a_copy_is_equal_and_apart():
    first = Request(URL, "parse", meta={"a": 1})
    second = first.copy()
    assert vars(second) == vars(first) and second.meta is not first.meta


def test_replace_shares_nothing():
    first = Request(URL, "parse", meta={"a": 1}, headers={"A": "1"})
    second = first.replace(url=URL + "b", callback=None)
    second.meta["a"], second.headers["A"] = 2, "2"
    assert (first.meta, first.headers["A"]) == ({"a": 1}, "1")
    assert (second.url, second.callback) == (URL + "b", None)


@pytest.mark.parametrize(
    "options, message",
    [({"nope": 1}, "nope"), ({"body": {}}, "JsonRequest"), ({"meta": {"proxy": "x"}}, "proxy=")],
)
def test_mistakes_name_the_fix(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Request(URL, **options)


def test_it_cannot_be_awaited_outside_a_crawl():
    with pytest.raises(RuntimeError, match="running spider"):
        Request(URL).__await__()


def test_repr_hides_the_password():
    assert repr(Request("http://me:secret@a.test/")) == "<GET http://me:***@a.test/>"
