import json
import math
import sys
from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import pytest
from pydantic import BaseModel, HttpUrl

from crawler.store.values import decode, encode


class Colour(Enum):
    RED = 1


class Point(NamedTuple):
    x: int


@dataclass(frozen=True, slots=True)
class Doubled:
    n: int

    def __post_init__(self):
        object.__setattr__(self, "n", self.n * 2)


class Product(BaseModel, extra="allow"):
    url: HttpUrl
    parts: list[Doubled] = []


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 2**80, math.inf, "\ud800\0中", b"\xff"],
        {"$type": "bytes", "value": "not base64"},
        {1: (2, {3}), (4,): frozenset({5})},
        [date(2020, 1, 2), time(3, 4), datetime(2020, 1, 2, 3, tzinfo=UTC), timedelta(-1, 2, 3)],
        [Decimal("1.10"), uuid4(), Path("a/b"), Colour.RED, Point(1), Doubled(1)],
        [Counter("aab"), defaultdict(list, a=[1]), deque([1], maxlen=3)],
        Product(url="http://a.test", parts=[Doubled(2)], extra=(1,)),
    ],
    ids=range(7),
)
def test_values_come_back_as_they_went_in(value):
    back = decode(json.loads(json.dumps(encode(value))))
    assert back == value and repr(back) == repr(value)


def test_what_cannot_be_stored_says_what_to_do():
    @dataclass
    class Local:
        pass

    with pytest.raises(TypeError, match="top of a module"):
        encode(Local())
    with pytest.raises(TypeError, match="dataclasses or pydantic models"):
        encode({"f": print})


@pytest.mark.parametrize("name", ["builtins:print", "subprocess:Popen", "this:s"])
def test_reading_imports_nothing_and_calls_nothing(name):
    with pytest.raises(LookupError):
        decode({"$type": name, "value": "x"})
    assert "this" not in sys.modules
