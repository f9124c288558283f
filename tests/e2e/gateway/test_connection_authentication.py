"""NTLM and Negotiate authenticate a connection, and later requests on it carry no credentials."""

import socket

import pytest

from e2e.gateway.helpers import cached, get_backend_stats, shield_config
from support import Origin, Reply, in_background, wait_until
from support.message import read_body, read_head


def require_handshake(scheme):
    """An origin script. The second step is valid only on the connection that made the first."""
    challenged, users = {}, {}

    def respond(request):
        step, _, user = request.headers.get("Authorization", "").partition(" ")[2].partition(".")
        if step == "negotiate":
            challenged[request.socket] = user
            return Reply("", 401, {"WWW-Authenticate": f"{scheme} challenge"})
        if step == "authenticate" and challenged.get(request.socket) == user:
            users[request.socket] = user
        if request.socket not in users:
            return Reply("", 401, {"WWW-Authenticate": scheme})
        return cached(users[request.socket], "public, max-age=600")

    return respond


def send_step(client, step, user, scheme="NTLM"):
    return client.request("GET", "/", {"Authorization": f"{scheme} {step}.{user}"})


def sign_in(client, user):
    assert send_step(client, "negotiate", user).status == 401
    assert send_step(client, "authenticate", user).text == user


@pytest.mark.parametrize("scheme", ["NTLM", "Negotiate", "negotiate"])
def test_an_authenticated_connection_and_its_responses_serve_only_their_client(stockade, origin, backends, scheme):
    other = backends.enter_context(Origin())
    for each in origin, other:
        each.on("*", require_handshake(scheme))
    config = shield_config(origin, rest="[gateway]\nthreads = 1")
    server = stockade(config.replace(f'"{origin.url}"', str([origin.url, other.url])))
    with server.gateway.connect() as alice, server.gateway.connect() as bob:
        clients = {"alice": alice, "bob": bob}
        for user, client in clients.items():
            assert client.request("GET", "/").headers["WWW-Authenticate"] == scheme
            challenge = send_step(client, "negotiate", user, scheme)
            assert challenge.headers["WWW-Authenticate"] == f"{scheme} challenge"
        assert server.gateway.get("/").status == 401
        assert server.reload().endswith("reloaded")
        for user, client in clients.items():
            assert send_step(client, "authenticate", user, scheme).text == user
        for _ in range(5):
            assert alice.request("GET", "/").text == alice.request("POST", "/", body="x").text == "alice"
            assert bob.request("GET", "/").text == "bob"
            assert server.gateway.get("/").status == 401
        assert (get_backend_stats(server)["private_connections"], server.stats()["cache_entries"]) == (2, 0)
    assert {server.gateway.get("/").status for _ in range(10)} == {401}
    wait_until(lambda: get_backend_stats(server)["private_connections"] == 0, "the connections to close")


def test_the_least_recently_used_private_connection_is_closed_at_the_limit(stockade, origin):
    origin.on("*", require_handshake("NTLM"))
    server = stockade(shield_config(origin, backend="max_private_connections = 2", rest="[gateway]\nthreads = 1"))
    with server.gateway.connect() as first, server.gateway.connect() as second, server.gateway.connect() as third:
        for user, client in enumerate([first, second, third]):
            sign_in(client, str(user))
        stats = get_backend_stats(server)
        assert (stats["private_connections"], stats["private_connection_evictions"]) == (2, 1)
        assert (second.request("GET", "/").text, first.request("GET", "/").status) == ("1", 401)
        sign_in(first, "0")


def test_a_handshake_survives_a_challenge_that_precedes_the_end_of_an_upload(stockade, origin):
    def serve_one_connection(listener):
        peer, _ = listener.accept()
        with peer, peer.makefile("rb") as stream:
            for status, body in (401, large_body), (200, b"x"):
                _, headers = read_head(stream)
                peer.sendall(b"HTTP/1.1 %d X\r\nContent-Length: 0\r\n\r\n" % status)
                assert sum(map(len, read_body(stream, headers, until_close=False))) == len(body)

    large_body = bytes(12 << 20)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        served = in_background(serve_one_connection, listener)
        server = stockade(shield_config(origin).replace(str(origin.port), str(listener.getsockname()[1])))
        with server.gateway.connect() as client:
            assert client.request("POST", "/", {"Authorization": "NTLM negotiate"}, large_body).status == 401
            assert client.request("POST", "/", {"Authorization": "NTLM authenticate"}, b"x").status == 200
        served.result()
