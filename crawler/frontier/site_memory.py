"""What was learnt of each site's limits, kept beyond the job in a small file for each domain.

Deleting a file erases that memory.
"""

import json
import logging
import os
import time
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from crawler import home
from crawler.limits.limiter import Limiter

logger = logging.getLogger("crawler")

FORMAT = 1
KEPT_FOR = 30 * 24 * 3600  # seconds from when the site last pushed back
REMEMBERED = "remembered"  # the kind of count that names the domains which a memory holds back


class Lesson(NamedTuple):
    pushed_at: float  # when the site last lowered a limit, on the wall clock
    learnt: dict[str, float]


def place_of(domain: str) -> Path:
    """A domain's file, from the project's root."""
    return Path(home.NAME, "limits", f"{home.file_name(domain)}.json")


class SiteMemory:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._has_warned = False

    def recall(self, domain: str) -> Lesson | None:
        path = self._root / place_of(domain)
        if path.name not in self._names:
            return None
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] > FORMAT:
                raise ValueError("a later crawler has written it")
            learnt = {name: float(value) for name, value in stored["learnt"].items()}
            Limiter(1).restore(learnt)  # which raises if something is missing
            if time.time() - stored["pushed_at"] < KEPT_FOR:
                return Lesson(stored["pushed_at"], learnt)
            path.unlink()
        except FileNotFoundError:
            pass
        except (
            OSError,
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            ArithmeticError,
        ) as error:
            logger.warning("%s cannot be read (%r), so that limit is learnt anew.", path, error)
        return None

    def keep(self, domain: str, lesson: Lesson | None) -> None:
        """Store a lesson, or erase the last. It blocks."""
        path = self._root / place_of(domain)
        try:
            if lesson is None:
                path.unlink(missing_ok=True)
                return
            home.create(self._root)
            path.parent.mkdir(exist_ok=True)
            draft = path.with_suffix(f".{os.getpid()}-{id(self)}")
            draft.write_text(json.dumps({"format": FORMAT} | lesson._asdict()))
            draft.replace(path)
        except OSError as error:
            if not self._has_warned:
                self._has_warned = True
                logger.warning("The next job will not know this site's limit: %s", error)

    @cached_property
    def _names(self) -> set[str]:
        """The files, listed once: a broad crawl meets many domains, and remembers few."""
        return {path.name for path in (self._root / place_of("")).parent.glob("*.json")}
