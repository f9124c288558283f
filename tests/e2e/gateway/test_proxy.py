import gzip
import hashlib
import itertools
import os
import socket
import struct
import threading

import pytest

from e2e.gateway.helpers import cached, one_event_until, shield_config, wait_for_stat
from support import Herd, Origin, Reply, encode_request, free_port, wait_until


@pytest.fixture
def server(stockade, origin):
    origin.on("*", lambda request: Reply(f"{request.method} {request.target} ".encode() + request.body))
    return stockade(shield_config(origin, backend="max_concurrency = 1",
                                  rest="[gateway]\nmax_streams = 2\nthreads = 1"))


def test_methods_bodies_and_pipelining_on_one_connection(server, origin):
    methods = ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "PROPFIND"]
    with server.gateway.connect() as client:
        client.send(b"".join(encode_request(method, "/a%20b?c=|", body=method) for method in methods))
        assert [client.read_response().text for _ in methods] == [f"{each} /a%20b?c=| {each}" for each in methods]
    assert origin.connections == 1


def test_a_chunked_request_that_trickles_in(server):
    with server.gateway.connect() as client:
        chunks = "2;x=y\r\nab\r\n1\r\nc\r\n0\r\nA: b\r\n\r\n"
        for byte in encode_request("POST", "/", {"Transfer-Encoding": "chunked"}, chunks):
            client.send(bytes([byte]))
        assert client.read_response().text == "POST / abc"


def test_expect_continue(server):
    with server.gateway.connect() as client:
        client.send_request("PUT", "/", {"Expect": "100-continue", "Content-Length": 2})
        assert client.read_response().status == 100
        client.send("hi")
        assert client.read_response().text == "PUT / hi"


def test_http_1_0_gets_no_chunks_and_a_half_close_is_answered(server, origin):
    origin.on("*", lambda _: Reply(iter([b"a", b"b"])))
    with server.gateway.connect() as client:
        client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
        client.send("GET / HTTP/1.0\r\n\r\n")
        client.socket.shutdown(socket.SHUT_WR)
        assert client.read_until_closed().endswith(b"Connection: close\r\n\r\nab")


def test_hop_by_hop_headers_stay_and_forwarding_headers_are_ours(server, origin):
    packed = gzip.compress(b"text")
    origin.on("*", Reply(packed, headers=[("Connection", "X-Hop"), ("X-Hop", "1"), ("Content-Encoding", "gzip"),
                                          ("Set-Cookie", "a=1"), ("Set-Cookie", "b=2")]))
    answer = server.gateway.get("/", {"Host": "shop.example", "Connection": "X-Mine", "X-Mine": "1", "TE": "gzip",
                                      "X-Forwarded-For": "10.0.0.1", "X_Forwarded_Host": "evil",
                                      "traceparent": "t"})
    assert (answer.body, answer.headers["Set-Cookie"]) == (packed, "a=1, b=2") and "X-Hop" not in answer.headers
    assert dict(origin.requests[0].headers.items()) == {
        "host": "shop.example", "traceparent": "t", "x-forwarded-for": "127.0.0.1", "x-forwarded-proto": "http",
        "x-forwarded-host": "shop.example", "via": "1.1 stockade"}


@pytest.mark.parametrize("control", ["max-age=60", "private"])
def test_a_truncated_response_is_never_passed_off_as_whole(server, origin, control):
    head = f"HTTP/1.1 200 OK\r\nCache-Control: {control}\r\nTransfer-Encoding: chunked\r\n\r\n"
    origin.on("*", head.encode() + b"1\r\na\r\n")
    with server.gateway.connect() as client:
        client.send_request("GET", "/", {"Connection": "close"})
        raw = client.read_until_closed()
    assert raw.startswith(b"HTTP/1.1 502") or raw.endswith(b"1\r\na\r\n")
    assert server.stats()["cache_entries"] == 0


