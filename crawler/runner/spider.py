"""Makes a spider from its class and its arguments, and catches the usual slips in both."""

import copy
import inspect
import typing
from collections.abc import Mapping
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from crawler import usercode
from crawler.errors import UsageError, suggestion
from crawler.http import urls
from crawler.http.cookies import CookieJars
from crawler.settings import Settings
from crawler.spiders.base import Spider, Stats

_COLLECTIONS = ("list", "set", "tuple", "frozenset", "Sequence", "Iterable")


def create_spider(kind: type[Spider], settings: Settings, arguments: Mapping[str, Any]) -> Spider:
    values = {name: _typed(kind, name, value) for name, value in arguments.items()}
    parameters = inspect.signature(kind.__init__).parameters
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    spider = kind.__new__(kind)
    spider.settings, spider.cookies, spider.stats = settings, CookieJars(), Stats()
    spider.state = copy.deepcopy(getattr(kind, "state", {}))
    vars(spider).update({k: v for k, v in values.items() if k not in parameters})
    try:
        kind.__init__(spider, **{k: v for k, v in values.items() if takes_any or k in parameters})
    except Exception as error:
        raise UsageError(f"Cannot create {kind.__name__}. {usercode.one_line(error)}") from error
    _check(spider, kind)
    return spider


def allowed_hosts(spider: Spider) -> frozenset[str]:
    try:
        return frozenset(map(urls.host_as_typed, spider.allowed_domains or ()))
    except (ValueError, AttributeError):
        given = spider.allowed_domains
        raise UsageError(f"allowed_domains holds something that is no domain: {given!r}") from None


def _check(spider: Spider, kind: type[Spider]) -> None:
    for name in ("start_urls", "allowed_domains"):
        if isinstance(value := getattr(spider, name), str):
            raise UsageError(f"{name} must be a list: {name} = [{value!r}]")
    if not isinstance(spider.state, dict):
        raise UsageError("`state` is the dict that is saved with the job. Use another name.")
    if not isinstance(spider.cookies, CookieJars):
        raise UsageError("`cookies` is the spider's cookie jar. Use another name.")
    for name in ("start_url", "allowed_domain"):
        if hasattr(kind, name) and not getattr(spider, name + "s") and not _starts_itself(kind):
            raise UsageError(f"{kind.__name__} has `{name}`. Write {name}s = [...].")
    if hasattr(spider, "login") and not _is_login(spider.login):
        raise UsageError("The crawl runs `async def login(self)` itself. Give yours another name.")


def _is_login(method: Any) -> bool:
    if not inspect.iscoroutinefunction(method):
        return False
    return all(p.default is not p.empty for p in inspect.signature(method).parameters.values())


def _starts_itself(kind: type[Spider]) -> bool:
    return hasattr(kind, "start") or kind.start_requests is not Spider.start_requests


def _typed(kind: type[Spider], name: str, value: Any) -> Any:
    """Convert text from the command line by the spider's annotation, or its default's type."""
    annotations = _annotations(kind)
    default = getattr(kind, name, None)
    if name not in annotations and not hasattr(kind, name):
        if name not in inspect.signature(kind.__init__).parameters and (
            hint := suggestion(name, annotations)
        ):
            raise UsageError(f"{kind.__name__} has no argument {name!r}.{hint}")
        return value
    annotation = annotations.get(
        name, type(default) if isinstance(default, int | float | list) else None
    )
    if not isinstance(value, str) or annotation is None:
        return value
    try:
        adapter = TypeAdapter(annotation)
        if value.lstrip().startswith(("[", "{")) and annotation is not str:
            return adapter.validate_json(value)
        is_collection = any(
            getattr(t, "__name__", "") in _COLLECTIONS
            for t in (annotation, *typing.get_args(annotation))
        )
        return adapter.validate_python(
            [part.strip() for part in value.split(",")] if is_collection else value
        )
    except ValidationError as error:
        raise UsageError(f"-a {name}: {error.errors()[0]['msg']}.") from None
    except PydanticUserError:  # a type that text cannot become
        return value


def _annotations(kind: type[Spider]) -> dict[str, Any]:
    found: dict[str, Any] = {"start_urls": list[str], "allowed_domains": list[str]}
    own = [base for base in reversed(kind.__mro__) if not base.__module__.startswith("crawler.")]
    holders: list[Any] = [*own, kind.__init__]
    for holder in holders:
        try:
            found |= inspect.get_annotations(holder, eval_str=True)
        except NameError:  # it names something that is imported only for type checkers
            continue
    return found
