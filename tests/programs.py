"""Other people's programs, as servers on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.site import until

NGINX = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    types {{ text/html html; application/json json; application/xml xml; text/plain txt; }}
    default_type application/octet-stream;
    charset utf-8;
    access_log off;
    log_not_found off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    {top}
    server {{
        listen 127.0.0.1:{port} {ssl};
        root "{root}";
        {directives}
    }}
}}
"""


def needs(program, *folders):
    """The path of a program, or a skip."""
    path = shutil.which(program, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin", *folders]))
    return path or pytest.skip(f"{program} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(port, *command):
    """Runs a server, from the moment that it listens."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True) as server:
        until(lambda: server.poll() is not None or is_listening(port))
        assert server.poll() is None, f"{command[0]} did not start"
        try:
            yield
        finally:
            os.killpg(server.pid, signal.SIGKILL)


@contextmanager
def nginx(root, directives="", certificate=None, top=""):
    """Gives the site's URL. With a `certificate`, a PEM file with its key, it speaks HTTP/2 too.

    `top` has the directives outside the server's block. Those inside may use {port}.
    """
    port, ssl = free_port(), "ssl http2" if certificate else ""
    if certificate:
        directives += f'ssl_certificate "{certificate}"; ssl_certificate_key "{certificate}";'
    with tempfile.TemporaryDirectory() as home:
        config = NGINX.format(
            port=port,
            ssl=ssl,
            root=root,
            top=top,
            directives=directives.replace("{port}", str(port)),
        )
        Path(home, "nginx.conf").write_text(config)
        with serving(port, needs("nginx"), "-p", home, "-c", "nginx.conf", "-e", "stderr"):
            yield f"{'https' if certificate else 'http'}://127.0.0.1:{port}"
