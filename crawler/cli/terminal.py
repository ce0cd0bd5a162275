"""Lets a crawl outlive its terminal, as when an SSH connection drops."""

import io
import signal
import sys
from collections.abc import Buffer
from typing import TextIO


class _Messages(io.FileIO):
    """A descriptor that drops what it cannot write. No crawl should fail for a lost message."""

    def write(self, data: Buffer, /) -> int:
        try:
            return super().write(data)
        except OSError:
            return memoryview(data).nbytes


def outlive(stdout_has_items: bool) -> None:
    """Ignore a hangup and failed messages. Items that cannot be written remain an error."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    sys.stderr = _for_messages(sys.stderr)
    if sys.stdout.isatty() and not stdout_has_items:
        sys.stdout = _for_messages(sys.stdout)


def _for_messages(stream: TextIO) -> TextIO:
    stream.flush()
    raw = io.BufferedWriter(_Messages(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(raw, stream.encoding, stream.errors, line_buffering=True)
