"""The command, run in this process: it shows the same as a subprocess, in a tenth of the time."""

import gc
import importlib
import logging
import signal
import sys

import pytest

from crawler.cli import console, main
from tests.project import Finished

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGALRM, signal.SIGURG)


def forget_project_modules():
    for name in list(sys.modules):
        if name.partition(".")[0] in ("spiders", "pipelines") or name.startswith("spider_"):
            del sys.modules[name]
    importlib.invalidate_caches()


@pytest.fixture(name="here")
def inside_the_project(project, monkeypatch):
    """The project, as the working folder, with modules that no other test's shadow."""
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(sys, "path", [str(project.root), *sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # files change within a second
    forget_project_modules()
    yield project
    forget_project_modules()


@pytest.fixture(name="cli")
def command_in_process(here, monkeypatch, capfd):
    def run(*words):
        monkeypatch.setattr(sys, "argv", ["crawler", *map(str, words)])
        handlers, level = [signal.getsignal(each) for each in _SIGNALS], logging.root.level
        thresholds = gc.get_threshold()
        forget_project_modules()
        capfd.readouterr()
        try:
            with pytest.raises(SystemExit) as ending:
                main()
        finally:
            for each, handler in zip(_SIGNALS, handlers, strict=True):
                signal.signal(each, handler)
            for log in [h for h in logging.root.handlers if isinstance(h, console.Log)]:
                logging.root.removeHandler(log)
                log.close()
            logging.root.setLevel(level)
            gc.unfreeze()
            gc.set_threshold(*thresholds)
        return Finished(ending.value.code, *capfd.readouterr())

    return run
