"""Responses that real origins send, though a strict parser would refuse or misread them."""

import gzip
import os
import socket
import zlib
from contextlib import suppress

import pytest

from e2e.gateway.helpers import shield_config
from support import Origin, in_background
from support.message import read_head

CACHEABLE_HEAD = b"HTTP/1.1 200 OK\r\nCache-Control: max-age=600\r\n"


def encode_chunked(coding, body):
    return CACHEABLE_HEAD + b"Transfer-Encoding: %b\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (coding, len(body), body)


def test_lenient_syntax_is_relayed_in_normal_form(stockade, origin):
    server = stockade(shield_config(origin))
    chunked = b"HTTP/1.1 200 OK\r\nX-A: b c\r\nTransfer-Encoding: chunked\r\n"
    for raw in [
        b"HTTP/1.1 200\r\nX-A: b c\r\nContent-Length: 2\r\n\r\nok",
        b"\r\nHTTP/1.1  200  OK\r\nX-A: b c\r\nContent-Length: 2\r\n\r\nok",
        b"HTTP/1.1 200 OK\nX-A: b c\nContent-Length: 2\n\nok",
        b"HTTP/1.0 200 OK\r\nX-A: b c\n\r\nok",
        b"HTTP/1.1 200 OK\r\nX-A : b c\r\nContent-Length\t: 2\r\n\r\nok",
        b"HTTP/1.1 200 OK\r\nX-A: b\r\n\tc\r\nContent-Length: 2\r\n\r\nok",
        b"HTTP/1.1 200 OK\r\nX-A: b c\r\nTransfer-Encoding: identity\r\nContent-Length: 2\r\n\r\nok",
        b"HTTP/1.1 200 OK\r\nX-A: b c\r\nTransfer-Encoding: binary\r\n\r\nok",
        chunked + b"\r\n1   \r\no\r\n1 ; a=b\r\nk\r\n0 \r\n\r\n",
        chunked + b"\n2\nok\n0\nX-Sum: 1\n\n",
        chunked + b"Transfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n",
    ]:
        origin.on("*", raw)
        # The origin closes each connection unannounced, and only a safe request is then sent again.
        response = server.gateway.get("/")
        assert (response.status, response.body) == (200, b"ok"), raw
        assert ("X-A", "b c") in response.headers.pairs, raw


def test_lenient_syntax_does_not_hide_a_private_response(stockade, origin):
    server = stockade(shield_config(origin, 'ttl = "1h"'))
    for header in b"Cache-Control : private\r\n", b"Cache-Control: max-age=9,\n private\n", b"Set-Cookie : a=1\n":
        origin.on("*", b"HTTP/1.1 200\r\n" + header + b"Content-Length: 0\r\n\r\n")
        assert (server.gateway.get("/").status, server.stats()["cache_entries"]) == (200, 0), header


def test_an_ambiguous_or_undecodable_response_gets_502(stockade, origin):
    server = stockade(shield_config(origin))
    for number, raw in enumerate([
        CACHEABLE_HEAD + b"Content-Length: 2\r\nContent-Length : 3\r\n\r\nabc",
        CACHEABLE_HEAD + b"Content-Length: 5\r\nTransfer-Encoding : chunked\r\n\r\n0\r\n\r\n",
        CACHEABLE_HEAD + b"X-A: b\rCache-Control: private\r\n\r\n",
        CACHEABLE_HEAD + b"private\r\n\r\n",
        CACHEABLE_HEAD + b"Transfer-Encoding: chunked\r\n\r\n1 1\r\na\r\n0\r\n\r\n",
        CACHEABLE_HEAD + b"Transfer-Encoding: chunked\r\n\r\n1\r\nab\r\n0\r\n\r\n",
        CACHEABLE_HEAD + b"Transfer-Encoding: compress\r\n\r\nabc",
        b"SSH-2.0-OpenSSH\r\n",
        encode_chunked(b"br, chunked", b"abc"),
        encode_chunked(b"custom, chunked", b"abc"),
        encode_chunked(b"gzip, gzip, chunked", gzip.compress(gzip.compress(b"abc"))),
        encode_chunked(b"gzip, chunked", b"not compressed"),
        encode_chunked(b"gzip, chunked", gzip.compress(b"abc")[:-4]),
    ]):
        origin.on("*", raw)
        # With a condition, the first client waits for the whole body however slowly that arrives.
        assert server.gateway.get(f"/{number}", {"If-None-Match": '"a"'}).status == 502, raw


