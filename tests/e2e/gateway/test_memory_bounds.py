"""The memory and disk space that waiting requests and slow clients may take."""

import os
import shutil
from contextlib import ExitStack, suppress

from e2e.gateway.helpers import cached, get_backend_stats, joined_herd, shield_config
from e2e.sql.helpers import advisory_lock, config, route
from support import Herd, Reply, encode_request, statuses, wait_until

KIB, MIB = 1 << 10, 1 << 20
SMALL_LIMIT = '[gateway]\nmax_waiting_size = "1MiB"'


def get_listener_stats(server):
    return server.stats()["listeners"]["gateway"]


def send_and_hang_up(server, request):
    with server.gateway.connect() as client, suppress(ConnectionError):
        client.send(request)


def test_large_bodies_for_a_locked_database_are_bounded_after_their_clients_hang_up(stockade, database):
    write = route("/write", "select pg_advisory_xact_lock_shared(1), length($1)", "text", method="POST")
    server = stockade(config(database.url, write)).cap_memory(512)
    request = encode_request("POST", "/write", json={"text": "x" * (MIB - 20)})
    with advisory_lock(database):
        for _ in range(200):
            send_and_hang_up(server, request)
        wait_until(lambda: get_listener_stats(server)["waiting_overflows"] >= 70, "the excess to be refused")
        assert 120 * MIB < get_listener_stats(server)["waiting_bytes"] < 132 * MIB
        with server.gateway.connect() as client:
            client.send(request)
            refusal = client.read_response()
        assert (refusal.status, "max_waiting_size" in refusal.json()["error"]) == (503, True)
        assert "Retry-After" in refusal.headers
    wait_until(lambda: get_listener_stats(server)["waiting_bytes"] == 0, "the waiting requests to end")
    assert server.gateway.post("/write", json={"text": "x" * (MIB - 20)}).status == 200


def test_large_headers_count_and_leave_capacity_for_small_requests(stockade, origin):
    gate = origin.gate("/slow")
    origin.on("/page", cached())
    server = stockade(shield_config(origin, rest=SMALL_LIMIT))
    with Herd(server.gateway, [encode_request("GET", "/slow", {"X-Large": "x" * 50 * KIB})] * 40) as clients:
        wait_until(lambda: get_listener_stats(server)["waiting_overflows"] >= 28, "the excess to be refused")
        assert server.gateway.get("/page").status == server.gateway.post("/page", "small").status == 200
        gate.open()
        assert 8 <= statuses(clients.responses())[200] <= 12


def test_incomplete_heads_and_pipelined_requests_count(stockade, origin):
    gate = origin.gate()
    server = stockade(shield_config(origin, rest=SMALL_LIMIT))
    incomplete_head = b"GET / HTTP/1.1\r\nX-Large: " + b"x" * 50 * KIB
    with Herd(server.gateway, [incomplete_head] * 40):
        wait_until(lambda: get_listener_stats(server)["waiting_overflows"] >= 28, "the excess to be refused")
    wait_until(lambda: get_listener_stats(server)["waiting_bytes"] == 0, "the connections to close")
    with Herd(server.gateway, [encode_request("POST", "/")] * 40) as clients:
        wait_until(lambda: server.stats()["requests"] == 40, "the requests to wait")
        for connection in clients.connections:
            connection.send(incomplete_head)
        wait_until(lambda: get_listener_stats(server)["waiting_bytes"] > 400 * KIB, "the pipelined bytes")
        assert get_listener_stats(server)["waiting_bytes"] < 700 * KIB
        gate.open()
        assert statuses(clients.responses()) == {200: 40}


