"""Values as people write them: "30/min", "2h", one name or a list."""

import contextlib
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field

from crawler.http.headers import TOKEN

_UNITS = {
    "ms": 0.001,
    **dict.fromkeys(["", "s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hour", "hours"], 3600),
    **dict.fromkeys(["d", "day", "days"], 86400),
}


def _no_boolean(value: Any) -> Any:
    if isinstance(value, bool):  # pydantic would take true for 1
        raise ValueError("write a number")
    return value


def _share(value: Any) -> float:
    text = str(value).strip()
    with contextlib.suppress(ValueError):
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if 0 <= share <= 1:
            return share
    raise ValueError('write a share from 0 to 1, such as 0.05 or "5%"')


def _one_line(text: str) -> str:
    if not text.strip():
        raise ValueError("write a value, or leave the key out")
    if re.search(r"[\x00-\x1f\x7f]", text):  # "C:\temp\new" holds a tab and a line break
        raise ValueError("write it on one line, and in single quotes if it has backslashes")
    return text


def _transport(name: str) -> str:
    if name not in ("aiohttp", "httpx") and not re.search("[.:]", name):
        raise ValueError('write "aiohttp", "httpx", or your own as "folder.module.Name"')
    return name


def _seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"(\d*\.?\d+)?\s*([a-z]*)", value.strip().lower())
    if not match or not match[0] or match[2] not in _UNITS:
        raise ValueError('write a number of seconds, or a time such as "90s", "10min" or "2h"')
    return float(match[1] or 1) * _UNITS[match[2]]


def _per_second(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    count, _, period = value.replace(" per ", "/").partition("/")
    try:
        return float(count) / float(_seconds(period or "s"))
    except ValueError, ZeroDivisionError:
        raise ValueError('write a rate such as "5/s" or "30/min"') from None


def _header_lines(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not TOKEN.fullmatch(name) or not value.isprintable():
            raise ValueError(f"{name!r} cannot be sent: look for a space, colon or line break")
    return headers


def proxy_url(text: str) -> str:
    url = text if "://" in text else f"http://{text}"
    if not re.fullmatch(r"(https?|socks5h?)://(.+@)?([\w.-]+|\[[\da-f:]+\])(:\d+)?/?", url):
        raise ValueError("write a proxy as http://, https:// or socks5://user:password@host:port")
    return url


_listed = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
_number = BeforeValidator(_no_boolean)

Count = Annotated[int, _number]
Share = Annotated[float, BeforeValidator(_share)]
Size = Annotated[ByteSize, _number]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_seconds), _number]
Rate = Annotated[float, Field(gt=0), BeforeValidator(_per_second), _number]
Text = Annotated[str, AfterValidator(_one_line)]
Transport = Annotated[str, AfterValidator(_transport)]
Names = Annotated[tuple[Text, ...], _listed]
Proxies = Annotated[tuple[Annotated[str, AfterValidator(proxy_url)], ...], _listed]
Headers = Annotated[dict[str, str], AfterValidator(_header_lines)]
