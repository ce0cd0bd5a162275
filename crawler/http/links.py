"""The requests for a page's links. Each is made only when it is asked for."""

from collections.abc import Container, Hashable, Mapping
from typing import Self

from crawler.http.request import Request, options_of

_MUTABLE = frozenset({"headers", "cookies", "meta", "cb_kwargs"})


class LinkRequests:
    """An iterator of copies of `model`, one for each of the parsed URLs."""

    __slots__ = ("_shared", "_urls", "model")

    def __init__(self, model: Request, urls: list[str]) -> None:
        self.model, self._urls = model, iter(urls)
        options = options_of(model)
        self._shared = tuple(options.items()) if _MUTABLE.isdisjoint(options) else None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Request:
        url = next(self._urls)
        if self._shared is None:
            return self.model.replace(url=url)
        request = object.__new__(Request)  # there is nothing to copy, to parse or to check
        for name, value in self._shared:
            setattr(request, name, value)
        request.url = url
        return request

    def drop_known(self, callbacks_of: Mapping[str, Container[Hashable]]) -> int:
        """Leave out the URLs that have gone to the model's callback. Returns how many."""
        urls, callback = list(self._urls), self.model.callback
        new = [url for url in urls if callback not in callbacks_of[url]]
        self._urls = iter(new)
        return len(urls) - len(new)