def test_browser_requests_fit_in_the_proportion_of_100_000_to_the_default_limit(stockade, origin):
    gate = origin.gate(then=cached())
    server = stockade(shield_config(origin, rest=SMALL_LIMIT))
    request = encode_request("GET", "/", {f"X-Header-{number}": "x" * 60 for number in range(20)})
    assert statuses(joined_herd(server, gate, [request] * (100_000 // 256 + 1))).keys() == {200}


def test_refreshes_that_outlive_their_requests_are_bounded(stockade, origin):
    origin.on("*", cached(control="max-age=1, stale-while-revalidate=600", Age=2))
    server = stockade(shield_config(origin, backend="max_concurrency = 1", rest=SMALL_LIMIT))
    paths = [f"/{number}" for number in range(20)]
    assert {server.gateway.get(path).status for path in paths} == {200}
    gate = origin.gate()
    assert {server.gateway.get(path, {"User-Agent": "x" * 50 * KIB}).status for path in paths} == {200}
    assert get_backend_stats(server)["waiting"] == 5
    gate.open()


def test_an_upload_to_an_origin_counts_only_towards_the_spool(stockade, origin):
    gate = origin.gate()
    server = stockade(shield_config(origin, rest=SMALL_LIMIT))
    with Herd(server.gateway, [encode_request("PUT", "/", body=bytes(MIB))] * 4) as clients:
        gate.wait_for_arrivals(4)
        gate.open()
        assert statuses(clients.responses()) == {200: 4}


def test_a_slow_reader_of_a_range_is_charged_for_the_whole_object(stockade, origin):
    origin.on("*", cached(bytes(16 * MIB)))
    server = stockade(shield_config(origin, rest='[gateway]\ncache_size = "1MiB"'))
    with ExitStack() as stack:
        readers = [stack.enter_context(server.gateway.connect()) for _ in range(20)]
        heads = []
        for number, reader in enumerate(readers):
            reader.send_request("GET", f"/{number}", {"Range": f"bytes=0-{2 * MIB - 1}"})
            heads.append(reader.read_response(head_only=True))
        spool = server.stats()["spool"]
        assert spool["pinned_bytes"] == 256 * MIB and spool["memory_bytes"] + spool["disk_bytes"] > 0
        assert b"".join(readers[-1].read_body(heads[-1])) == bytes(2 * MIB)


def test_an_upload_leaves_the_free_space_that_the_store_needs(stockade, origin, tmp_path):
    def make_config(min_free_bytes):
        return shield_config(origin, rest=f'[gateway]\nspool_directory = "{tmp_path}"\n'
                                          f'[store]\nmin_free_space = "{min_free_bytes}B"')

    server = stockade(make_config(0))
    assert server.gateway.post("/", bytes(4 * MIB)).status == 200
    server.reload(make_config(2 * shutil.disk_usage(tmp_path).free))
    refusal = server.gateway.post("/", bytes(4 * MIB))
    assert (refusal.status, "min_free_space" in refusal.json()["error"]) == (503, True)
    assert server.gateway.post("/", bytes(MIB)).status == 200


def test_an_unwritable_spool_directory_is_reported_at_start_up(stockade, origin):
    unwritable = shield_config(origin, rest='[gateway]\nspool_directory = "/proc"')
    # Only root passes the configuration's check of permissions.
    if os.geteuid() == 0:
        assert "cannot create a file in spool_directory /proc" in stockade(unwritable).log()
    else:
        assert "cannot write there" in stockade.check(unwritable).stderr


def test_an_unwritable_spool_directory_shows_in_health_until_it_is_repaired(stockade, origin, tmp_path):
    origin.on("*", Reply())
    directory = tmp_path / "spool"
    directory.mkdir()
    server = stockade(shield_config(origin, rest=f'[gateway]\nspool_directory = "{directory}"'))
    directory.rmdir()
    wait_until(lambda: server.stats()["status"] == "degraded", "health to show the problem")
    assert f"cannot create a file in spool_directory {directory}" in server.stats()["spool"]["problem"]
    server.wait_for_log("cannot create a file in spool_directory")
    directory.mkdir()
    wait_until(lambda: server.stats()["status"] == "ok", "health to recover")
    assert server.gateway.post("/", bytes(4 * MIB)).status == 200
