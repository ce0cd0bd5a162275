"""A file that is built when the crawl stops, and changes in one rename or not at all.

The draft goes to disk, then a checkpoint that describes both it and the file it replaces, and then
comes the rename. Whichever of the two a crash leaves, the checkpoint says which items it holds.
"""

import os
import shutil
from asyncio import to_thread
from typing import NamedTuple

from crawler import durable
from crawler.outputs import disk
from crawler.outputs.base import FileOutput, ItemLog, Refused, Target, Unwritten
from crawler.outputs.formats import Format
from crawler.outputs.items import Items


class Version(NamedTuple):
    size: int
    crc: int
    position: int = 0  # The last item in it; 0 if it holds none of this job's.
    rejected: tuple[tuple[int, str], ...] = ()
    disposable: bool = False  # It is to be replaced, not added to.
    is_own: bool = False  # It holds nothing but this job's items.


class BatchOutput(FileOutput):
    def __init__(self, target: Target, log: ItemLog, format: Format) -> None:
        super().__init__(target, log)
        self._format = format
        self._draft = disk.beside(self.path, "draft")
        self._versions: list[Version] = []

    async def open(self) -> None:
        self._versions = [Version(*saved) for saved in await self.load_checkpoint() or ()]
        self.position = (await to_thread(self._inspect)).position

    async def close(self, finished: bool) -> list[Unwritten]:
        version = await to_thread(self._inspect)
        if self._versions and not version.size and self._versions[0].size:
            self.note_missing()
        if self.is_outdated and (version.is_own or version.disposable):
            version = await self._rebuild(version._replace(disposable=True))
            self.is_outdated = False
        if await self.log.items_after(version.position) or (finished and not self.path.exists()):
            version = await self._rebuild(version)
        return [Unwritten(position, self.target.path, why) for position, why in version.rejected]

    def _inspect(self) -> Version:
        """The version that is there now. Refuses one that cannot be built on."""
        if self._format.in_use(self.path):
            raise Refused(f"Another program has {self.target.path} open. Close it there first.")
        size = disk.size_of(self.path)
        if not size:
            return Version(0, 0, disposable=True)
        crc = disk.checksum(self.path, 0, size)
        for version in self._versions:
            if (version.size, version.crc) == (size, crc):
                return version
        if self._versions:
            raise self.edited()
        if not self.target.replace:
            try:
                with disk.reading(self.path, self.gzipped) as earlier:
                    self._format.check(earlier)
            except ValueError as error:
                raise self.cannot_add(error) from error
        return Version(size, crc, disposable=self.target.replace)

    async def _rebuild(self, old: Version) -> Version:
        items = Items(self.log, after=0 if old.disposable else old.position)
        try:
            new = await to_thread(self._write_draft, old, items)
            await self.save_checkpoint([list(new), list(old)])
            await to_thread(self._publish)
        finally:
            items.abandoned = True  # If we were cancelled, the thread stops at its next batch.
            self._draft.unlink(missing_ok=True)
        return new

    def _write_draft(self, old: Version, items: Items) -> Version:
        before = disk.stamp(self.path)
        durable.make_folder(self.path.parent)
        self._draft.unlink(missing_ok=True)
        with disk.writing(self._draft, self.gzipped) as file:
            if self.path.exists():
                shutil.copymode(self.path, self._draft)
            if old.disposable:
                self._format.write(file, items)
            else:
                with disk.reading(self.path, self.gzipped) as earlier:
                    self._format.add(earlier, file, items)
        durable.sync(self._draft)
        if disk.stamp(self.path) != before or self._format.in_use(self.path):
            raise Refused(f"Another program changed {self.target.path} as it was being built.")
        size = disk.size_of(self._draft)
        return Version(
            size,
            disk.checksum(self._draft, 0, size),
            items.end,
            (*(() if old.disposable else old.rejected), *items.rejected.items()),
            disposable=not self._format.can_add,
            is_own=old.disposable or old.is_own,
        )

    def _publish(self) -> None:
        os.replace(self._draft, self.path)
        durable.sync(self.path.parent)