def test_a_compressed_transfer_coding_is_decoded(stockade, origin):
    server = stockade(shield_config(origin))
    body = os.urandom(200_000) + bytes(1 << 20)
    for number, raw in enumerate([
        encode_chunked(b"gzip, chunked", gzip.compress(body)),
        encode_chunked(b"X-GZIP\r\nTransfer-Encoding: chunked", gzip.compress(body[:9]) + gzip.compress(body[9:])),
        encode_chunked(b"deflate,chunked", zlib.compress(body)),
        CACHEABLE_HEAD + b"Transfer-Encoding: gzip\r\n\r\n" + gzip.compress(body),
    ]):
        origin.on("*", raw)
        assert [server.gateway.get(f"/{number}").body == body for _ in range(2)] == [True, True], number
        assert origin.count(f"/{number}") == 1


def test_a_highly_compressed_transfer_coding_is_decoded_in_bounded_memory(stockade, origin):
    origin.on("*", encode_chunked(b"gzip, chunked", gzip.compress(bytes(1 << 20)) * 128))
    server = stockade(shield_config(origin)).cap_memory(64)
    with server.gateway.connect() as client:
        client.send_request("POST", "/")
        assert sum(map(len, client.read_body(client.read_response(head_only=True)))) == 128 << 20


@pytest.mark.parametrize("framing, sends_alert, fetch_count",
                         [(b"", False, 2), (b"", True, 1), (b"Content-Length: 4\r\n", False, 1)])
def test_an_https_body_is_stored_only_if_its_end_is_certain(stockade, backends, certificate, framing, sends_alert,
                                                            fetch_count):
    def respond(request):
        request.socket.sendall(CACHEABLE_HEAD + framing + b"\r\nbody")
        if sends_alert:
            with suppress(OSError):
                request.socket.unwrap()

    origin = backends.enter_context(Origin(certificate))
    origin.on("*", respond)
    server = stockade(shield_config(origin, backend=f'ca_file = "{certificate.file}"'))
    assert [server.gateway.get("/").text for _ in range(2)] == ["body", "body"]
    assert origin.count() == fetch_count


@pytest.mark.parametrize("uses_tls", [False, True])
@pytest.mark.parametrize("framing", [b"Content-Length: 9\r\n", b""])
def test_a_refusal_during_an_upload_reaches_the_client(stockade, origin, certificate, uses_tls, framing):
    def refuse_uploads(listener):
        for _ in range(upload_count):
            peer, _ = listener.accept()
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if uses_tls:
                peer = certificate.server_context().wrap_socket(peer, server_side=True)
            with peer, peer.makefile("rb") as stream:
                read_head(stream)
                stream.read(1 << 20)
                peer.sendall(b"HTTP/1.1 413 Too Large\r\nConnection: close\r\n" + framing + b"\r\ntoo large")

    upload_count = 10
    with socket.create_server(("127.0.0.1", 0)) as listener:
        in_background(refuse_uploads, listener)
        url = f"{'https' if uses_tls else 'http'}://127.0.0.1:{listener.getsockname()[1]}"
        config = shield_config(origin, backend=f'ca_file = "{certificate.file}"')
        server = stockade(config.replace(origin.url, url))
        responses = [server.gateway.post("/", bytes(12 << 20)) for _ in range(upload_count)]
    assert {(response.status, response.text) for response in responses} == {(413, "too large")}
