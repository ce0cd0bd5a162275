"""A job's metadata: what the job is, and where it stands. Each value is stored as JSON."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

LIMIT_REACHED = "--limit"  # the reason of that kind of early close


class Closing(NamedTuple):
    """Why a job ends before its queue is empty."""

    reason: str
    is_error: bool


@dataclass(frozen=True)
class Key[T]:
    name: str
    # Given the stored value, or None where there is none, it returns what `Store.get` does.
    read: Callable[[Any], T] = lambda stored: stored


def _list(stored: Any) -> list[Any]:
    return list(stored or ())


def _dict(stored: Any) -> dict[str, Any]:
    return dict(stored or {})


ID = Key[str | None]("id")  # from --job
STARTED = Key[str]("started")
ARGUMENTS = Key[dict[str, str]]("arguments", _dict)
WITHHELD = Key[list[str]]("withheld", _list)  # names of the arguments that are not stored
ARGUMENTS_DIGEST = Key[str]("arguments_digest")
FINGERPRINT = Key[str]("fingerprint")  # of the code and the URL list
URL_LIST = Key[list[str | None]]("urls", lambda stored: stored or [None, None])  # path, column
LIMIT = Key[int | None]("limit")
OUTPUTS = Key[list[str]]("outputs", _list)
THRESHOLDS = Key[dict[str, Any]]("thresholds", _dict)  # the settings that decide the exit code

CLOSING = Key[Closing | None]("closing", lambda stored: stored and Closing(*stored))
UNFETCHED_CAUSE = Key[str | None]("rest")  # once set, queued requests count as skipped for this
# By a token of each process that has yet to close its pipelines: those among them without flush().
UNFLUSHED = Key[dict[str, list[str]]]("unflushed", _dict)
OUTDATED = Key[dict[str, int]]("outdated", _dict)  # by output: items that were mended after it
FAULTS = Key[list[str]]("faults", _list)
FINISHED = Key[float | None]("finished")  # when
ABANDONED = Key[bool]("abandoned", bool)


def targets(host: str | None) -> Key[list[tuple[str, bool]] | None]:
    """The -o and -O of a command. On a shared store, each machine has its own."""
    return Key(f"targets {host}" if host else "targets")


def checkpoint(host: str | None, output: str) -> Key[Any]:
    """How far an output has followed the item log."""
    return Key(f"mark {host} {output}" if host else f"mark {output}")
