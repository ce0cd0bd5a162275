"""A request as it is stored: its duplicate key, and a recipe of all but its URL and priority."""

import hashlib
import json
from typing import Any

from crawler.errors import Failure
from crawler.http import headers, urls
from crawler.http.request import Callback, Render, Request, check_meta
from crawler.store import values

_LONGEST_KEY = 300


def key_of(request: Request) -> str:
    """Mostly the canonical URL itself: neighbouring pages then share pages of the index."""
    key = request.url
    if "#" in key or "?" in key or "%" in key:
        key = urls.canonical(key)
    plain = request.method == "GET" and not (
        request.body or request.session or request.render or request.save_to
    )
    if plain and len(key) <= _LONGEST_KEY:
        return key
    rest = (key, request.method, request.session, bool(request.render), request.save_to)
    digest = hashlib.blake2b(json.dumps(rest).encode() + request.body, digest_size=16)
    return f"{key_prefix(key)} {digest.hexdigest()}"


def key_prefix(canonical_url: str) -> str:
    """Every key of this URL is this, or starts with this and a space."""
    return canonical_url[:_LONGEST_KEY]


def fields_in(recipe: str | None) -> dict[str, Any]:
    """A recipe's fields in their stored form, with the defaults that tell what kind it is."""
    usual = {"method": "GET", "idempotent": False, "callback": "parse", "cb_kwargs": None}
    return usual | json.loads(recipe) if recipe else usual


class Recipes:
    """Callbacks are stored by name, so they must be methods of the spider."""

    def __init__(self, spider: object) -> None:
        self._spider = spider

    def write(self, request: Request) -> str | None:
        fields: dict[str, Any] = {
            name: value
            for name, value in vars(request).items()
            if name not in ("url", "priority") and (value or value is False)
        }
        if not fields:
            return None
        check_meta(fields.get("meta", {}))
        for name in fields.keys() & {"callback", "errback"}:
            fields[name] = self._name(fields[name])
        if "headers" in fields:
            fields["headers"] = headers.to_storable(request.headers)
        if isinstance(render := request.render, Render) and render.then:
            fields["render"] = Render(render.wait_for, self._name(render.then), render.media)
        return json.dumps(values.encode(fields), separators=(",", ":"))

    def read(self, url: str, priority: int, recipe: str | None) -> Request:
        request = object.__new__(Request)
        request.url = url
        if priority:
            request.priority = priority
        if recipe:
            try:
                fields = values.decode(json.loads(recipe))
            except LookupError as error:
                raise Failure(f"{error}; restore it and run `crawler retry`") from None
            for name in fields.keys() & {"callback", "errback"}:
                fields[name] = self.method(fields[name])
            if "headers" in fields:
                fields["headers"] = headers.from_storable(fields["headers"])
            vars(request).update(fields)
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
