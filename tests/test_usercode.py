import asyncio
import sys
from dataclasses import dataclass, field

from crawler.engine.watchdog import blocking_place


def test_a_generated_method_is_not_taken_for_user_code():
    """Or a stop would interrupt whichever of our own dataclasses was being made."""

    @dataclass
    class Record:
        place: str = field(default_factory=lambda: blocking_place(sys._getframe(1)))

    async def make():
        return Record()

    assert asyncio.run(make()).place.startswith("test_usercode.py:")
