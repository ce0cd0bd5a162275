import ssl

import h2.events
import h2.exceptions
import httpx
import pytest

from crawler import Failure, NetworkError
from crawler.downloader.failures import explain
from crawler.errors import BadCertificate, BadResponse, ProxyFailure


def caused(error, cause):
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (httpx.ConnectError(""), ProxyFailure),
        (httpx.ProxyError("407 Who are you"), ProxyFailure),
        (httpx.ProxyError("403 Not that site"), NetworkError),
        (httpx.ProxyError("502 Bad Gateway"), NetworkError),
        (httpx.ConnectTimeout(""), NetworkError),
        (ssl.SSLCertVerificationError(), BadCertificate),
        (caused(httpx.LocalProtocolError(""), h2.exceptions.ProtocolError()), BadResponse),
        (httpx.LocalProtocolError(""), Failure),
    ],
)
def test_whose_fault_it_is(error, kind):
    assert type(explain(error, proxied=True)) is kind


def test_a_header_that_cannot_be_sent_is_not_quoted():
    failure = explain(httpx.LocalProtocolError("Illegal header value b'secret'"), proxied=False)
    assert str(failure) == "the request cannot be sent: LocalProtocolError"


@pytest.mark.parametrize(
    ("kind", "fields", "sent"),
    [
        (h2.events.StreamReset, {"stream_id": 1, "error_code": 7}, False),
        (h2.events.StreamReset, {"stream_id": 1, "error_code": 2}, True),
        (h2.events.ConnectionTerminated, {"last_stream_id": 0, "error_code": 0}, False),
        (h2.events.ConnectionTerminated, {"last_stream_id": 1, "error_code": 7}, True),
    ],
)
def test_an_http2_server_may_say_that_it_never_processed_a_request(kind, fields, sent):
    event = object.__new__(kind)
    vars(event).update(fields, additional_data=None)
    assert explain(httpx.RemoteProtocolError(event), proxied=False).sent is sent
