"""A request as it is stored: all but its URL and priority, as JSON."""

import json
from typing import Any

from crawler.errors import Failure
from crawler.http import headers
from crawler.http.forms import FormRequest, JsonRequest
from crawler.http.request import Callback, Render, Request, check_meta, options_of
from crawler.store import values

_CLASS = "$class"
_OUR_CLASSES: dict[str, type[Request]] = {"FormRequest": FormRequest, "JsonRequest": JsonRequest}


def fields_in(serialized: str | None) -> dict[str, Any]:
    """A request's fields in their stored form, with the defaults that tell what kind it is."""
    usual = {"method": "GET", "idempotent": False, "callback": "parse", "headers": []}
    return usual | json.loads(serialized) if serialized else usual


class RequestSerializer:
    """Turns requests into JSON and back. Callbacks go by name, so they must be spider methods."""

    def __init__(self, spider: object) -> None:
        self._spider = spider

    def serialize(self, request: Request) -> str | None:
        """None for a plain GET with the default callback."""
        fields: dict[str, Any] = {
            name: value
            for name, value in options_of(request).items()
            if name not in ("url", "priority") and not _is_default(name, value)
        }
        if type(request) is not Request:
            fields[_CLASS] = _class_names(type(request))
        if not fields:
            return None
        check_meta(fields.get("meta", {}))
        for name in fields.keys() & {"callback", "errback"}:
            fields[name] = self._name(fields[name])
        if "headers" in fields:
            fields["headers"] = headers.to_storable(request.headers)
        if isinstance(render := request.render, Render) and render.then:
            fields["render"] = Render(render.wait_for, self._name(render.then), render.media)
        return values.compact(values.encode(fields))

    def deserialize(self, url: str, priority: int, serialized: str | None) -> Request:
        fields = self._decode(serialized) if serialized else {}
        request = object.__new__(_find_class(fields.pop(_CLASS)) if _CLASS in fields else Request)
        request.url = url
        if priority:
            request.priority = priority
        for name, value in fields.items():
            setattr(request, name, value)
        return request

    def method(self, callback: Callback) -> Any:
        if not isinstance(callback, str):
            return callback
        method = getattr(self._spider, callback, None)
        if not callable(method):
            raise Failure(
                f"the spider has no callback {callback!r}; "
                "if it was renamed, restore the name and run `crawler retry`"
            )
        return method

    def _decode(self, serialized: str) -> dict[str, Any]:
        try:
            fields: dict[str, Any] = values.decode(json.loads(serialized))
        except LookupError as error:
            raise Failure(f"{error}; restore it and run `crawler retry`") from None
        for name in fields.keys() & {"callback", "errback"}:
            fields[name] = self.method(fields[name])
        if "headers" in fields:
            fields["headers"] = headers.from_storable(fields["headers"])
        return fields

    def _name(self, callback: Callback) -> str:
        if isinstance(callback, str):
            self.method(callback)
            return callback
        # A decorator or a private name can hide a method's own name, so look further if need be.
        own_name = getattr(callback, "__name__", "")
        if getattr(self._spider, own_name, None) == callback:
            return own_name
        for name in dir(self._spider):
            if getattr(self._spider, name, None) == callback:
                return name
        raise TypeError(
            f"The callback {own_name or callback!r} cannot be stored with the job. "
            "Make it a method of the spider, and pass its values in cb_kwargs."
        )


def _is_default(name: str, value: Any) -> bool:
    """Whether an option is empty. What a subclass has added has no default, and is always kept."""
    return not value and value is not False and hasattr(Request, name)


def _class_names(kind: type[Request]) -> list[str]:
    """The names of a subclass and of its bases, since one inside a function cannot be found."""
    return [
        base.__name__ if base in _OUR_CLASSES.values() else values.name_of(base)
        for base in kind.__mro__
        if issubclass(base, Request) and base is not Request
    ]


def _find_class(names: list[str]) -> type[Request]:
    for name in names:
        kind = _OUR_CLASSES.get(name) or values.find(name)
        if isinstance(kind, type) and issubclass(kind, Request):
            return kind
    return Request
