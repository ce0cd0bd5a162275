"""What every output has: a place, the log that it follows, and a checkpoint in that log."""

import logging
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

logger = logging.getLogger("crawler")

STDOUT = "-"


class ItemLog(Protocol):
    """Items numbered from 1, each a compact JSON object, and durable before they are seen."""

    async def items_after(self, position: int) -> list[str]:
        """A bounded batch that starts with item `position + 1`; empty at the end."""

    async def load_checkpoint(self, name: str) -> Any:
        """None if it was never saved."""

    async def save_checkpoint(self, name: str, checkpoint: Any) -> None:
        """Durable on return."""


@dataclass(frozen=True)
class Target:
    """An absolute path, or "-" for standard output. `replace` is -O."""

    path: str
    replace: bool = False


@dataclass(frozen=True)
class Unwritten:
    """An item that one output's format cannot hold."""

    position: int
    path: str
    reason: str


class Refused(Exception):
    """Writing would damage what is there. The message says what to do."""


class Output(ABC):
    position = 0
    is_outdated = False  # items have changed in the log since it took them

    def __init__(self, target: Target, log: ItemLog) -> None:
        self.target = target
        self.log = log

    @abstractmethod
    async def open(self) -> None: ...

    @abstractmethod
    async def close(self, finished: bool) -> list[Unwritten]: ...


class Stream(Output):
    """An output that is written as the crawl goes."""

    @abstractmethod
    async def advance(self) -> bool:
        """Write the next batch, and say whether there was one."""


class FileOutput(Output):
    def __init__(self, target: Target, log: ItemLog) -> None:
        super().__init__(target, log)
        self.path = Path(target.path).resolve()
        self.gzipped = target.path.lower().endswith(".gz")
        self._replacing = target.replace
        # The bare name, so that the checkpoint is found when a project has moved.
        self._checkpoint_name = f"output {self.path.name}"

    async def load_checkpoint(self) -> Any:
        """None if the job has not written this file, or has yet to replace it."""
        checkpoints = await self.log.load_checkpoint(self._checkpoint_name) or {}
        moved = (each for path, each in checkpoints.items() if not Path(path).parent.exists())
        saved = checkpoints.get(str(self.path)) or next(moved, None)
        if saved is None or (self.target.replace and not saved["replaced"]):
            return None
        self._replacing = saved["replaced"]
        return saved["mark"]

    async def save_checkpoint(self, checkpoint: Any) -> None:
        checkpoints = await self.log.load_checkpoint(self._checkpoint_name) or {}
        checkpoints[str(self.path)] = {"mark": checkpoint, "replaced": self._replacing}
        await self.log.save_checkpoint(self._checkpoint_name, checkpoints)

    def note_missing(self) -> None:
        logger.warning("%s was moved, deleted or emptied; writing it again whole.", self.path)

    def edited(self) -> Refused:
        return Refused(
            f"{self.target.path} has changed since this job wrote it. "
            "Move it away, and the job writes it again whole; or name another output."
        )

    def cannot_add(self, why: object) -> Refused:
        return Refused(
            f"Cannot add to {self.target.path}: {why}. Replace it with -O, or name another output."
        )
