import ssl
import subprocess

import pytest

from crawler import UsageError
from crawler.downloader.failures import BAD_CERTIFICATE
from tests.programs import needs

each_transport = pytest.mark.parametrize("transport", ["aiohttp", "httpx"])


@each_transport
def test_an_unknown_authority_is_refused(serve, crawl, certificates, transport):
    site = serve({"/": "<p>ok"}, tls=certificates.context())
    crawled = crawl(site.url, domains={"default": {"transport": transport, "robots": False}})
    assert (crawled.causes(), site.log) == ({BAD_CERTIFICATE: 1}, [])


@each_transport
def test_a_private_authority_vouches_only_for_its_names(serve, crawl, certificates, transport):
    sites = [serve({"/": f"<p>{n}"}, f"127.0.0.{n}", certificates.context()) for n in (1, 2)]
    rule = {"transport": transport, "verify": certificates.ca, "robots": False}
    crawled = crawl(*(site.url for site in sites), domains={"default": rule})
    assert (crawled.values(), crawled.causes()) == (["1"], {BAD_CERTIFICATE: 1})


def test_verify_is_switched_off_for_one_domain(serve, crawl, certificates):
    sites = [serve({"/": f"<p>{n}"}, f"127.0.0.{n}", certificates.context()) for n in (1, 2)]
    rules = {"default": {"robots": False}, "127.0.0.2": {"verify": False}}
    assert crawl(*(site.url for site in sites), domains=rules).values() == ["2"]


@pytest.mark.parametrize("http2", [False, True])
def test_a_client_certificate(servers, crawl, certificates, http2):
    site = servers.nginx(
        f"ssl_client_certificate {certificates.ca}; ssl_verify_client on;"
        'location / { return 200 "<p>$ssl_client_verify"; }'
    )
    rule = {"verify": certificates.ca, "client_cert": certificates.client, "http2": http2}
    assert crawl(site, domains={"default": rule}).values() == ["SUCCESS"]


@pytest.mark.parametrize("setting", ["verify", "client_cert"])
def test_a_missing_file_is_named_before_anything_is_sent(serve, crawl, setting):
    with pytest.raises(UsageError, match=f"{setting}: cannot read .*missing.pem"):
        crawl(serve({}).url, domains={"default": {setting: "missing.pem"}})


@each_transport
@pytest.mark.parametrize("cipher", ["ECDHE-RSA-AES128-SHA", "AES128-SHA"])
def test_an_old_server_with_a_home_made_authority(serve, crawl, tmp_path, transport, cipher):
    for command in (
        "req -x509 -newkey rsa:2048 -nodes -keyout ca.key -out ca.pem -subj /CN=Home",
        "req -x509 -newkey rsa:2048 -nodes -keyout site.key -out site.pem -subj /CN=site -CA ca.pem"
        " -CAkey ca.key -addext subjectAltName=IP:127.0.0.1",
    ):
        words = [needs("openssl"), *command.split()]
        subprocess.run(words, cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "site.pem", tmp_path / "site.key")
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers(cipher)
    site = serve({"/": "<p>ok"}, tls=context)
    rule = {"transport": transport, "verify": "ca.pem", "robots": False}
    assert crawl(site.url, **rule).values() == ["ok"]
