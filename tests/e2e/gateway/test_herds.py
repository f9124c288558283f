import itertools
import time

import pytest

from e2e.gateway.helpers import cached, get_with, joined_herd, numbered, shield_config, wait_for_stat
from support import Herd, Reply, herd, statuses, wait_until


def test_ten_thousand_clients_on_a_cold_key_make_one_fetch(stockade, origin):
    server = stockade(shield_config(origin))
    answers = joined_herd(server, origin.gate(then=cached("hot")), ["/k"] * 10_000)
    assert statuses(answers) == {200: 10_000}
    assert {answer.text for answer in answers} == {"hot"}
    stats = server.stats()
    assert (origin.count(), stats["backend_operations"], stats["collapsed"]) == (1, 1, 9_999)


@pytest.mark.parametrize("failure, status, count", [(None, 502, 10_000), (Reply("trace", 500), 500, 500),
                                                    (Reply("trace", 503), 503, 500)])
def test_r5_a_failure_reaches_every_waiter_and_releases_none(stockade, origin, failure, status, count):
    server = stockade(shield_config(origin, 'error_hold = "5m"'))
    answers = joined_herd(server, origin.gate(then=failure), ["/k"] * count)
    assert statuses(answers) == {status: count}
    clean = [answer for answer in answers if answer.text != "trace"]
    assert len(clean) >= count - 1 and all(answer.json()["error"] for answer in clean)
    assert status != 503 or all(int(answer.headers["Retry-After"]) >= 1 for answer in clean)
    assert server.gateway.get("/k", {"Host": server.gateway.address}).status == status
    assert origin.count() == 1


def test_r5_a_timed_out_fetch_keeps_its_permit(stockade, origin):
    server = stockade(shield_config(origin, backend='timeout = "300ms"\nmax_concurrency = 1\nmax_wait = "200ms"'))
    gate = origin.gate()
    assert server.gateway.get("/slow").status == 504
    refused = server.gateway.get("/other")
    assert (refused.status, origin.count()) == (503, 1)
    assert int(refused.headers["Retry-After"]) >= 1
    gate.open()
    wait_until(lambda: server.gateway.get("/other").status == 200, "the permit to return")
    assert origin.peak == 1


def test_one_clients_500_is_not_passed_to_different_clients(stockade, origin):
    server = stockade(shield_config(origin))
    gate = origin.gate(then=lambda request: Reply("boom", 500) if "X-Odd" in request.headers else cached("fine"))
    with server.gateway.connect() as odd:
        odd.send_request("GET", "/k", {"X-Odd": "1"})
        gate.wait_for_arrivals(1)
        with Herd(server.gateway, ["/k"] * 20) as others:
            wait_for_stat(server, "waiters", 20)
            gate.open()
            assert statuses(others.responses()) == {200: 20}
    assert origin.count() == 2


def test_distinct_keys_are_all_answered_within_the_budget(stockade, origin):
    def slowly(request):
        time.sleep(0.02)
        return Reply(request.path)

    origin.on("*", slowly)
    server = stockade(shield_config(origin, backend='max_concurrency = 10\nmax_wait = "60s"'))
    paths = [f"/{n}" for n in range(2_000)]
    assert [answer.text for answer in herd(server.gateway, paths)] == paths
    assert 1 < origin.peak <= 10


def test_a_flood_on_an_uncached_key_makes_one_fetch_at_a_time_in_flat_memory(stockade, origin):
    server = stockade(shield_config(origin, 'ttl = "0s"'))
    gate, size, memory = origin.gate(), 2_000, []
    with Herd(server.gateway, ["/k"] * size) as clients:
        for wave in range(1, 9):
            wait_for_stat(server, "waiters", size - 1)
            gate.open(1)
            assert statuses(clients.responses()) == {200: size}
            assert origin.count() == wave
            memory.append(server.rss())
            clients.send()
        gate.open()
    assert memory[-1] - memory[2] < 8 << 20


@pytest.mark.parametrize("header", [("Set-Cookie", "id=1"), ("Cache-Control", "private"), ("Vary", "*"),
                                    ("Cache-Control", "no-store"), ("Cache-Control", "no-cache")])
def test_r1_private_answers_are_never_shared(stockade, origin, header):
    serial = itertools.count()
    server = stockade(shield_config(origin, 'ttl = "1m"'))
    gate = origin.gate(then=lambda _: Reply(str(next(serial)), headers=[header]))
    assert len({answer.text for answer in joined_herd(server, gate, ["/"] * 20)}) == 20


