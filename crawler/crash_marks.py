"""A small file that says which page each thread is working on, and outlasts the process.

It is mapped into memory, so a mark costs no system call. The process locks it, and deletes it as it
ends. So an unlocked file is that of a process which has died, and names the pages that it died on.
"""

import contextlib
import fcntl
import mmap
import os
import threading
import uuid
from pathlib import Path

_SLOTS, _SLOT_BYTES = 512, 8


class CrashMarks:
    def __init__(self, folder: Path) -> None:
        """Where the folder cannot be written, the marks are kept in memory alone."""
        self._path = folder / f"{uuid.uuid4().hex}.marks"
        self._held = contextlib.ExitStack()
        self._slots: dict[int, int] = {}  # by thread
        self._assigning = threading.Lock()
        memory: mmap.mmap | bytearray = bytearray(_SLOTS * _SLOT_BYTES)
        with contextlib.suppress(OSError):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            file = self._held.enter_context((draft := self._path.with_suffix("")).open("w+b", 0))
            fcntl.flock(file, fcntl.LOCK_EX)
            if file.write(memory) == len(memory):
                memory = mmap.mmap(file.fileno(), 0, trackfd=False)
            draft.rename(self._path)
        self._requests = memoryview(memory).cast("q")

    def set(self, thread: int, request: int) -> None:
        """Mark a thread as working on a request, or with 0 on none."""
        try:
            self._requests[self._slots[thread]] = request
        except KeyError:
            with self._assigning:
                self._slots[thread] = len(self._slots) % _SLOTS
            self.set(thread, request)

    def close(self) -> None:
        with self._held, contextlib.suppress(OSError):
            self._path.unlink()
            self._path.parent.rmdir()


def collect(folder: Path) -> list[int]:
    """The requests that processes have died on, once for each death. Their files are deleted."""
    requests: list[int] = []
    for path in folder.glob("*.marks"):
        with contextlib.suppress(OSError), path.open("rb") as file:  # its process may be alive
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            data = file.read().ljust(_SLOTS * _SLOT_BYTES, b"\0")
            os.unlink(path)
            requests += set(memoryview(data).cast("q")) - {0}
    return requests
