"""An item log in memory, and a reader for each format."""

import asyncio
import csv
import gzip
import io
import json
import sqlite3
from contextlib import closing

from crawler.outputs import Outputs, Target

TEXT = [".jsonl", ".jsonl.gz", ".json", ".json.gz", ".csv", ".csv.gz", ".tsv"]
ADDABLE = [*TEXT, ".sqlite"]
ALL = [*ADDABLE, ".parquet", ".xlsx"]


class Log:
    def __init__(self, items=(), batch=3):
        self.items = []
        self.checkpoints = {}
        self.batch = batch
        self.add(items)

    def add(self, items):
        self.items += [json.dumps(item, separators=(",", ":")) for item in items]

    async def items_after(self, position):
        return self.items[position : position + self.batch]

    async def load_checkpoint(self, name):
        return json.loads(self.checkpoints.get(name, "null"))

    async def save_checkpoint(self, name, checkpoint):
        self.checkpoints[name] = json.dumps(checkpoint)


def numbered(start, stop):
    return [{"n": n} for n in range(start, stop)]


def run(log, *paths, replace=False, finished=True, during=None, formats=None):
    """One run of a job. `during` is awaited with the outputs once they have caught up."""

    async def crawl():
        outputs = Outputs([Target(str(path), replace) for path in paths], log, formats or {})
        await outputs.open()
        try:
            await outputs.catch_up()
            if during:
                await during(outputs)
        finally:
            unwritten = await outputs.close(finished)
        return unwritten

    return asyncio.run(crawl())


def read(path):
    kind = path.suffixes[0]
    if kind == ".sqlite":
        with closing(sqlite3.connect(path)) as database:
            database.row_factory = sqlite3.Row
            exists = database.execute("PRAGMA table_info(items)").fetchall()
            return list(map(dict, database.execute("SELECT * FROM items"))) if exists else []
    if kind == ".parquet":
        import pyarrow.parquet

        return pyarrow.parquet.ParquetFile(path).read().to_pylist()
    if kind == ".xlsx":
        import openpyxl

        sheets = [list(sheet.values) for sheet in openpyxl.load_workbook(path)]
        return [dict(zip(rows[0], row, strict=True)) for rows in sheets for row in rows[1:]]
    data = path.read_bytes()
    text = (gzip.decompress(data) if path.suffix == ".gz" else data).decode("utf-8-sig")
    if kind == ".json":
        return json.loads(text)
    if kind == ".jsonl":
        return [json.loads(line) for line in text.splitlines()]
    delimiter = "\t" if kind == ".tsv" else ","
    return list(csv.DictReader(io.StringIO(text, newline=""), delimiter=delimiter))


def numbers(path):
    return [int(item["n"]) for item in read(path)]
