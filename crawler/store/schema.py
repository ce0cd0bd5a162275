"""The stored format. Changing it, or what its JSON holds, needs a new version and a migration."""

from crawler.errors import UsageError
from crawler.store.database import Database

# 2 adds the tables below, more to a request's key, its class and its retry state, and the metadata
# "limit", "unflushed" and "outdated".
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

-- The item log, numbered from 1 without gaps. Outputs follow it.
CREATE TABLE items (id BIGINT PRIMARY KEY, request BIGINT NOT NULL, data {json} NOT NULL);
CREATE INDEX items_by_request ON items (request);

-- Items of callbacks that are still running, and of held pages.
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

_FORMAT_2 = """
-- An item's place among all that its callback gave, from 0.
ALTER TABLE items ADD COLUMN position BIGINT;
ALTER TABLE spills ADD COLUMN position BIGINT;

-- See redirect_targets.py. A target goes by two digests: of its URL, and of its path and its text.
CREATE TABLE arrivals (target TEXT, source TEXT, PRIMARY KEY (target, source));
CREATE TABLE gates (target TEXT PRIMARY KEY);

-- See doubts.py and holds.py.
CREATE TABLE doubts (request BIGINT, target TEXT, PRIMARY KEY (request, target));
CREATE INDEX doubts_by_target ON doubts (target);
CREATE TABLE holds (
    request BIGINT PRIMARY KEY, until DOUBLE PRECISION NOT NULL, state TEXT NOT NULL
) {churning};
CREATE INDEX holds_by_time ON holds (until, request);

-- See depths.py. It is filled only under `max_depth`.
CREATE TABLE links (source BIGINT, target BIGINT, PRIMARY KEY (source, target));

UPDATE facts SET value = '2' WHERE name = 'format'
"""


def create(database: Database) -> None:
    _run(database, _TABLES)
    database.execute("INSERT INTO facts VALUES ('format', '1')")
    database.execute(
        "INSERT INTO requests (key, url, domain, state) VALUES ('start', 'start()', '', 'queued')"
    )
    database.execute("INSERT INTO counts VALUES ('open', '', 1)")
    add_format_2(database)


def add_format_2(database: Database) -> None:
    _run(database, _FORMAT_2)


def version(database: Database) -> int:
    return int(database.select("value", "FROM facts WHERE name = 'format'")[0][0])


def check(database: Database) -> None:
    """Refuse a job that a later release has written."""
    if (found := version(database)) > FORMAT:
        raise UsageError(
            f"This job is stored in format {found}, and this crawler reads up to {FORMAT}. "
            "Upgrade crawler to open it."
        )


def _run(database: Database, script: str) -> None:
    for statement in script.format_map(database.types).split(";\n"):
        database.execute(statement)
