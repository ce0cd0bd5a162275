"""Finds out whether a structure can be changed by some other way than through its owner."""

import dataclasses
import gc
import sys
from collections.abc import Hashable, Iterator
from typing import Any


def has_alias(owner: dict[str, Any], name: str) -> bool:
    """Whether anything but `owner[name]` refers to that value, or to a mutable part of it.

    An alias may be anywhere: in a helper object, a closure or a global. Only the reference counts
    show them all, and they err on the side of yes.
    """
    pending: list[Any] = [[owner[name]]]
    expected = _UNSHARED + 1  # the value itself is in that list too
    while pending:
        for part, references in _parts(pending.pop()):
            if references > expected and not isinstance(part, tuple):
                return True
            pending.append(part)
        expected = _UNSHARED
    return False


def _parts(value: Any) -> Iterator[tuple[Any, int]]:
    """The parts of a value that are mutable or may hold such, each with its reference count."""
    for part in gc.get_referents(value):
        if type(part) in (str, int, float) or isinstance(part, type):
            continue
        is_record = isinstance(part, tuple) or dataclasses.is_dataclass(part)
        if is_record or not isinstance(part, Hashable):
            references = sys.getrefcount(part)
            yield part, references


[(_, _UNSHARED)] = _parts([[]])  # the count of a part that only its parent refers to
