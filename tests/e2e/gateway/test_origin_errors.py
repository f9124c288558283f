"""Which clients get an origin's error, and when a stale response stands in for it."""

import pytest

from e2e.gateway.helpers import cached, get_with, joined_herd, shield_config, wait_for_stat
from support import Herd, Reply, encode_request, statuses, wait_until
from support.visitors import encode_visit

ERRORS = [Reply(status=503), Reply(status=429), Reply(status=403), cached(status=503), cached(status=404), None]
ERROR_NAMES = ["503", "429", "403", "cacheable-503", "cacheable-404", "closed"]
TRUSTS_LOOPBACK = '[gateway]\ntrusted_proxies = "127.0.0.1"'


def fail_bots(error, reply):
    def respond(request):
        is_bot = "bot" in request.headers.get("User-Agent", "") or "10.6.6.6" in request.headers["X-Forwarded-For"]
        return error if is_bot else reply

    return respond


@pytest.mark.parametrize("error", ERRORS, ids=ERROR_NAMES)
@pytest.mark.parametrize("bot_header", [("User-Agent", "bot"), ("X-Forwarded-For", "10.6.6.6")])
def test_a_bots_error_reaches_no_user_who_waited_on_its_fetch(stockade, origin, error, bot_header):
    server = stockade(shield_config(origin, 'error_hold = "5m"', rest=TRUSTS_LOOPBACK))
    gate = origin.gate(then=fail_bots(error, cached()))
    with Herd(server.gateway, [get_with(*bot_header)]) as bot:
        gate.wait_for_arrivals(1)
        with Herd(server.gateway, [encode_request("GET", "/")] * 50) as users:
            wait_for_stat(server, "waiters", 50)
            gate.open()
            assert statuses(users.responses()) == {200: 50}
        assert bot.responses()[0].status >= 400
    assert origin.count() == 2


@pytest.mark.parametrize("reply", [cached(), Reply("ok")], ids=["cacheable", "uncacheable"])
@pytest.mark.parametrize("bots", [
    [{"User-Agent": "bot", "X-Forwarded-For": f"10.0.1.{index}"} for index in range(5)],
    [{"User-Agent": f"agent {index}", "X-Forwarded-For": "10.6.6.6"} for index in range(5)],
    [{"User-Agent": f"bot {index % 2}", "X-Forwarded-For": f"10.0.1.{index % 2}"} for index in range(5)],
], ids=["many-addresses", "many-agents", "two-bots"])
def test_errors_of_bots_are_not_held_against_a_user(stockade, origin, reply, bots):
    origin.on("*", fail_bots(Reply(status=503), reply))
    server = stockade(shield_config(origin, 'error_hold = "5m"', rest=TRUSTS_LOOPBACK))
    assert [server.gateway.get("/", headers).status for headers in bots] == [503] * 5
    assert server.gateway.get("/").status == 200


def test_a_cacheable_404_is_shared_among_varied_browsers(stockade, origin):
    server = stockade(shield_config(origin))
    requests = [encode_visit(index) for index in range(0, 1_000, 2)]
    assert statuses(joined_herd(server, origin.gate(then=cached(status=404)), requests)) == {404: 500}
    assert origin.count() <= 7


@pytest.mark.parametrize("error, status", [(Reply(status=503), 503), (cached(status=503), 503), (None, 502)])
def test_an_origin_that_fails_for_everybody_gets_no_herd_of_varied_clients(stockade, origin, error, status):
    server = stockade(shield_config(origin, 'error_hold = "5m"'))
    responses = joined_herd(server, origin.gate(then=error), [encode_visit(index) for index in range(500)])
    assert statuses(responses) == {status: 500}
    assert origin.count() <= 6


def test_a_hung_path_serves_stale_at_once_after_its_first_timeout(stockade, origin):
    origin.on("*", cached("old", "max-age=1, stale-if-error=600", Age="5"))
    server = stockade(shield_config(origin, 'error_hold = "0s"', 'timeout = "1s"'))
    server.gateway.get("/page")
    gate = origin.gate("/page", cached("new"))
    assert server.gateway.get("/page").headers["Cache-Status"] == "Stockade; fwd=stale; detail=stale-if-error"
    assert server.gateway.get("/other").status == 200
    response = server.gateway.get("/page")
    assert (response.text, response.headers["Cache-Status"]) == ("old", "Stockade; hit; detail=stale-if-error")
    gate.wait_for_arrivals(2)
    gate.open()
    wait_until(lambda: server.gateway.get("/page").text == "new", "the refresh")


def test_a_hung_origin_serves_other_keys_stale_at_once_where_that_is_allowed(stockade, origin):
    origin.on("*", cached("old", "max-age=1, stale-if-error=600", Age="5"))
    origin.on("/strict", cached("old", "max-age=1, must-revalidate", Age="5", ETag='"a"'))
    server = stockade(shield_config(origin, backend='timeout = "1s"'))
    for path in "/first", "/second", "/strict":
        server.gateway.get(path)
    gate = origin.gate(then=cached("new"))
    origin.on("/strict", gate)
    assert server.gateway.get("/first").text == "old"
    response = server.gateway.get("/second")
    assert (response.text, response.headers["Cache-Status"]) == ("old", "Stockade; hit; detail=stale-if-error")
    assert server.gateway.get("/strict").status >= 500
    gate.open()
    wait_until(lambda: server.gateway.get("/second").text == "new", "the refresh")
