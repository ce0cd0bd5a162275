"""A format turns items into bytes, and knows nothing of crashes, checkpoints or the event loop."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import BinaryIO

from crawler.outputs.items import Items


class Format(ABC):
    """Subclass it and define `write`. Its methods run in a thread, so they may block."""

    @abstractmethod
    def write(self, file: BinaryIO, items: Items) -> None:
        """Write a whole file."""

    def add(self, earlier: BinaryIO, file: BinaryIO, items: Items) -> None:
        """Optional: write a whole file that holds what `earlier` does, and then the items."""
        raise NotImplementedError

    def check(self, earlier: BinaryIO) -> None:
        """Raise ValueError, with the reason, if `add` could not build on this file."""
        if not self.can_add:
            raise ValueError("it exists, and files of this format can only be written whole")

    def in_use(self, path: Path) -> bool:
        """Whether another program is using the file in a way that replacing it would break."""
        return False

    @property
    def can_add(self) -> bool:
        return type(self).add is not Format.add
