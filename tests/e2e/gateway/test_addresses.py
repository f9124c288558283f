"""A backend with several addresses: ejection, retries and health checks."""

import time

import pytest

from e2e.gateway.helpers import get_backend_stats, reset_connection, shield_config
from support import Origin, Reply, in_background, statuses, wait_until


@pytest.fixture
def origins(backends):
    return [backends.enter_context(Origin()) for _ in range(3)]


def start_server(stockade, origins, backend="", base_path=""):
    config = shield_config(origins[0], "collapse = false", backend)
    return stockade(config.replace(f'"{origins[0].url}"', str([each.url + base_path for each in origins])))


def send_requests(server, count, method="GET", path="/", client_count=4):
    def run_client():
        with server.gateway.connect() as client:
            return [client.request(method, path) for _ in range(count // client_count)]

    clients = [in_background(run_client) for _ in range(client_count)]
    return statuses(response for client in clients for response in client.result())


@pytest.mark.parametrize("failure", [Reply("busy", 503), Reply("down", 502), reset_connection],
                         ids=["503", "502", "reset"])
def test_safe_requests_succeed_while_one_of_three_addresses_fails(stockade, origins, failure):
    origins[0].on("*", failure)
    server = start_server(stockade, origins, base_path="/base")
    assert send_requests(server, 400) == {200: 400}
    assert origins[0].count() <= 40
    assert {request.target for each in origins for request in each.requests} == {"/base/"}
    stats = get_backend_stats(server)
    assert (stats["retries"], stats["overloads"], stats["broken"]) == (origins[0].count(), 0, 0)


def test_an_address_that_fails_writes_is_ejected_and_restored_and_no_write_is_repeated(stockade, origins):
    origins[0].on("*", Reply("busy", 503))
    server = start_server(stockade, origins)
    assert send_requests(server, 1_200, "POST", client_count=2)[200] >= 1_188
    assert sum(each.count() for each in origins) == 1_200
    wait_until(lambda: server.gateway.post("/") and get_backend_stats(server)["ejections"] == 1, "the ejection")
    server.wait_for_log(f"backend app: ejected {origins[0].address}: it fails requests")
    origins[0].on("*", Reply("recovered"))
    wait_until(lambda: server.gateway.post("/").text == "recovered", "the address to return")
    server.wait_for_log(f"backend app: restored {origins[0].address}")
    assert get_backend_stats(server)["ejected_addresses"] == 0


@pytest.mark.parametrize("status", [429, 503])
def test_a_client_that_every_address_refuses_ejects_nothing(stockade, origins, status):
    for each in origins:
        each.on("/bot", Reply("slow down", status))
    server = start_server(stockade, origins)
    bot = in_background(send_requests, server, 300, "GET", "/bot", 2)
    assert send_requests(server, 300, client_count=2) == {200: 300}
    assert bot.result() == {status: 300}
    assert get_backend_stats(server)["ejections"] == 0
    assert sum(each.count() for each in origins) <= 600 * 1.25 + 10


def test_the_last_address_is_not_ejected(stockade, origins):
    origins[0].stop()
    origins[1].stop()
    origins[2].on("*", Reply("busy", 503))
    server = start_server(stockade, origins)
    assert {server.gateway.get("/").text for _ in range(20)} == {"busy"}
    assert get_backend_stats(server)["ejections"] == 2
    origins[2].on("*", Reply())
    assert server.gateway.get("/").status == 200


def test_a_much_slower_address_is_ejected(stockade, origins):
    origins[0].on("*", lambda _: time.sleep(0.4) or Reply())
    server = start_server(stockade, origins)
    wait_until(lambda: send_requests(server, 40) and "ejected" in server.log(), "the ejection")
    assert f"ejected {origins[0].address}: it is much slower" in server.log()


def test_an_address_gets_no_requests_while_it_fails_its_health_check(stockade, origins):
    origins[0].on("/healthz", Reply("draining", 503))
    server = start_server(stockade, origins, 'health_check = "/healthz"')
    server.wait_for_log(f"ejected {origins[0].address}: it failed its health check")
    assert (send_requests(server, 40), origins[0].count("/")) == ({200: 40}, 0)
    assert get_backend_stats(server)["ejected_addresses"] == 1
    origins[0].on("/healthz", Reply())
    wait_until(lambda: server.gateway.get("/") and origins[0].count("/"), "the address to return")


def test_requests_are_still_sent_when_every_address_fails_its_health_check(stockade, origins):
    for each in origins:
        each.on("/healthz", Reply("missing", 404))
    server = start_server(stockade, origins, 'health_check = "/healthz"')
    wait_until(lambda: get_backend_stats(server)["health_check_failures"] >= 6, "two rounds of checks")
    stats = get_backend_stats(server)
    assert (stats["ejected_addresses"], stats["problem"]) == (2, "no address passes health_check: it answered 404")
    assert server.gateway.get("/").status == 200
