"""A worker process runs its parent's command, and is told on standard input which job to join.

This module loads quickly, so that workers can start while their parent is still importing.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from typing import NamedTuple

from crawler.errors import CannotContinue

Process = subprocess.Popen[bytes]

_IS_WORKER = "_CRAWLER_WORKER"


class Assignment(NamedTuple):
    job: str
    token: int  # the worker's first lease token


def start_ahead(count: int) -> list[Process]:
    """Start workers that wait for their assignment; none if this process is a worker itself."""
    return [] if _IS_WORKER in os.environ else [start() for _ in range(count)]


def start() -> Process:
    # Ctrl-C reaches the whole process group, but is for the parent to pass on. A worker inherits
    # this mask, which covers it from its first instruction.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        return subprocess.Popen(
            [sys.executable, *sys.orig_argv[1:]],
            env=os.environ | {_IS_WORKER: "1"},
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
    except OSError as error:
        raise CannotContinue(f"Cannot start a worker: {error.strerror}.") from None
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def assign(process: Process, job: str, token: int) -> None:
    assert process.stdin
    with contextlib.suppress(BrokenPipeError):  # it has died, as its exit code will show
        os.write(process.stdin.fileno(), f"{job} {token}".encode())


def assignment() -> Assignment | None:
    """Wait for this worker's assignment, and exit when the parent does. None in the parent."""
    if not os.environ.pop(_IS_WORKER, None):
        return None
    pipe = os.dup(0)

    def listen() -> bytes:
        """Read one short write, which arrives whole. Exit when the parent's end closes."""
        return os.read(pipe, 4096) or os._exit(3)

    job, _, token = listen().decode().rpartition(" ")
    threading.Thread(target=listen, daemon=True).start()
    return Assignment(job, int(token))
