import pytest
from protego import Protego

from crawler.http import robots_txt


@pytest.mark.parametrize(
    ("agent", "group", "is_ours"),
    [
        ("crawler/0.1", "CRAWLER", True),
        ("crawler/0.1", "crawler/2.0 # old", True),
        ("crawler/0.1", "crawler*", True),
        ("crawler/0.1", "Crawl", False),
        ("crawler/0.1", "crawler-news", False),
        ("crawler/0.1", "ours", False),
        ("Mozilla/5.0 (compatible; Acme/1.0; +https://a.test/bot)", "acme", True),
        ("Mozilla/5.0 (compatible; Acme/1.0)", "Mozilla", False),
        ("Mozilla/5.0 (X11) Chrome/9 (+https://a.test/bot) MJ12bot/1", "mj12bot", True),
        ("Mozilla/5.0 (X11) Chrome/9", "Mozilla", True),
    ],
)
def test_a_group_matches_the_whole_product_token(agent, group, is_ours):
    text = f"User-agent: other\nUser agent: {group}\nAllow: /\n\nuser-agent: * #\nDisallow: /"
    parser = Protego.parse(robots_txt.for_agent(text.encode(), agent).decode())
    assert parser.can_fetch("https://a.test/", robots_txt.OURS) is is_ours
