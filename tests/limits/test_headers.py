import httpx
import pytest

from crawler.limits.headers import Quota, read_quota, retry_after

NOW = 1_800_000_000  # Fri, 15 Jan 2027 08:00:00 GMT


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("120", 120),
        ("0", 0),
        ("1.5", 1.5),
        ("5, 5", 5),
        ("Fri, 15 Jan 2027 08:00:30 GMT", 30),
        ("Friday, 15-Jan-27 08:00:30 GMT", 30),
        ("Fri Jan 15 08:00:30 2027", 30),
        ("Fri, 15 Jan 2027 07:00:00 GMT", 0),
    ],
)
def test_retry_after(value, seconds):
    assert retry_after(httpx.Headers({"Retry-After": value}), NOW) == seconds


@pytest.mark.parametrize("value", ["", "soon", "-1", "nan", "inf", "Fri, 45 Jan 2027 08:00:30 GMT"])
def test_junk_is_no_retry_after(value):
    assert retry_after(httpx.Headers({"Retry-After": value}), NOW) is None


@pytest.mark.parametrize(("date", "seconds"), [("Fri, 15 Jan 2027 09:00:00 GMT", 7), ("?", 3607)])
def test_a_date_is_judged_by_the_sites_own_clock(date, seconds):
    headers = httpx.Headers({"Retry-After": "Fri, 15 Jan 2027 09:00:07 GMT", "Date": date})
    assert retry_after(headers, NOW) == seconds


@pytest.mark.parametrize(
    "headers",
    [
        {"RateLimit": "limit=100, remaining=5, reset=30"},
        {"RateLimit": '"default";r=5;t=30'},
        {"RateLimit": '"day";r=900;t=7200, "a,b;r=0";r=5;t=30;pk=:YQ==:'},
        {"RateLimit-Remaining": "5", "RateLimit-Reset": "30"},
        {"X-RateLimit-Remaining": "5.0", "X-RateLimit-Reset": str(NOW + 30)},
        {"X-Rate-Limit-Remaining": "5", "X-Rate-Limit-Reset": str((NOW + 30) * 1000)},
        {"X-RateLimit-Remaining": "5", "X-RateLimit-Reset": "1", "X-RateLimit-Reset-After": "30"},
        {"X-RateLimit-Remaining": "5", "X-RateLimit-Reset": "Fri, 15 Jan 2027 08:00:30 GMT"},
    ],
)
def test_quota(headers):
    assert read_quota(httpx.Headers(headers), NOW) == Quota(remaining=5, reset=30)


@pytest.mark.parametrize(
    "headers",
    [
        {"X-RateLimit-Limit": "100"},
        {"X-RateLimit-Remaining": "5"},
        {"X-RateLimit-Remaining": "-1", "X-RateLimit-Reset": "30"},
        {"RateLimit": "remaining=many, reset=nan"},
        {"RateLimit-Policy": '"default";q=100;w=60'},
    ],
)
def test_half_a_quota_is_none(headers):
    assert read_quota(httpx.Headers(headers), NOW) is None


@pytest.mark.parametrize(("age", "counts"), [("0", True), ("7200", False)])
def test_a_quota_that_a_cache_has_kept_is_none(age, counts):
    headers = httpx.Headers({"RateLimit-Remaining": "0", "RateLimit-Reset": "9", "Age": age})
    assert bool(read_quota(headers, NOW)) is counts
