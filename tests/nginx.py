"""A folder behind a real nginx, on loopback."""

import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.site import until

CONFIG = """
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
    server {{
        listen 127.0.0.1:{port} {ssl};
        root "{root}";
        {directives}
    }}
}}
"""


@contextmanager
def nginx(program, root, directives="", certificate=None):
    """Gives the site's URL. `certificate` is a PEM file that holds its key too."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    if certificate:
        directives += f'ssl_certificate "{certificate}"; ssl_certificate_key "{certificate}";'
    ssl = "ssl" if certificate else ""
    with tempfile.TemporaryDirectory() as home:
        config = CONFIG.format(port=port, ssl=ssl, root=root, directives=directives)
        Path(home, "nginx.conf").write_text(config)
        with subprocess.Popen([program, "-p", home, "-c", "nginx.conf", "-e", "stderr"]) as server:
            try:
                until(lambda: server.poll() is not None or _listens(port))
                assert server.poll() is None, "nginx did not start"
                yield f"{'https' if certificate else 'http'}://127.0.0.1:{port}"
            finally:
                server.terminate()


def _listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
