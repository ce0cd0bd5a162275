import re
from pathlib import Path

import httpx
import pytest

from crawler import Response, outcomes
from crawler.limits.limiter import Signal

URL = "http://shop.test/"


@pytest.mark.parametrize(
    ("status", "retry_after", "is_refusal"),
    [
        (429, None, True),
        (503, "5", True),
        (403, "0", True),
        (503, "soon", False),
        (500, "5", False),
    ],
)
def test_what_counts_as_a_refusal(status, retry_after, is_refusal):
    headers = httpx.Headers({"Retry-After": retry_after} if retry_after else {})
    assert (
        outcomes.of_response(Response(URL, status, headers)).signal is Signal.REFUSED
    ) is is_refusal


def test_which_statuses_are_retried():
    retried = [n for n in range(100, 1000) if outcomes.of_response(Response(URL, n)).retried]
    assert retried == [408, 429, *range(500, 1000)]


def test_no_other_file_compares_a_status_with_a_number():
    comparison = re.compile(r"\bstatus (==|!=|<=?|>=?|in|not in) [(\[{]?\d|\d <=? [\w.]*status\b")
    sources = Path(outcomes.__file__).parent.rglob("*.py")
    found = {path.name for path in sources if comparison.search(path.read_text())}
    assert found == {"outcomes.py", "practice.py"}  # the practice shop is a server
