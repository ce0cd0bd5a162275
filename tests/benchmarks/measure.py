"""Times a whole process, start-up included."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass

CRAWLER = [sys.executable, "-m", "crawler"]


@dataclass
class Usage:
    code: int
    seconds: float
    megabytes: float  # the peak of the largest process


def measure(command, folder, **options):
    began = time.monotonic()
    with open(folder / "log", "a") as log:
        process = subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options
        )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return Usage(process.returncode, time.monotonic() - began, usage.ru_maxrss / 1024)


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*names):
    print_row(*names)
    print_row(*["---"] * len(names))