def test_a_slow_shareable_body_reaches_its_first_client_as_it_comes(server, origin):
    gate = origin.gate()

    def page():
        yield b"top"
        gate.wait()
        yield b"bottom"

    origin.on("*", lambda _: cached(page()))
    with server.gateway.connect() as client:
        client.send_request("GET", "/")
        pieces = client.read_body(client.read_response(head_only=True))
        assert next(pieces) == b"top"
        gate.open()
        assert b"".join(pieces) == b"bottom"
    assert (server.gateway.get("/").text, origin.count()) == ("topbottom", 1)


def test_slow_clients_hold_no_permit(server, origin):
    large = os.urandom(1 << 20) * 24
    origin.on("/large", Reply(large))
    with server.gateway.connect() as downloader, server.gateway.connect() as uploader:
        downloader.send_request("GET", "/large")
        uploader.send_request("POST", "/", {"Content-Length": 4}, "ab")
        wait_until(lambda: origin.count("/large"), "the download to start")
        assert server.gateway.get("/").status == 200
        assert downloader.read_response().body == large
        uploader.send("cd")
        assert uploader.read_response().text == "POST / abcd"


def test_a_full_spool_paces_a_download_and_refuses_an_upload(stockade, origin):
    large = os.urandom(1 << 20) * 24
    origin.on("*", Reply(large))
    server = stockade(shield_config(origin, rest='[gateway]\nmax_spool_size = "5MiB"'))
    with server.gateway.connect() as client:
        client.send_request("GET", "/")
        wait_until(lambda: server.stats()["spool"]["refusals"], "the spool to fill")
        origin.on("/up", Reply())
        assert server.gateway.post("/up", large[:3 << 20]).status == 200
        assert client.read_response().body == large
    refusals = [server.gateway.post("/", large[:6 << 20]) for _ in range(20)]
    assert {each.status for each in refusals} == {503}
    assert len({each.headers["Retry-After"] for each in refusals}) > 1


def test_large_bodies_pass_in_bounded_memory(server, origin):
    """STOCKADE_LARGE_MIB=2048 runs it at full size."""
    block, count = os.urandom(1 << 20), int(os.environ.get("STOCKADE_LARGE_MIB", 160))
    expected, received = hashlib.sha1(), hashlib.sha1()
    for _ in range(count):
        expected.update(block)
    origin.on("/down", lambda _: cached(itertools.repeat(block, count)))
    origin.on("/up", lambda request: Reply(hashlib.sha1(request.body).hexdigest()))
    before = server.rss()
    with server.gateway.connect() as client:
        client.send_request("GET", "/down")
        for piece in client.read_body(client.read_response(head_only=True)):
            received.update(piece)
        client.send_request("PUT", "/up", {"Content-Length": count << 20})
        for _ in range(count):
            client.send(block)
        assert client.read_response().text == received.hexdigest() == expected.hexdigest()
    with open(f"/proc/{server.pid}/status") as status:
        peak = next(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))
    print(f"{count} MiB each way took {(peak - before) / 1e6:.1f} MB more")
    assert peak - before < 64e6


def echo_socket(request):
    request.socket.sendall(b"HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\nhi")
    while piece := request.stream.read1():
        request.socket.sendall(piece)


def test_streams_have_a_bound_of_their_own_and_hold_no_permit(server, origin):
    gate = origin.gate("/unused")
    origin.on("/events", one_event_until(gate))
    origin.on("/socket", echo_socket)
    upgrade = {"Upgrade": "websocket", "Connection": "Upgrade"}
    with server.gateway.connect() as listener, server.gateway.connect() as talker:
        listener.send_request("GET", "/events")
        assert next(listener.read_body(listener.read_response(head_only=True))) == b"data: 1\n\n"
        assert talker.request("GET", "/socket", upgrade).status == 101
        talker.send(" there")
        assert talker.stream.read(8) == b"hi there"
        assert server.gateway.get("/").status == 200
        assert server.gateway.get("/socket", upgrade).status == 503
    wait_for_stat(server, "streams", 0)
    gate.open()


