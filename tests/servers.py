"""Real proxies and TLS servers on loopback.

Each proxy connects onward from an address of its own, by which a site tells who came.
"""

import contextlib
import select
import socket
import ssl
import threading
from dataclasses import dataclass
from pathlib import Path

import pytest
import trustme

from tests.programs import free_port, needs, nginx, serving

PASSWORD = "hunter2"


@dataclass
class Certificates:
    ca: str
    server: str  # each with its key
    client: str

    def context(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.server)
        return context


@dataclass
class Servers:
    folder: Path
    certificates: Certificates
    closing: contextlib.ExitStack

    def proxy(self, scheme, source="127.0.0.11", password=PASSWORD):
        """The proxy's URL, with its password."""
        port = free_port()
        if scheme == "socks5":
            options = ["-i", "127.0.0.1", "-p", str(port), "-b", source]
            self._start(port, needs("microsocks"), *options, "-u", "me", "-P", password)
        else:
            lines = f"Listen 127.0.0.1\nPort {port}\nBind {source}\nBasicAuth me {password}\n"
            self._start(port, needs("tinyproxy"), "-d", "-c", self._write(port, lines))
        if scheme == "https":
            port = self._behind_tls(port)
        return f"{scheme}://me:{password}@127.0.0.1:{port}"

    def nginx(self, directives, tls=True):
        """The URL of a server with these directives. With TLS, it speaks HTTP/2 too."""
        pem = self.certificates.server if tls else None
        return self.closing.enter_context(
            nginx(self.folder, f"default_type text/html; {directives}", pem)
        )

    def _write(self, port, text):
        (path := self.folder / f"{port}.conf").write_text(text)
        return path

    def _start(self, port, *command):
        self.closing.enter_context(serving(port, *command))

    def _behind_tls(self, port):
        """tinyproxy has no TLS of its own."""
        listener = socket.create_server(("127.0.0.1", 0))
        self.closing.enter_context(listener)
        self.closing.callback(listener.shutdown, socket.SHUT_RDWR)
        arguments = listener, self.certificates.context(), port
        threading.Thread(target=_accept, args=arguments, daemon=True).start()
        return listener.getsockname()[1]


def _accept(listener, context, port):
    with contextlib.suppress(OSError):
        while True:
            arguments = listener.accept()[0], context, port
            threading.Thread(target=_relay, args=arguments, daemon=True).start()


def _relay(connection, context, port):
    with (
        contextlib.suppress(OSError),
        context.wrap_socket(connection, server_side=True) as outer,
        socket.create_connection(("127.0.0.1", port)) as inner,
    ):
        other = {outer: inner, inner: outer}
        while data := (source := select.select(other, [], [])[0][0]).recv(65536):
            other[source].sendall(data)


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("certificates"), trustme.CA()
    files = Certificates(*(str(folder / f"{name}.pem") for name in ("ca", "server", "client")))
    authority.cert_pem.write_to_path(files.ca)
    for path, name in [(files.server, "127.0.0.1"), (files.client, "me@example.test")]:
        issued = authority.issue_cert(name, common_name=name)
        issued.private_key_and_cert_chain_pem.write_to_path(path)
    return files


@pytest.fixture
def servers(tmp_path_factory, certificates):
    with contextlib.ExitStack() as closing:
        yield Servers(tmp_path_factory.mktemp("servers"), certificates, closing)


def stored_bytes(project):
    """All that a crawl has left in its project, apart from the user's own files."""
    return b"".join(p.read_bytes() for p in (project.root / ".crawler").rglob("*") if p.is_file())
