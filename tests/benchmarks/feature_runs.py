"""One timed process, in a project of its own: our command, our library, or Scrapy."""

import csv
import json
import os
import pty
import resource
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

CONCURRENCY = 32
SCRAPY_SETTINGS = f"""
SPIDER_MODULES = ["spiders.features"]
CONCURRENT_REQUESTS = CONCURRENT_REQUESTS_PER_DOMAIN = {CONCURRENCY}
ROBOTSTXT_OBEY = True
LOG_LEVEL = "INFO"
TELNETCONSOLE_ENABLED = REMOTE_CONTROL_ENABLED = False
"""


@dataclass
class Timed:
    seconds: float
    cpu: float
    code: int
    log: str


@dataclass
class Run:
    spider: str
    output: str
    cache: bool
    job: bool

    def command(self):
        words = [sys.executable, "-m", "crawler", "crawl", self.spider, "-O", self.output]
        return words + ["--cache"] * self.cache + ["--job", "timed"] * self.job

    def library(self):
        options = {"output": self.output, "cache": self.cache} | (
            {"job": "timed"} if self.job else {}
        )
        spider = (
            f"next(s for s in vars(features).values() if getattr(s, 'name', 0) == {self.spider!r})"
        )
        code = f"import crawler; from spiders import features; crawler.run({spider}, **{options})"
        return [sys.executable, "-c", code]

    def scrapy(self, python):
        words = [python, "-m", "scrapy", "crawl", self.spider, "-O", self.output]
        return words + ["-s", "HTTPCACHE_ENABLED=1"] * self.cache + ["-s", "JOBDIR=job"] * self.job


def make_project(folder, authority):
    (folder / "spiders").mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("feature_spiders.py"), folder / "spiders/features.py")
    (folder / "scrapy.cfg").touch()  # marks the project's root, where the cache goes
    (folder / "scrapy_settings.py").write_text(SCRAPY_SETTINGS)
    settings = f"[domains.default]\nconcurrency = {CONCURRENCY}\nverify = '{authority}'\n"
    (folder / "settings.toml").write_text(settings)


def timed(words, folder, url, size, terminal=False):
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")} | {
        "BENCHMARK_URL": url,
        "BENCHMARK_SIZE": str(size),
        "SCRAPY_SETTINGS_MODULE": "scrapy_settings",
        "TERM": "xterm-256color",
    }
    reading, writing = pty.openpty() if terminal else os.pipe()
    streams = {"stdin": subprocess.DEVNULL, "stdout": writing, "stderr": writing}
    log, cpu, start = b"", _childrens_cpu(), time.perf_counter()
    with subprocess.Popen(words, cwd=folder, env=environment, **streams) as process:
        os.close(writing)
        with suppress(OSError):  # how a terminal says that its other end is closed
            while piece := os.read(reading, 2**16):
                log += piece
    seconds = time.perf_counter() - start
    os.close(reading)
    return Timed(seconds, _childrens_cpu() - cpu, process.returncode, log.decode(errors="replace"))


def count_items(path):
    match path.suffix:
        case ".jsonl":
            return path.read_bytes().count(b"\n")
        case ".json":
            return len(json.loads(path.read_bytes(), object_hook=bool))
        case ".csv":
            with path.open(newline="", encoding="utf-8") as file:
                return sum(1 for _ in csv.reader(file)) - 1
        case ".sqlite":
            with closing(sqlite3.connect(path)) as database:
                return database.execute("SELECT count(*) FROM items").fetchone()[0]
        case ".parquet":
            from pyarrow.parquet import read_metadata

            return read_metadata(path).num_rows
        case ".xlsx":
            from openpyxl import load_workbook

            with closing(load_workbook(path, read_only=True)) as book:
                return sum(sheet.max_row - 1 for sheet in book)


def _childrens_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
