"""Makes a spider from its class and its arguments, and catches the usual slips in both."""

import contextlib
import copy
import inspect
import re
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
_FRAMEWORKS = frozenset(dir(Spider))
_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
_SCRAPYS = {
    "from_crawler": "__init__, where self.settings is set already",
    "update_settings": "custom_settings",
    "download_delay": 'custom_settings = {"delay": ...}',
    "max_concurrent_requests": 'custom_settings = {"concurrency": ...}',
}


def create_spider(kind: type[Spider], settings: Settings, arguments: Mapping[str, Any]) -> Spider:
    values = {name: _typed(kind, name, value) for name, value in arguments.items()}
    parameters = usercode.parameters_of(kind.__init__)
    for name, each in list(parameters.items())[1:]:
        is_needed = each.default is each.empty and each.kind in _NAMED
        if is_needed and name not in values:
            raise UsageError(f"{kind.__name__} needs an argument: -a {name}=...")
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    spider = kind.__new__(kind)
    spider.settings, spider.cookies, spider.stats = settings, CookieJars(), Stats()
    spider.state = {} if kind.state is Spider.state else copy.deepcopy(spider.state)
    vars(spider).update({k: v for k, v in values.items() if k not in parameters})
    try:
        kind.__init__(spider, **{k: v for k, v in values.items() if takes_any or k in parameters})
    except (Exception, SystemExit) as error:
        raise UsageError(f"Cannot create {kind.__name__}. {usercode.one_line(error)}") from error
    _check(spider, kind)
    return spider


def allowed_hosts(spider: Spider) -> frozenset[str]:
    try:
        return frozenset(map(urls.host_as_typed, spider.allowed_domains or ()))
    except ValueError, AttributeError:
        given = spider.allowed_domains
        raise UsageError(f"allowed_domains holds something that is no domain: {given!r}") from None


def _check(spider: Spider, kind: type[Spider]) -> None:
    for name in ("start_urls", "allowed_domains"):
        if isinstance(value := getattr(spider, name), str):
            raise UsageError(f"{name} must be a list: {name} = [{value!r}]")
    for name, ours in _SCRAPYS.items():
        if hasattr(kind, name):
            raise UsageError(
                f"{kind.__name__}.{name} is Scrapy's, and would be ignored. Use {ours}."
            )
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
    return all(p.default is not p.empty for p in usercode.parameters_of(method).values())


def _starts_itself(kind: type[Spider]) -> bool:
    return hasattr(kind, "start") or kind.start_requests is not Spider.start_requests


def _typed(kind: type[Spider], name: str, value: Any) -> Any:
    """Convert text from the command line by the spider's annotation, or its default's type."""
    annotations = _annotations(kind)
    if name not in annotations:
        if not _is_mentioned(kind, name) and (hint := suggestion(name, annotations)):
            raise UsageError(f"{kind.__name__} has no argument {name!r}.{hint}")
        return value
    annotation = annotations[name]
    if not isinstance(value, str) or annotation is None:
        return value
    types = (annotation, *typing.get_args(annotation))
    is_collection = any(getattr(each, "__name__", "") in _COLLECTIONS for each in types)
    is_text = annotation in (str, str | None)
    try:
        adapter = TypeAdapter(annotation)
        if value.lstrip().startswith(("[", "{")) and not is_text:
            return adapter.validate_json(value)
        return adapter.validate_python(
            [part.strip() for part in value.split(",") if part.strip()] if is_collection else value
        )
    except ValidationError as error:
        raise UsageError(f"-a {name}: {error.errors()[0]['msg']}.") from None
    except PydanticUserError:  # a type that text cannot become
        return value


def _annotations(kind: type[Spider]) -> dict[str, Any]:
    """Every argument that the spider declares, with its type, or None where it has none."""
    own = [base for base in reversed(kind.__mro__) if not base.__module__.startswith("crawler.")]
    defaults = {name: getattr(kind, name) for name in dir(kind) if not name.startswith("_")}
    for each in list(usercode.parameters_of(kind.__init__).values())[1:]:
        if each.kind in _NAMED:
            defaults[each.name] = None if each.default is each.empty else each.default
    found: dict[str, Any] = {
        name: type(default) if isinstance(default, int | float | list) else None
        for name, default in defaults.items()
        if name not in _FRAMEWORKS and not callable(default)
    }
    found |= {"start_urls": list[str], "allowed_domains": list[str]}
    holders: list[Any] = [*own, kind.__init__]
    for holder in holders:
        with contextlib.suppress(NameError):  # it names what is imported only for type checkers
            found |= inspect.get_annotations(holder, eval_str=True)
    return {name: annotation for name, annotation in found.items() if name != "return"}


def _is_mentioned(kind: type[Spider], name: str) -> bool:
    """A spider may read an argument that it does not declare, with getattr or from **kwargs."""
    try:
        return hasattr(kind, name) or bool(
            re.search(rf"\b{re.escape(name)}\b", inspect.getsource(kind))
        )
    except OSError, TypeError:  # typed at a prompt
        return False
