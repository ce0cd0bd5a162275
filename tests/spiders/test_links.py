import re

import pytest

from crawler import LinkExtractor, Response
from crawler.spiders.links import Link

PAGE = b"""
<nav><a href="/a?x=1&y=2#top" rel="external NoFollow"> First <b>one</b></a></nav>
<a href="/a?y=2&x=1">again</a> <a href="b.PDF?v=1">paper</a> <area href="//sub.b.test/c">
<a href="mailto:a@a.test"></a> <a href="http://["></a> <a>none</a> <img src="i.png">
<a href="javascript:go('/js')">script</a>
"""
A, AGAIN, C = "http://a.test/a?x=1&y=2", "http://a.test/a?y=2&x=1", "http://sub.b.test/c"


def extract(**options):
    return LinkExtractor(**options).extract_links(Response("http://a.test/", body=PAGE))


def test_links():
    assert extract() == [Link(A, "First one", "top", nofollow=True), Link(C)]


@pytest.mark.parametrize(
    "options, found",
    [
        ({"allow": "/a"}, [A]),
        ({"deny": [re.compile("/a"), "z"]}, [C]),
        ({"allow_domains": "b.test"}, [C]),
        ({"deny_domains": ["B.test"]}, [A]),
        ({"restrict_css": "nav"}, [A]),
        ({"restrict_xpaths": ["//area", "//nav/text()"]}, [C]),
        ({"restrict_text": "again"}, [AGAIN]),
        ({"unique": False}, [A, AGAIN, C]),
        ({"unique": False, "canonicalize": True}, [A, A, C]),
        ({"deny_extensions": [], "allow": "PDF"}, ["http://a.test/b.PDF?v=1"]),
        ({"tags": "img", "attrs": "src", "deny_extensions": "gif"}, ["http://a.test/i.png"]),
        ({"tags": "*", "deny_tags": "a"}, [C]),
        (
            {"process_value": lambda url: url.split("'")[1] if "'" in url else None},
            ["http://a.test/js"],
        ),
    ],
)
def test_filters(options, found):
    assert [link.url for link in extract(**options)] == found