@pytest.mark.parametrize("header", ["Authorization", "Cookie", "X-Api-Key"])
@pytest.mark.parametrize("route, headers", [('ttl = "1m"', {}), ("", {"Cache-Control": "max-age=60"})])
def test_r1_clients_with_other_credentials_get_their_own_answers(stockade, origin, header, route, headers):
    server = stockade(shield_config(origin, route))
    gate = origin.gate(then=lambda request: Reply(request.headers.get(header, "nobody"), headers=headers))
    users = [f"user{n}" for n in range(20)]
    requests = [get_with(header, user) for user in users]
    assert [answer.text for answer in joined_herd(server, gate, requests)] == users
    assert [answer.text for answer in herd(server.gateway, requests)] == users
    assert server.gateway.get("/", {"Host": "localhost"}).text == "nobody"


@pytest.mark.parametrize("target", ["/", "http://localhost/"])
def test_a_waiters_headers_reach_the_origin_as_they_were_sent(stockade, origin, target):
    server = stockade(shield_config(origin))
    gate = origin.gate(then=cached(control="private"))
    host = "localhost" if target == "/" else "overridden"
    request = f"GET {target} HTTP/1.1\r\nA:1\r\nHost: {host}\r\nB: \t x: y \t\r\nC:\r\n\r\n".encode()
    assert statuses(joined_herd(server, gate, [request] * 3)) == {200: 3}
    seen = [[each.headers[name] for name in ("A", "B", "C", "Host")] for each in origin.requests]
    assert seen == [["1", "x: y", "", "localhost"]] * 3


@pytest.mark.parametrize("logged", [False, True])
def test_each_waiters_headers_still_count_when_the_answer_comes(stockade, origin, logged):
    gate = origin.gate("*", lambda request: cached(request.headers.get("Cookie", "whole"), ETag='"1"'))
    server = stockade(shield_config(origin, rest='[log]\naccess = "access.log"' if logged else ""))
    with server.gateway.connect() as plain, server.gateway.connect() as leader:
        leader.send(get_with("User-Agent", "leader"))
        gate.wait_for_arrivals(1)
        plain.send(get_with("User-Agent", "plain"))
        with Herd(server.gateway, [get_with("Range", "bytes=1-2"), get_with("If-None-Match", '"1"'),
                                   get_with("Cookie", "mine")]) as others:
            wait_for_stat(server, "waiters", 4)
            gate.open()
            answers = [plain.read_response(), *others.responses()]
        assert [(each.status, each.body) for each in answers] == [
            (200, b"whole"), (206, b"ho"), (304, b""), (200, b"mine")]

        gate = origin.gate("/next", cached("whole"))
        leader.read_response()
        leader.send_request("GET", "/next")
        gate.wait_for_arrivals(1)
        plain.send_request("GET", "/next", {"Range": "bytes=0-0"})
        wait_for_stat(server, "waiters", 1)
        gate.open()
        assert plain.read_response().body == b"w", "its next request is judged afresh"
    server.stop()
    assert not logged or "plain" in (server.folder / "access.log").read_text()


def test_a_public_answer_is_shared_across_credentials(stockade, origin):
    server = stockade(shield_config(origin))
    gate = origin.gate(then=cached(control="public, max-age=60"))
    assert statuses(joined_herd(server, gate, [get_with("Cookie", f"u={n}") for n in range(50)])) == {200: 50}
    assert origin.count() == 1


def test_a_herd_makes_one_fetch_for_each_variant(stockade, origin):
    server = stockade(shield_config(origin))
    gate = origin.gate(then=lambda request: cached(request.headers["Accept-Language"], Vary="Accept-Language"))
    languages = ["en", "fr", "de"] * 30
    answers = joined_herd(server, gate, [get_with("Accept-Language", each) for each in languages])
    assert ([answer.text for answer in answers], origin.count()) == (languages, 3)


def test_r2_the_first_client_hangs_up(stockade, origin):
    server = stockade(shield_config(origin))
    gate = origin.gate(then=cached())
    with Herd(server.gateway, ["/k"]) as first:
        gate.wait_for_arrivals(1)
        with Herd(server.gateway, ["/k"] * 20) as others:
            wait_for_stat(server, "waiters", 20)
            first.close()
            wait_until(lambda: server.stats()["listeners"]["gateway"]["connections"] == 20, "the hang-up")
            gate.open()
            assert statuses(others.responses()) == {200: 20}
    assert origin.count() == 1


def test_r3_a_newcomer_succeeds_after_every_waiter_left(stockade, origin):
    server = stockade(shield_config(origin, backend="max_concurrency = 1"))
    gate = origin.gate(then=cached())
    with Herd(server.gateway, ["/busy"]):
        gate.wait_for_arrivals(1)
        with Herd(server.gateway, ["/k"] * 5 + ["/abandoned"] * 5):
            wait_for_stat(server, "waiters", 8)
        with Herd(server.gateway, ["/k"]) as newcomer:
            wait_for_stat(server, "requests", 12)
            wait_until(lambda: server.stats()["listeners"]["gateway"]["connections"] == 2, "the hang-ups")
            wait_until(lambda: server.stats()["backends"]["app"]["waiting"] == 1, "unwanted work to be dropped")
            gate.open()
            assert statuses(newcomer.responses()) == {200: 1}
    assert origin.count("/abandoned") == 0