def test_several_addresses_share_the_load_and_a_dead_one_costs_no_request(stockade, origin, backends):
    other = backends.enter_context(Origin())
    urls = [origin.url, f"http://localhost:{other.port}", f"http://127.0.0.1:{free_port()}"]
    server = stockade(shield_config(origin).replace(f'"{origin.url}"', str(urls)))
    assert {server.gateway.post("/").status for _ in range(20)} == {200}
    assert origin.count() >= 5 and other.count() >= 5


def test_the_least_loaded_address_is_chosen(stockade, origin, backends):
    other = backends.enter_context(Origin())
    gate = origin.gate("/slow")
    other.on("/slow", gate)
    server = stockade(shield_config(origin).replace(f'"{origin.url}"', str([origin.url, other.url])))
    with Herd(server.gateway, ["/slow"]):
        gate.wait_for_arrivals(1)
        assert {server.gateway.post("/").status for _ in range(6)} == {200}
        gate.open()
    assert sorted([origin.count(), other.count()]) == [1, 6]


def test_routes_match_on_host(stockade, origin):
    server = stockade(shield_config(origin, 'host = "*.example.com"\npreserve_host = false'))
    hosts = ["a.EXAMPLE.com:8080", "example.com", "aexample.com"]
    assert [server.gateway.get("/", {"Host": host}).status for host in hosts] == [200, 404, 404]
    assert origin.requests[0].headers["Host"] == origin.address


@pytest.mark.parametrize("trusted", [True, False])
def test_tls_on_both_sides_is_verified(stockade, backends, certificate, trusted):
    origin = backends.enter_context(Origin(certificate))
    origin.on("*", lambda request: Reply(request.body))
    server = stockade(shield_config(origin, backend=f'ca_file = "{certificate.file}"' if trusted else "", rest=f"""
        [gateway]
        tls_certificate = "{certificate.file}"
        tls_key = "{certificate.key_file}"
    """), tls=certificate.client_context())
    body = os.urandom(6 << 20)
    answer = server.gateway.post("/", body)
    if trusted:
        assert answer.body == body and origin.requests[0].headers["X-Forwarded-Proto"] == "https"
    else:
        assert (answer.status, origin.count()) == (502, 0) and "certificate" in server.log()


def test_ipv6(stockade, origin):
    server = stockade(shield_config(origin, rest='[gateway]\nlisten = "[::1]:0"'))
    assert server.gateway.get("/").status == 200
    assert origin.requests[0].headers["X-Forwarded-For"] == "::1"


def test_an_origin_that_resets_behind_its_data_fails_the_request_at_once(stockade, origin):
    def part_then_reset(request):
        request.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        return b"HTTP/1.1 200 OK\r\nCache-Control: max-age=60\r\nContent-Length: 9\r\n\r\npart"

    origin.on("*", part_then_reset)
    server = stockade(shield_config(origin, backend='timeout = "10m"'))
    assert {server.gateway.get(f"/{n}", {"If-None-Match": '"a"'}).status for n in range(30)} == {502}


def test_a_broken_body_resets_an_http_1_0_client(server, origin):
    origin.on("*", b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n")
    with server.gateway.connect() as client, pytest.raises(ConnectionResetError):
        client.send("GET / HTTP/1.0\r\n\r\n")
        client.stream.read()


def test_an_endless_feed_gives_its_permit_back(stockade, origin):
    done = threading.Event()
    origin.on("/feed", lambda _: Reply(iter(lambda: None if done.wait(0.02) else b"{}\n", None)))
    server = stockade(shield_config(origin, backend='max_concurrency = 1\ntimeout = "1s"'))
    with Herd(server.gateway, ["/feed"]):
        wait_for_stat(server, "streams", 1)
        assert server.gateway.get("/").status == 200
        done.set()
