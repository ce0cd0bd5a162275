"""The real command on a pseudo-terminal."""

import contextlib
import os
import pty
import signal
import threading

import pytest

from tests.site import until


class Terminal:
    def __init__(self, project, *words):
        self._keys, screen = pty.openpty()
        self.process = project.start_crawl(*words, stdin=screen, stderr=screen)
        os.close(screen)
        self.shown = b""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def wait_for(self, text):
        until(lambda: text.encode() in self.shown)

    def type(self, keys):
        os.write(self._keys, keys.encode())

    def exit_code(self):
        code = self.process.wait(60)
        self._reader.join(60)
        os.close(self._keys)
        return code

    def _read(self):
        with contextlib.suppress(OSError):  # the process has gone
            while data := os.read(self._keys, 4096):
                self.shown += data


@pytest.fixture(autouse=True)
def capable_terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "100")


@pytest.mark.parametrize(("keys", "code", "jobs"), [("y\n", 0, 1), ("n\n", 0, 2), ("\x04", 130, 1)])
def test_a_doubtful_job_is_asked_about(cli, here, serve, keys, code, jobs):
    site = serve({"/": "<p>ok"})
    here.spider(site.url)
    assert cli("crawl", "shop", "-s", "max_time=0").code == 3
    here.spider(site.url, top="# edited")
    terminal = Terminal(here)
    terminal.wait_for("Resume it? (No starts again.)")
    terminal.type(keys)
    assert terminal.exit_code() == code
    assert len(list(here.root.glob(".crawler/jobs/shop/*/job.sqlite"))) == jobs


def test_the_live_view_leaves_standard_output_and_the_cursor_alone(project, serve):
    seen = threading.Event()
    site = serve({"/": lambda _: seen.wait(60) and "[/bold]\x1b]0;title\x07"})
    body = """
    def parse(self, response):
        self.logger.warning(response.text)
        print("mine")
        yield {"n": 1}
    """
    project.spider(site.url, body=body)
    terminal = Terminal(project)
    terminal.wait_for("held back by")
    seen.set()
    assert terminal.exit_code() == 0
    assert rb"[/bold]\x1b]0;title\x07" in terminal.shown
    assert terminal.shown.rindex(b"\x1b[?25h") > terminal.shown.rindex(b"\x1b[?25l")
    assert terminal.process.logs[0].read_text() == "mine\n"


@pytest.mark.parametrize(("term", "workers"), [("xterm", "1"), ("dumb", "2")])
def test_a_crawl_outlives_its_terminal(project, serve, monkeypatch, term, workers):
    monkeypatch.setenv("TERM", term)
    closed = threading.Event()
    site = serve({"/": lambda _: closed.wait(60) and "<p>ok"})
    body = """
    def parse(self, response):
        self.logger.warning("unseen")
        print("unseen")
        yield {"n": 1}
    """
    project.spider(site.url, body=body)
    ours, screen = pty.openpty()
    words = "--report", "report.json", "--workers", workers
    process = project.start_crawl(*words, stdout=screen, stderr=screen)
    os.close(screen)
    until(lambda: "/" in site.paths)
    os.close(ours)
    process.send_signal(signal.SIGHUP)
    closed.set()
    assert process.wait(60) == 0 and (project.root / "report.json").exists()