def test_r4_unshareable_answers_run_side_by_side_and_are_remembered(stockade, origin):
    server = stockade(shield_config(origin, backend="max_concurrency = 10\nadaptive = false"))
    gate = origin.gate(then=cached(control="private"))
    with Herd(server.gateway, ["/k"] * 50) as clients:
        wait_for_stat(server, "waiters", 49)
        gate.open(1)
        gate.wait_for_arrivals(11)
        gate.open()
        assert statuses(clients.responses()) == {200: 50}
        gate = origin.gate(then=cached(control="private"))
        clients.send()
        gate.wait_for_arrivals(10)
        assert server.stats()["waiters"] == 0
        gate.open()
        assert statuses(clients.responses()) == {200: 50}
    assert origin.peak == 10


def test_revalidations_collapse(stockade, origin):
    server = stockade(shield_config(origin))
    origin.on("*", cached("page", "no-cache", ETag='"v1"'))
    server.gateway.get("/k")
    gate = origin.gate(then=lambda sent: Reply(status=304 if sent.headers["If-None-Match"] == '"v1"' else 500))
    answers = joined_herd(server, gate, ["/k"] * 200)
    assert {(answer.status, answer.text) for answer in answers} == {(200, "page")}
    # Those who came during a revalidation need the next; each loop's waiters may start one.
    assert 3 <= origin.count() <= 6


def test_a_clients_no_cache_starts_no_herd(stockade, origin):
    origin.on("*", cached())
    server = stockade(shield_config(origin))
    for header, value in [("Cache-Control", "no-cache"), ("Pragma", "no-cache"), ("Cache-Control", "max-age=0"),
                          ("Connection", "Upgrade, HTTP2-Settings"), ("Upgrade", "h2c")]:
        assert statuses(herd(server.gateway, [get_with(header, value)] * 50)) == {200: 50}
    assert origin.count() == 1


def test_a_hot_key_is_refreshed_before_it_expires(stockade, origin):
    origin.on("*", numbered(origin, control="max-age=3"))
    server = stockade(shield_config(origin))
    with server.gateway.connect() as client:
        client.request("GET", "/")
        while (answer := client.request("GET", "/")).text == "1":
            assert answer.headers["Cache-Status"] == "Stockade; hit"
    assert (answer.text, answer.headers["Cache-Status"]) == ("2", "Stockade; hit")


def test_waiters_are_bounded(stockade, origin):
    server = stockade(shield_config(origin, rest="[gateway]\nmax_waiters = 10\nthreads = 1"))
    gate = origin.gate(then=cached())
    with Herd(server.gateway, ["/k"] * 30) as clients:
        wait_for_stat(server, "shed", 19)
        gate.open()
        assert statuses(clients.responses()) == {200: 11, 503: 19}


def test_r5_an_error_with_a_validator_is_neither_stored_nor_a_reason_to_go_alone(stockade, origin):
    server = stockade(shield_config(origin))
    gate = origin.gate(then=cached("down", "no-cache", 503, ETag='"e"'))
    assert statuses(joined_herd(server, gate, ["/k"] * 30)) == {503: 30}
    assert (origin.count(), server.stats()["cache_entries"]) == (1, 0)


@pytest.mark.parametrize("failure, first, second", [(None, {"Cookie": "a"}, {"Cookie": "b"}),
                                                    (Reply(status=429), {}, {})])
def test_one_users_failure_is_not_held_against_another(stockade, origin, failure, first, second):
    server = stockade(shield_config(origin, 'error_hold = "5m"'))
    origin.on("*", failure)
    assert server.gateway.get("/", first).status >= 400
    origin.on("*", Reply())
    assert server.gateway.get("/", second).status == 200


@pytest.mark.parametrize("odd_answer, most_fetches", [(Reply(status=431), 2), (cached(control="private"), 12)])
def test_one_odd_request_does_not_release_the_herd(stockade, origin, odd_answer, most_fetches):
    server = stockade(shield_config(origin, backend="max_concurrency = 4"))
    first = origin.gate(then=odd_answer)
    with Herd(server.gateway, ["/k"]):
        first.wait_for_arrivals(1)
        origin.on("*", cached())
        with Herd(server.gateway, ["/k"] * 40) as others:
            wait_for_stat(server, "waiters", 40)
            first.open()
            assert statuses(others.responses()) == {200: 40}
    assert origin.count() <= most_fetches
