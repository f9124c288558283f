import itertools
import json
import os
from contextlib import ExitStack, suppress

import pytest

from e2e.gateway.helpers import cached, numbered, one_event_until, shield_config, wait_for_stat
from support import Reply, wait_until

POST = "POST / HTTP/1.1\r\nHost: a\r\n"
SMUGGLED = "0\r\n\r\nGET /smuggled HTTP/1.1\r\nHost: a\r\n\r\n"
KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
QUEUE_ROUTE = '[queues.q]\n[[routes]]\npath = "/queue"\nqueue = "q"'


def answer_to(server, head, pieces=()):
    """Stops sending once the server will take no more."""
    with server.gateway.connect() as client:
        with suppress(ConnectionError):
            for piece in itertools.chain([head], pieces):
                client.send(piece)
        return client.read_response()


def test_each_limit_on_a_request_takes_all_below_it_and_refuses_far_more(stockade, origin):
    origin.on("*", Reply())
    server = stockade(shield_config(origin, rest=QUEUE_ROUTE)).cap_memory(64)
    block = b"x" * MIB
    chunked = "Host: a\r\nTransfer-Encoding: chunked\r\n\r\n"

    def head_of(size):
        return answer_to(server, f"{POST}A: ".ljust(size - 4, "b") + "\r\n\r\n")

    def headers(count):
        return answer_to(server, POST + "A: b\r\n" * (count - 1) + "\r\n")

    def chunk_line(size):
        return answer_to(server, f"POST / HTTP/1.1\r\n{chunked}1;".ljust(size, "e") + "\r\nx\r\n0\r\n\r\n")

    def message(size):
        return answer_to(server, f"POST /queue HTTP/1.1\r\n{chunked}",
                         [b"%x\r\n%b\r\n" % (MIB, block)] * (size // MIB) + [b"0\r\n\r\n"])

    def announced_upload(size):
        return answer_to(server, f"{POST}Expect: 100-continue\r\nContent-Length: {size}\r\n\r\n")

    for ask, limit, accepted, far_above, status, cause in [
        (head_of, 64 * KIB, 200, 100 * MIB, 431, "max_header_size"),
        (headers, 256, 200, 1_000_000, 431, "256 headers"),
        (chunk_line, 16 * KIB, 200, 100 * MIB, 400, "chunk"),
        (message, MIB, 202, 200 * MIB, 413, "1 MiB"),
        (announced_upload, 4 * GIB, 100, 1 << 60, 413, "4 GiB"),
    ]:
        refused = ask(far_above)
        assert (refused.status, cause in refused.json()["error"]) == (status, True), ask.__name__
        assert ask(limit).status == accepted, ask.__name__


def test_each_limit_on_a_response_takes_all_below_it_and_survives_far_more(stockade, origin):
    server = stockade(shield_config(origin)).cap_memory(128)
    block = os.urandom(MIB)
    for mib, fetches in (16, 1), (200, 2):
        origin.on(f"/{mib}", lambda _, count=mib: cached(itertools.repeat(block, count)))
        with server.gateway.connect() as client:
            for _ in range(2):
                client.send_request("GET", f"/{mib}")
                assert sum(map(len, client.read_body(client.read_response(head_only=True)))) == mib * MIB
        assert origin.count(f"/{mib}") == fetches

    def head_of(size):
        start = b"HTTP/1.1 204 OK\r\n" + (b"A: " + b"b" * 32_000 + b"\r\n") * (size // 32_010)
        origin.on("/head", start + b"\r\n")
        return server.gateway.post("/head").status

    assert (head_of(128 * KIB), head_of(10 * MIB)) == (204, 502)


def test_a_body_too_large_to_search_widens_what_it_invalidates(stockade, origin):
    origin.on("*", numbered(origin))
    server = stockade(shield_config(origin, 'invalidates = ["/users/{id}"]')).cap_memory(128)
    for size, other_is_dropped in (MIB, False), (60 * MIB, True):
        named, other = (server.gateway.get(f"/users/{user}").text for user in (7, 8))
        assert server.gateway.post("/", '{"id":7' + ',"":0' * (size // 5 - 2) + "}").status == 200
        assert server.gateway.get("/users/7").text != named
        assert (server.gateway.get("/users/8").text != other) == other_is_dropped


def test_an_idle_stream_is_closed(stockade, origin):
    gate = origin.gate("/unused")
    origin.on("*", one_event_until(gate))
    server = stockade(shield_config(origin, rest='[gateway]\nstream_idle_timeout = "1s"'))
    with server.gateway.connect() as client:
        client.send_request("GET", "/events")
        assert client.read_until_closed().endswith(b"data: 1\n\n\r\n")
    wait_for_stat(server, "streams", 0)
    gate.open()


@pytest.mark.parametrize("count, complete", [(1_200, True), (8_000, False)])
def test_an_access_log_that_nobody_reads_drops_whole_lines(stockade, origin, count, complete):
    origin.on("*", cached())
    server = stockade.prepare(shield_config(origin, rest='[log]\naccess = "pipe"'))
    os.mkfifo(server.folder / "pipe")
    with open(os.open(server.folder / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        os.set_blocking(pipe.fileno(), True)
        with server.start().cap_memory(128).gateway.connect() as client:
            for _ in range(count):
                assert client.request("GET", "/", {"User-Agent": "u" * 2000, "traceparent": "t" * 2000}).body
        server.gateway.get("/")
        dropped = server.stats()["access_log_dropped"]
        assert (dropped == 0) == complete
        assert all(json.loads(pipe.readline())["status"] == 200 for _ in range(count - dropped))


def test_bad_requests_are_refused_and_the_connection_closed(stockade, origin):
    server = stockade(shield_config(origin, 'max_body_size = "1KiB"'))
    for raw, status in [
        (f"{POST}Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n{SMUGGLED}", 400),
        (f"{POST}Transfer-Encoding: chunked\r\nContent-Length: 5\r\n\r\n{SMUGGLED}", 400),
        (f"{POST}Transfer-Encoding: identity\r\nContent-Length: 5\r\n\r\n{SMUGGLED}", 400),
        (f"{POST}Transfer-Encoding: gzip, chunked\r\n\r\n{SMUGGLED}", 400),
        (f"{POST}Transfer-Encoding: x\r\nTransfer-Encoding: chunked\r\n\r\n{SMUGGLED}", 400),
        (f"{POST}Transfer-Encoding : chunked\r\n\r\n{SMUGGLED}", 400),
        (f"{POST}Transfer-Encoding:\r\n chunked\r\n\r\n{SMUGGLED}", 400),
        (f"{POST}Content-Length: 1\r\nContent-Length: 5\r\n\r\n{SMUGGLED}", 400),
        (f"{POST}Content-Length: +5\r\n\r\n{SMUGGLED}", 400),
        (f"{POST}Transfer-Encoding: chunked\r\n\r\nzz\r\n", 400),
        (f"{POST}Transfer-Encoding: chunked\r\n\r\n1\r\nabc\r\n{SMUGGLED}", 400),
        (f"{POST}Transfer-Encoding: chunked\r\n\r\n{'f' * 17}\r\n", 400),
        (f"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n{SMUGGLED}", 400),
        (f"{POST}A: b\nC: d\r\n\r\n", 400),
        (f"{POST}A:\r\n \r\n\r\n", 400),
        (f"{POST}Host: b\r\n\r\n", 400),
        ("GET / HTTP/1.1\r\n\r\n", 400),
        ("GET / HTTP/1.1\r\nHost: a/b\r\n\r\n", 400),
        ("GET / HTTP/1.1\nHost: a\n\n", 400),
        ("GET a HTTP/1.1\r\nHost: a\r\n\r\n", 400),
        ("\x16\x03\x01\x02\x00", 400),
        ("CONNECT a:443 HTTP/1.1\r\nHost: a\r\n\r\n", 501),
        (f"{POST}A: {'b' * 70_000}\r\n\r\n", 431),
        (POST + "A: b\r\n" * 300 + "\r\n", 431),
        (f"{POST}Content-Length: 99999999999\r\n\r\n", 413),
        (f"{POST}Content-Length: 2000\r\nExpect: 100-continue\r\n\r\n", 413),
        (f"{POST}Transfer-Encoding: chunked\r\n\r\n800\r\n{'x' * 0x800}\r\n", 413),
        (f"{POST}Content-Length: 1\r\nExpect: magic\r\n\r\n", 417),
    ]:
        with server.gateway.connect() as client:
            client.send(raw)
            answer = client.read_response()
            assert (answer.status, client.read_until_closed()) == (status, b""), raw[:100]
            assert answer.json()["error"]
    assert origin.count() == 0
    assert server.gateway.post("/", "x" * 1024, {"A": "b" * 60_000}).status == 200


def test_slow_and_idle_clients_are_cut_off(stockade, origin):
    server = stockade(shield_config(origin, rest='[gateway]\nclient_timeout = "1s"\nidle_timeout = "1s"'))
    with ExitStack() as stack:
        silent, in_head, in_body, idle = (stack.enter_context(server.gateway.connect()) for _ in range(4))
        in_head.send(POST)
        in_body.send(f"{POST}Content-Length: 2\r\n\r\na")
        assert idle.request("GET", "/").status == 200
        assert (in_head.read_response().status, in_body.read_response().status) == (408, 408)
        assert silent.read_until_closed() == idle.read_until_closed() == b""


def test_connections_are_bounded(stockade, origin):
    server = stockade(shield_config(origin, rest="[gateway]\nmax_connections = 2"))
    with server.gateway.connect() as first, server.gateway.connect(), server.gateway.connect() as third:
        refused = third.read_response()
        assert refused.status == 503 and int(refused.headers["Retry-After"]) >= 1
        assert first.request("GET", "/").status == 200


def test_running_out_of_descriptors_degrades_and_recovers(stockade, origin):
    server = stockade(shield_config(origin), prefix=["prlimit", "--nofile=128"])
    with ExitStack() as stack:
        clients = [stack.enter_context(server.gateway.connect()) for _ in range(200)]
        assert clients[-1].read_response().status == 503
        assert clients[0].request("GET", "/").status == 200
    wait_until(lambda: server.descriptors() < 60, "the clients' descriptors to be closed")
    assert server.gateway.get("/").status == 200


def test_slow_readers_of_distinct_responses_hold_bounded_memory(stockade, origin):
    body = b"x" * (15 << 20)
    origin.on("*", cached(body))
    server = stockade(shield_config(origin, rest='[gateway]\ncache_size = "1MiB"'))
    with ExitStack() as stack:
        readers = [stack.enter_context(server.gateway.connect()) for _ in range(22)]
        heads = []
        for number, reader in enumerate(readers):
            reader.send_request("GET", f"/{number}", {"If-None-Match": '"other"'})
            heads.append(reader.read_response(head_only=True))
        wait_until(lambda: server.stats()["spool"]["disk_bytes"] > 20 << 20, "the excess to go to disk")
        assert b"".join(readers[-1].read_body(heads[-1])) == b"".join(readers[0].read_body(heads[0])) == body
