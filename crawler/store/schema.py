"""The stored format. Changing it, or what its JSON holds, needs a new version and a migration."""

from crawler.errors import UsageError
from crawler.store.database import Database

# 2: a serialized request may name its class, and the metadata has "limit" and "unflushed". A job in
# format 1 is a valid one in format 2.
FORMAT = 2

_TABLES = """
-- See metadata.py.
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);

-- See states.py. `recipe` is the serialized request, `trail` its retry state, and `landed` the URL
-- where its redirects ended.
CREATE TABLE requests (
    id {id},
    key {key} NOT NULL UNIQUE,
    url TEXT NOT NULL,
    domain TEXT,
    priority BIGINT NOT NULL DEFAULT 0,
    depth INTEGER NOT NULL DEFAULT 0,
    parent BIGINT,
    recipe TEXT,
    state TEXT NOT NULL,
    worker BIGINT,
    trail TEXT,
    landed TEXT,
    cause TEXT,
    detail TEXT
) {churning};
CREATE INDEX queue ON requests (domain, priority DESC, id) WHERE state = 'queued';
CREATE INDEX leases ON requests (worker) WHERE worker IS NOT NULL;
CREATE INDEX causes ON requests (cause, id) WHERE cause IS NOT NULL;
-- Not on the URL itself, which may be longer than PostgreSQL can index.
CREATE INDEX landings ON requests (id) WHERE landed IS NOT NULL AND depth = 0;

-- The item log, numbered from 1 without gaps. Outputs follow it.
CREATE TABLE items (id BIGINT PRIMARY KEY, request BIGINT NOT NULL, data {json} NOT NULL);
CREATE INDEX items_by_request ON items (request);

-- Items of callbacks that are still running.
CREATE TABLE spills (id {id}, request BIGINT NOT NULL, domain TEXT NOT NULL, data TEXT NOT NULL);
CREATE INDEX spills_by_request ON spills (request, id);

-- Items that were dropped by a pipeline, or lost to an error.
CREATE TABLE rejects (
    id {id}, request BIGINT, state TEXT NOT NULL, cause TEXT NOT NULL, detail TEXT, item TEXT
);
CREATE INDEX rejects_by_request ON rejects (request);

CREATE TABLE counts (kind TEXT, name TEXT, n BIGINT NOT NULL, PRIMARY KEY (kind, name));

-- See shared_state.py. Workers read what has changed since the tick they know.
CREATE TABLE notes (
    kind TEXT, name TEXT, value TEXT, tick BIGINT NOT NULL, worker BIGINT, PRIMARY KEY (kind, name)
) {churning};
CREATE INDEX notes_by_tick ON notes (tick);

-- A worker's id is its lease token: it commits only while its row exists.
CREATE TABLE workers (id BIGINT PRIMARY KEY, seen DOUBLE PRECISION NOT NULL, status TEXT);

CREATE TABLE shares (
    domain TEXT, worker BIGINT, slots INTEGER, divisible INTEGER, urgent INTEGER,
    PRIMARY KEY (domain, worker)
) {churning}
"""


def create(database: Database) -> None:
    for statement in _TABLES.format_map(database.types).split(";\n"):
        database.execute(statement)
    database.execute("INSERT INTO facts VALUES ('format', ?)", str(FORMAT))
    database.execute(
        "INSERT INTO requests (key, url, domain, state) VALUES ('start', 'start()', '', 'queued')"
    )
    database.execute("INSERT INTO counts VALUES ('open', '', 1)")


def upgrade(database: Database) -> None:
    """Bring a job to this format before crawling in it. Needs a transaction."""
    database.execute("UPDATE facts SET value = ? WHERE name = 'format'", str(FORMAT))


def check(database: Database) -> None:
    """Refuse a job that a later release has written."""
    [(found,)] = database.select("value", "FROM facts WHERE name = 'format'")
    if int(found) > FORMAT:
        raise UsageError(
            f"This job is stored in format {found}, and this crawler reads up to {FORMAT}. "
            "Upgrade crawler to open it."
        )
