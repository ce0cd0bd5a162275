"""A table `items` with a column for each field. Values are bound and names quoted, never run."""

import shutil
import sqlite3
from contextlib import closing
from itertools import chain, count
from pathlib import Path
from typing import Any, BinaryIO

from crawler.outputs import disk
from crawler.outputs.formats import Format
from crawler.outputs.items import Items, as_text

MAX_COLUMNS = 2000


class SqliteFormat(Format):
    def write(self, file: BinaryIO, items: Items) -> None:
        with closing(sqlite3.connect(file.name, isolation_level=None)) as database:
            (journal_mode,) = database.execute("PRAGMA journal_mode").fetchone()
            # The file is a draft, which a crash discards: it needs no journal on disk.
            database.executescript("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF; BEGIN")
            _insert(database, items)
            database.execute("COMMIT")
            database.execute(f"PRAGMA journal_mode = {journal_mode}")
            if not disk.size_of(Path(file.name)):
                database.execute("VACUUM")  # Gives a database with no table its header.

    def add(self, earlier: BinaryIO, file: BinaryIO, items: Items) -> None:
        shutil.copyfileobj(earlier, file)
        file.flush()
        self.write(file, items)

    def check(self, earlier: BinaryIO) -> None:
        address = Path(earlier.name).as_uri() + "?immutable=1"
        query = "SELECT type FROM sqlite_master WHERE name LIKE 'items' AND type != 'trigger'"
        try:
            with closing(sqlite3.connect(address, uri=True)) as database:
                (kind,) = database.execute(query).fetchone() or ("table",)
        except sqlite3.DatabaseError as error:
            raise ValueError("it is not an SQLite database") from error
        if kind != "table":
            raise ValueError("'items' in it is not a table")

    def in_use(self, path: Path) -> bool:
        # SQLite would apply the old file's journal to the new one, and corrupt it.
        return Path(f"{path}-wal").exists() or disk.size_of(Path(f"{path}-journal")) > 0


def _insert(database: sqlite3.Connection, items: Items) -> None:
    existing = [row[1] for row in database.execute("PRAGMA table_info(items)")]
    fields = items.columns(MAX_COLUMNS, taken=existing)
    columns = _column_names(fields, existing)
    # Columns have no declared type, so each value keeps its own.
    new = [_quoted(column) for column in columns if column not in existing]
    if existing:
        for column in new:
            database.execute(f"ALTER TABLE items ADD COLUMN {column}")
    elif new:
        database.execute(f"CREATE TABLE items ({', '.join(new)})")
    names, slots = ", ".join(map(_quoted, columns)), ", ".join("?" * len(columns))
    insert = f"INSERT OR ABORT INTO items ({names}) VALUES ({slots})"
    cursor = database.cursor()
    for row in items.rows(fields):
        try:
            cursor.execute(insert, list(map(_storable, row)))
        except (sqlite3.IntegrityError, sqlite3.DataError) as error:
            items.reject(str(error))


def _column_names(fields: list[str], existing: list[str]) -> list[str]:
    """SQLite ignores case in names, so beside "Name" the field "name" becomes "name (2)"."""
    free = set(existing)
    used = {name.encode().lower() for name in existing}  # As bytes: it folds only ASCII.
    names = []
    for field in fields:
        plain = field.replace("\0", " ")
        spellings = chain([plain], (f"{plain} ({number})" for number in count(2)))
        name = next(name for name in spellings if name in free or name.encode().lower() not in used)
        free.discard(name)
        used.add(name.encode().lower())
        names.append(name)
    return names


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _storable(value: Any) -> Any:
    kind = type(value)
    if kind is list or kind is dict or (kind is int and not -(2**63) <= value < 2**63):
        return as_text(value)
    return value
