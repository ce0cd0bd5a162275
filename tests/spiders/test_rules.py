import asyncio

import pytest

from crawler import Blocked, CrawlSpider, LinkExtractor, Request, Response, Rule

PAGE = b"<a href=/list>More</a><a href=/item>Thing</a>"


class Shop(CrawlSpider):
    start_urls = ["http://a.test/"]
    rules = [
        Rule(LinkExtractor(allow="item"), "parse", cb_kwargs={"kind": "thing"}, errback="failed"),
        Rule(),
    ]

    def parse(self, response, kind):
        return {kind: response.meta["link_text"]}

    def failed(self, failure):
        pass


def visit(request):
    return request.callback(Response(request.url, body=PAGE, request=request))


def first_requests(spider):
    return list(visit(next(spider.start_requests())))


def test_a_link_belongs_to_the_first_rule_and_parse_may_be_a_callback():
    spider = Shop()
    item, listing = first_requests(spider)
    assert (item.url, item.errback, listing.errback) == ("http://a.test/item", spider.failed, None)
    assert getattr(spider, item.callback.__name__) == item.callback
    assert list(visit(item)) == [{"thing": "Thing"}]
    assert [request.url for request in visit(listing)] == [item.url, listing.url]


def test_the_default_callback_applies_the_rules_in_the_pages_session():
    url = "http://a.test/"
    response = Response(url, body=PAGE, request=Request(url, session="s"))
    assert [r.session for r in CrawlSpider(rules=[Rule()]).parse(response)] == ["s", "s"]


def test_hooks():
    class Hooked(Shop):
        rules = [
            Rule(
                process_links="backwards",
                process_request=lambda request, response: request.replace(priority=5),
            )
        ]

        def backwards(self, links):
            return links[::-1]

        def parse_start_url(self, response):
            yield 1

        def process_results(self, response, results):
            return [{"n": n} for n in results]

    item, first, _ = first_requests(Hooked())
    assert (item, first.url, first.priority) == ({"n": 1}, "http://a.test/item", 5)


def test_from_rules():
    rules = [Rule(LinkExtractor(allow="list"), name="lists"), Rule(from_rules="lists")]
    [listing] = first_requests(Shop(rules=rules))
    assert len(list(visit(listing))) == 2


async def returns(response):
    return {"a": 1}


async def yields(response):
    yield {"a": 1}


@pytest.mark.parametrize("callback", [returns, yields])
def test_async_callbacks(callback):
    async def results():
        request, _ = first_requests(Shop(rules=[Rule(callback=callback, follow=True)]))
        return [result async for result in visit(request)]

    item, *requests = asyncio.run(results())
    assert (item, len(requests)) == ({"a": 1}, 2)


@pytest.mark.parametrize("error, followed", [(KeyError, 2), (Blocked, 0)])
def test_links_outlive_a_bug_but_not_a_captcha(error, followed):
    def fail(response):
        raise error

    results = []
    with pytest.raises(error):
        results.extend(visit(next(Shop(parse_start_url=fail).start_requests())))
    assert len(results) == followed


def test_a_misspelt_callback():
    with pytest.raises(ValueError, match="Did you mean 'failed'"):
        first_requests(Shop(rules=[Rule(callback="faild")]))


def test_a_bad_start_url_is_left_to_the_crawl():
    assert list(Shop(start_urls=["nope"]).start_requests()) == ["nope"]
