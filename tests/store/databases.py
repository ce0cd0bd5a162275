"""A PostgreSQL of our own on loopback, and fixtures that give a job in either database."""

import glob
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest

from crawler.store import schema
from crawler.store.sqlite import Sqlite
from crawler.store.store import Store
from tests.programs import needs
from tests.site import until

PASSWORD = "s3cret-of-the-store"


class Server:
    def __init__(self, durable=False):
        self._psycopg = pytest.importorskip("psycopg")
        initdb = needs("initdb", *sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True))
        self._program, self._durable = Path(initdb).resolve().with_name("postgres"), durable
        self._folder = Path(tempfile.mkdtemp(prefix="crawler-postgres-"))
        self._options = {"cwd": self._folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(self._folder, nobody.pw_uid, nobody.pw_gid)
            self._options |= {"user": nobody.pw_uid, "group": nobody.pw_gid}
        (self._folder / "password").write_text(PASSWORD)
        (self._folder / "password").chmod(0o644)
        flags = "-D data -U crawler -A password --pwfile password -E UTF8 --no-locale --no-sync"
        subprocess.run([initdb, *flags.split()], check=True, **self._options)
        # A bound socket keeps the port ours across restarts; the server can still listen on it.
        self._reserved = socket.socket()
        self._reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reserved.bind(("127.0.0.1", 0))
        self.port = self._reserved.getsockname()[1]
        self.url = f"postgresql://crawler:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        self._process = None
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        self._reserved.close()
        shutil.rmtree(self._folder)

    def start(self):
        if not self._process:
            flags = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
            if not self._durable:
                flags.append("-F")
            self._process = subprocess.Popen(
                [self._program, *flags],
                stderr=subprocess.DEVNULL,
                **self._options,
            )
            until(self._answers)

    def stop(self, crash=False):
        if self._process:
            self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self._process.wait(30)
            self._process = None

    def restart(self, crash=False):
        self.stop(crash)
        self.start()

    def query(self, sql):
        with self._psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def schemas(self):
        rows = self.query("SELECT nspname FROM pg_namespace WHERE nspname LIKE 'crawler%'")
        return sorted(name for (name,) in rows)

    def _answers(self):
        try:
            return self.query("SELECT 1")
        except self._psycopg.OperationalError:
            return False


class Place:
    """Where a new job is. Each `open` gives another connection to it."""

    def __init__(self, folder, server=None):
        self._folder, self._server, self._opened = folder, server, []
        self.schema = f"crawler_{uuid.uuid4().hex}"
        database = self._connect()
        with database.transaction():
            if server:
                database.execute(f"CREATE SCHEMA {self.schema}")
            schema.create(database)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for database in self._opened:
            database.close()

    def open(self):
        return Store(self._connect())

    def _connect(self):
        if self._server:
            from crawler.store.postgres import Postgres

            self._opened.append(Postgres(self._server.url, self.schema))
        else:
            self._opened.append(Sqlite(self._folder / "job.sqlite"))
        return self._opened[-1]


@pytest.fixture(scope="session")
def running_server():
    with Server() as server:
        yield server


@pytest.fixture
def server(running_server):
    """It is running, and has no jobs."""
    running_server.start()
    for name in running_server.schemas():
        running_server.query(f"DROP SCHEMA {name} CASCADE")
    return running_server


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, tmp_path):
    server = request.getfixturevalue("server") if request.param == "postgres" else None
    with Place(tmp_path, server) as place:
        yield place
