"""An origin that drops, resets or refuses connections."""

import socket

from e2e.gateway.helpers import cached, get_backend_stats, reset_connection, shield_config
from support import Herd, Reply, encode_request, wait_until


def test_connect_timeout_applies_to_an_origin_that_drops_syns(stockade, origin):
    # The kernel drops SYNs while a listener's backlog is full.
    with socket.create_server(("127.0.0.1", 0), backlog=0) as listener, \
            socket.create_connection(listener.getsockname()):
        config = shield_config(origin, backend='connect_timeout = "200ms"\ntimeout = "1h"')
        server = stockade(config.replace(str(origin.port), str(listener.getsockname()[1])))
        assert server.gateway.get("/").status == 502
        server.wait_for_log("cannot connect to .*: timed out")


def test_a_reset_connection_counts_as_a_failure(stockade, origin):
    origin.on("*", reset_connection)
    server = stockade(shield_config(origin))
    assert [server.gateway.post("/").status for _ in range(5)] == [502] * 5
    assert (get_backend_stats(server)["broken"], origin.count()) == (5, 5)


def test_requests_of_any_method_wait_for_a_restarting_origin_and_are_sent_once(stockade, origin):
    origin.on("*", lambda request: Reply(f"{request.target} {len(request.body)}", headers={"Connection": "close"}))
    server = stockade(shield_config(origin, backend='max_wait = "1m"').replace(origin.url, origin.url + "/base"))
    assert server.gateway.get("/").status == 200
    origin.stop()
    body_sizes = [3 << 20] + [0, 10] * 50
    requests = [encode_request("POST" if size else "GET", f"/{number}", body=bytes(size) or None)
                for number, size in enumerate(body_sizes)]
    with Herd(server.gateway, requests) as clients:
        wait_until(lambda: get_backend_stats(server)["circuit_open"], "the circuit to open")
        origin.start()
        assert [response.text for response in clients.responses()] == [
            f"/base/{number} {size}" for number, size in enumerate(body_sizes)]
    assert origin.count() == 1 + len(requests)


def test_an_unsent_request_gets_502_once_it_has_waited_max_wait(stockade, origin):
    origin.on("*", Reply(headers={"Connection": "close"}))
    server = stockade(shield_config(origin, backend='max_wait = "500ms"'))
    assert server.gateway.get("/").status == 200
    origin.stop()
    assert server.gateway.post("/").status == 502
    stats = get_backend_stats(server)
    assert (stats["unreachable"] > 1, stats["waiting"], stats["in_use"]) == (True, 0, 0)


def test_a_request_that_may_get_a_stale_response_does_not_wait_for_a_restart(stockade, origin):
    origin.on("*", cached("stale", "max-age=1, stale-if-error=600", Age=2, Connection="close"))
    server = stockade(shield_config(origin, backend='max_wait = "1h"'))
    assert server.gateway.get("/").status == 200
    origin.stop()
    assert server.gateway.get("/").text == "stale"


def test_a_request_does_not_wait_for_an_origin_that_was_never_reached(stockade, origin):
    origin.stop()
    server = stockade(shield_config(origin, backend='max_wait = "1h"'))
    assert server.gateway.post("/").status == 502
