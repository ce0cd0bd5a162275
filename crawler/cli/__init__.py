"""The `crawler` command."""

import gc
import io
import os
import sys

from crawler.errors import CannotContinue, UsageError
lazy from crawler.cli.commands import app
lazy from crawler.reporting.text import harmless


def main() -> None:
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every locale can show every page
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="crawler")
    except (UsageError, CannotContinue) as error:
        print(harmless(str(error)), file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 3)
    except BrokenPipeError:  # as with `| head`
        os._exit(141)
