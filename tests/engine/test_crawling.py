"""The main job, from start URLs to items."""

from tests.site import anchors


def test_each_page_is_fetched_once(serve, crawl):
    site = serve(
        {"/": anchors("a", "b", "a#top"), "/a": "<p>a</p>" + anchors("b", "/"), "/b": "<p>b"}
    )
    crawled = crawl(site.url)
    assert (crawled.values(), site.paths) == (["a", "b"], ["/", "/a", "/b"])
    assert crawled.report.ok and crawled.report.tallies == {"duplicates": 3}
