"""Values as people write them: "30/min", "2h", one name or a list."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

_UNITS = {
    **dict.fromkeys(["ms"], 0.001),
    **dict.fromkeys(["", "s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hour", "hours"], 3600),
    **dict.fromkeys(["d", "day", "days"], 86400),
}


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
    count, _, period = value.partition("/")
    try:
        return float(count) / float(_seconds(period or "s"))
    except (ValueError, ZeroDivisionError):
        raise ValueError('write a rate such as "5/s" or "30/min"') from None


def _header_lines(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) or not value.isprintable():
            raise ValueError(f"{name!r} cannot be sent: look for a space, colon or line break")
    return headers


def proxy_url(text: str) -> str:
    url = text if "://" in text else f"http://{text}"
    if not re.fullmatch(r"(https?|socks5h?)://(\S+@)?([\w.-]+|\[[\da-f:]+\])(:\d+)?/?", url):
        raise ValueError("write a proxy as http://, https:// or socks5://user:password@host:port")
    return url


_listed = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)

Seconds = Annotated[float, BeforeValidator(_seconds), Field(ge=0, allow_inf_nan=False)]
Rate = Annotated[float, BeforeValidator(_per_second), Field(gt=0)]
Names = Annotated[tuple[str, ...], _listed]
Proxies = Annotated[tuple[Annotated[str, AfterValidator(proxy_url)], ...], _listed]
Headers = Annotated[dict[str, str], AfterValidator(_header_lines)]
