"""Changes to files that a power cut cannot take back. These functions block."""

import os
from pathlib import Path


def sync(*paths: Path) -> None:
    """A new or renamed file is safe only once its folder has been synced too."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def make_folder(folder: Path) -> None:
    try:
        folder.stat()  # unlike exists(), this raises for a name that is too long
    except FileNotFoundError:
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync(folder.parent)
