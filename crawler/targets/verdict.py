"""What a redirect's target is, given what the job knows of it."""

from collections.abc import Collection
from enum import Enum, StrEnum, auto

GATE_SOURCES = 3  # different URLs that reach one page by temporary redirects
HOLD = 60.0  # seconds for which the items behind a temporary redirect wait for a verdict


class Gate(StrEnum):
    LOGIN = "a login page"
    CAPTCHA = "a captcha"
    COMMON = "the same page as other URLs"


class Verdict(Enum):
    PAGE = auto()  # it goes to the request's callback
    CONFIRMED = auto()  # the same, in place of a request that asked for it in its own right
    DUPLICATE = auto()  # it is requested in its own right, for that callback
    CLAIMED = auto()  # an earlier redirect has taken it to that callback
    CATCH_ALL = auto()
    GATE = auto()


def verdict(callback: str, asked_for_by: Collection[str], sources: int, is_gate: bool) -> Verdict:
    """The verdict on a target that does not show what it is.

    `asked_for_by` has the callbacks for which the job fetches it in its own right. `sources` is the
    number of URLs that have reached it by temporary redirects, and `is_gate` an earlier verdict.
    """
    if asked_for_by:
        return Verdict.DUPLICATE if callback in asked_for_by else Verdict.CATCH_ALL
    return Verdict.GATE if is_gate or sources >= GATE_SOURCES else Verdict.PAGE
