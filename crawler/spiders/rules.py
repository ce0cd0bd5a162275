"""A spider that follows links by rules."""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from crawler.errors import CloseSpider, Retry
from crawler.http.request import Callback, Request
from crawler.http.response import Response, inherited_options
from crawler.spiders.base import Spider
from crawler.spiders.hooks import method_of, start_request
from crawler.spiders.links import LinkExtractor
from crawler.spiders.results import all_outputs, as_outputs
from crawler.usercode import is_async

_EVERY_LINK = LinkExtractor()


@dataclass
class Rule:
    """Which links to fetch, and what to call with their pages.

    Rules apply to those pages in turn if `follow` is true, or by default if there is no callback.
    `from_rules` limits this rule to the pages that the rules of those names led to.
    """

    link_extractor: LinkExtractor | None = None
    callback: Callback | None = None
    cb_kwargs: Mapping[str, Any] | None = None
    follow: bool | None = None
    process_links: Callback | None = None
    process_request: Callback | None = None
    errback: Callback | None = None
    name: str | None = None
    from_rules: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.follow is None:
            self.follow = self.callback is None
        if isinstance(self.from_rules, str):
            self.from_rules = [self.from_rules]


class CrawlSpider(Spider):
    """Set `rules`. A link belongs to the first rule that takes it."""

    rules: Sequence[Rule] = ()
    _link_callbacks = ("_rule_page", "_rule_page_async")

    def parse_start_url(self, response: Response, **kwargs: Any) -> Any:
        """The callback for the start pages."""

    def process_results(self, response: Response, results: Iterable[Any]) -> Iterable[Any]:
        """Sees what each callback gives, and may change it."""
        return results

    def start_requests(self) -> Iterator[Request | str]:
        # Named outright, because `parse` may be a rule's callback.
        return (start_request(url, self.default_callback) for url in self.start_urls)

    @property
    def default_callback(self) -> Callable[..., Any]:
        """Where requests without a callback go: to `parse_start_url`, and then the rules."""
        return self._start_page_async if is_async(self.parse_start_url) else self._start_page

    if not TYPE_CHECKING:

        @property
        def parse(self):
            return self.default_callback

    # Plain callbacks run in a thread and async ones on the loop, so each way in has two forms.

    def _start_page(self, response: Response, **kwargs: Any) -> Iterator[Any]:
        return self._visit(response, self.parse_start_url, kwargs, follow=True)

    async def _start_page_async(self, response: Response, **kwargs: Any) -> AsyncIterator[Any]:
        async for result in self._visit_async(response, self.parse_start_url, kwargs, follow=True):
            yield result

    def _rule_page(self, response: Response, **kwargs: Any) -> Iterator[Any]:
        return self._visit(response, *self._handling(response, kwargs))

    async def _rule_page_async(self, response: Response, **kwargs: Any) -> AsyncIterator[Any]:
        async for result in self._visit_async(response, *self._handling(response, kwargs)):
            yield result

    def _handling(
        self, response: Response, kwargs: dict[str, Any]
    ) -> tuple[Any, dict[str, Any], bool]:
        rule = self.rules[response.request.meta["rule"]]
        return self._hook(rule.callback), {**(rule.cb_kwargs or {}), **kwargs}, bool(rule.follow)

    def _visit(
        self, response: Response, callback: Any, kwargs: dict[str, Any], follow: bool
    ) -> Iterator[Any]:
        requests = self._requests(response) if follow else ()
        try:
            if callback:
                yield from self.process_results(response, as_outputs(callback(response, **kwargs)))
        except Exception as error:
            # A bug in one page's callback must not cut off all that lies behind that page.
            yield from () if isinstance(error, Retry | CloseSpider) else requests
            raise
        yield from requests

    async def _visit_async(
        self, response: Response, callback: Any, kwargs: dict[str, Any], follow: bool
    ) -> AsyncIterator[Any]:
        results: list[Any] = []
        failure: Exception | None = None
        try:
            async for result in all_outputs(callback(response, **kwargs)):
                results.append(result)
        except Exception as error:
            failure = error

        def replay(response: Response) -> Iterator[Any]:
            yield from results
            if failure:
                raise failure

        for result in self._visit(response, replay, {}, follow):
            yield result

    def _requests(self, response: Response) -> Iterator[Request]:
        if not response.is_html:
            return
        taken: set[str] = set()
        came_by = response.request.meta.get("rule_name")
        for number, rule in enumerate(self.rules):
            if rule.from_rules is not None and came_by not in rule.from_rules:
                continue
            found = (rule.link_extractor or _EVERY_LINK).extract_links(response)
            links = [link for link in found if link.url not in taken]
            if process_links := self._hook(rule.process_links):
                links = process_links(links)
            process_request = self._hook(rule.process_request)
            on_loop = is_async(self._hook(rule.callback))
            callback = self._rule_page_async if on_loop else self._rule_page
            options = inherited_options(response)
            if rule.errback:
                options["errback"] = self._hook(rule.errback)
            for link in links:
                taken.add(link.url)
                request = Request(link.url, callback, **options)
                request.meta = {"rule": number, "link_text": link.text}
                if rule.name:
                    request.meta["rule_name"] = rule.name
                if wanted := process_request(request, response) if process_request else request:
                    yield wanted

    def _hook(self, given: Callback | None) -> Callable[..., Any] | None:
        return None if given is None else method_of(self, given)
