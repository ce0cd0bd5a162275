"""What a site says about its limits. A header that makes no sense says nothing."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime

lazy import httpx

PREFIXES = ("ratelimit-", "x-ratelimit-", "x-rate-limit-")
# No quota lasts for thirty years, so a number this large is a point in time.
EPOCH_SECONDS = 1e9
EPOCH_MILLISECONDS = 1e12

_QUOTED = re.compile(r'"[^"]*"')
_PARAMETER = re.compile(r"(\w+)\s*=\s*([^\s,;]+)")


@dataclass(frozen=True, slots=True)
class Quota:
    """The site takes `remaining` more requests within the next `reset` seconds."""

    remaining: int
    reset: float


def retry_after(headers: httpx.Headers, wall_now: float) -> float | None:
    """The seconds to wait. A date in the past is no wait."""
    value = headers.get("retry-after", "")
    if (seconds := _number(value)) is not None:
        return seconds
    if (moment := _date(value)) is not None:
        return _seconds_until(moment, headers, wall_now)
    return None


def read_quota(headers: httpx.Headers, wall_now: float) -> Quota | None:
    """The quota that runs out first, of all that the response names.

    One that a cache has kept is out of date, and counts as none.
    """
    if _number(headers.get("age", "")):
        return None
    quotas = []
    for remaining, reset in _stated_quotas(headers):
        count, seconds = _number(remaining), _reset(reset, headers, wall_now)
        if count is not None and seconds is not None:
            quotas.append(Quota(int(count), seconds))
    return min(quotas, key=lambda quota: (quota.remaining, -quota.reset), default=None)


def _stated_quotas(headers: httpx.Headers) -> Iterator[tuple[str, str]]:
    """Each pair of remaining and reset, as text; empty where it is missing."""
    field = _QUOTED.sub("", headers.get("ratelimit", ""))
    older = dict(_PARAMETER.findall(field))  # limit=100, remaining=5, reset=30
    yield older.get("remaining", ""), older.get("reset", "")
    for policy in field.split(","):  # "minute";r=5;t=30, "day";r=900;t=7200
        structured = dict(_PARAMETER.findall(policy))
        yield structured.get("r", ""), structured.get("t", "")
    for prefix in PREFIXES:
        reset = headers.get(prefix + "reset-after") or headers.get(prefix + "reset", "")
        yield headers.get(prefix + "remaining", ""), reset


def _reset(value: str, headers: httpx.Headers, wall_now: float) -> float | None:
    number = _number(value)
    if number is None:
        moment = _date(value)
    elif number < EPOCH_SECONDS:
        return number
    else:
        moment = number if number < EPOCH_MILLISECONDS else number / 1000
    return None if moment is None else _seconds_until(moment, headers, wall_now)


def _seconds_until(moment: float, headers: httpx.Headers, wall_now: float) -> float:
    """The time left, on the site's clock where it shows one, since ours may differ."""
    site_now = _date(headers.get("date", ""))
    return max(0.0, moment - (wall_now if site_now is None else site_now))


def _number(value: str) -> float | None:
    try:
        # A header that was sent twice, by a proxy and by the site, arrives as "5, 5".
        number = float(value.partition(",")[0])
    except ValueError:
        return None
    return number if 0 <= number < math.inf else None


def _date(value: str) -> float | None:
    try:
        moment = parsedate_to_datetime(value)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except ValueError, OverflowError:
        return None
