from contextlib import ExitStack

import pytest

from e2e.cluster.nodes import cluster_table, get, gets, herd_on_all, start_nodes, stat, total
from e2e.gateway.helpers import cached, shield_config
from support import Herd, Reply, in_background, wait_until


@pytest.fixture
def nodes(stockade, redis, origin):
    return start_nodes(stockade, [redis.url] * 3, shield_config(origin))


def test_herd_over_three_nodes_makes_one_request(nodes, origin):
    gate = origin.gate(then=cached("x" * 3_000_000))
    answers = herd_on_all(nodes, gate, lambda node: ["/hot"] * 10)
    assert {(each.status, len(each.body)) for node in answers for each in node} == {(200, 3_000_000)}
    assert origin.count() == 1


def test_racing_herds_make_one_request_a_key(nodes, origin):
    origin.on("*", lambda request: cached(request.path))
    paths = [f"/{number}" for number in range(100)] * 2
    with ExitStack() as stack:
        for clients in [stack.enter_context(Herd(node.gateway, paths)) for node in nodes]:
            assert [each.text for each in clients.responses()] == paths
    assert origin.count() == 100


def test_collapse_without_storing_spans_nodes(stockade, redis, origin):
    nodes = start_nodes(stockade, [redis.url] * 3, shield_config(origin, route='ttl = "0s"'))
    answers = herd_on_all(nodes, origin.gate(), lambda node: gets("/", 5, Accept="*/*"))
    assert {each.text for node in answers for each in node} == {"ok"}
    assert origin.count() == 1
    assert [get(node, "/", Accept="*/*").status for node in nodes] == [200] * 3
    assert origin.count() == 4


def test_new_node_warms_with_each_variant_and_its_age(stockade, redis, origin):
    origin.on("*", lambda request: cached(request.headers.get("Accept-Language", "none"), Vary="Accept-Language",
                                          Age=100, ETag='"a"'))
    [first] = start_nodes(stockade, [redis.url], shield_config(origin))
    variants = [{"Accept-Language": "fr"}, {"Accept-Language": "de"}, {}]
    for headers in variants:
        get(first, "/", **headers)
    wait_until(lambda: "lease" not in redis.command("keys", "*"), "the fetches to be shared")
    for order in variants, variants[::-1]:
        [late] = start_nodes(stockade, [redis.url], shield_config(origin))
        for headers in order:
            answer = get(late, "/", **headers)
            assert (answer.text, answer.headers["ETag"]) == (headers.get("Accept-Language", "none"), '"a"')
            assert int(answer.headers["Age"]) >= 100
    assert origin.count() == 3


def test_shared_response_expires_on_every_node(nodes, origin):
    origin.on("*", lambda request: cached(str(origin.count()), "max-age=1"))
    for node in nodes:
        get(node, "/")
    wait_until(lambda: all(get(node, "/").text != "1" for node in nodes), "a newer response")


def test_each_user_gets_their_own_and_valkey_sees_nothing(nodes, origin, redis):
    gate = origin.gate(then=lambda request: cached(f"page of {request.headers['Cookie']}"))
    answers = herd_on_all(nodes, gate, lambda node: gets("/account?token=hush", 3, Cookie=f"hush{node.pid}"))
    for node, own in zip(nodes, answers):
        assert {each.text for each in own} == {f"page of hush{node.pid}"}
    assert origin.count() == 3
    nodes[0].gateway.post("/account?token=hush", headers={"Cookie": "hush"})
    wait_until(lambda: total(nodes, "purges_received") == 2)
    redis.command("config", "set", "rdbcompression", "no")
    redis.command("save")
    with open(redis.command("config", "get", "dir").split()[1] + "/dump.rdb", "rb") as dump:
        kept = dump.read()
    assert b":fill:" in kept and b":purges" in kept
    assert b"hush" not in kept and b"account" not in kept


@pytest.mark.parametrize("reply", [cached(control="private"), cached(Set_Cookie="a=b"), cached(control="no-cache"),
                                   Reply("yours", 500)], ids=["private", "cookie", "no-cache", "error"])
def test_unshareable_answer_releases_the_other_nodes_together(nodes, origin, reply):
    gate = origin.gate(then=reply)
    clients = [in_background(get, node, "/") for node in nodes]
    wait_until(lambda: total(nodes, "fills_waiting") == 2)
    gate.open(1)
    gate.wait_for_arrivals(3)
    gate.open()
    assert [each.result().status for each in clients] == [reply.status] * 3


def test_outage_is_shared_without_its_body(nodes, origin):
    answers = herd_on_all(nodes, origin.gate(then=Reply("stack trace", 503)), lambda node: ["/"] * 3)
    everyone = [each for node in answers for each in node]
    assert {each.status for each in everyone} == {503}
    assert sum(each.text == "stack trace" for each in everyone) == 1
    assert origin.count() == 1


def test_one_node_takes_over_the_fetch_of_a_killed_one(nodes, origin):
    gate = origin.gate(then=cached())
    with Herd(nodes[0].gateway, gets("/")):
        gate.wait_for_arrivals(1)
        clients = [in_background(get, node, "/") for node in nodes[1:]]
        wait_until(lambda: total(nodes, "fills_waiting") == 2)
        nodes[0].kill()
        gate.wait_for_arrivals(2)
        gate.open()
    assert [each.result().text for each in clients] == ["ok", "ok"]
    assert origin.count() == 2


def test_damaged_record_is_passed_over(nodes, origin, redis):
    origin.on("*", cached("true"))
    get(nodes[0], "/")
    key = wait_until(lambda: redis.command("keys", "*:fill:*"))
    redis.command("setrange", key, int(redis.command("strlen", key)) - 4, "fake")
    assert get(nodes[1], "/").text == "true"
    assert (origin.count(), stat(nodes[1], "fills_invalid")) == (2, 1)


def test_nodes_that_differ_share_nothing(stockade, redis, origin):
    origin.on("*", cached())
    for config in (cluster_table(redis.url) + shield_config(origin),
                   cluster_table(redis.url) + shield_config(origin, route='ttl = "1h"'),
                   cluster_table(redis.url, secret="another secret") + shield_config(origin)):
        get(stockade(config), "/")
    assert origin.count() == 3


def test_hits_and_misses_are_served_while_valkey_hangs(nodes, origin, redis):
    origin.on("*", cached())
    get(nodes[0], "/")
    redis.process.pause()
    assert "hit" in get(nodes[0], "/").headers["Cache-Status"]
    assert get(nodes[0], "/other").status == 200
    assert "did not answer" in wait_until(lambda: nodes[0].stats()["cluster"].get("problem"))


def test_full_valkey_is_treated_as_down(nodes, origin, redis):
    redis.command("config", "set", "maxmemory", 1)
    nodes[0].wait_for_log("OOM")
    wait_until(lambda: total(nodes, "hears_purges") == 0)
    assert [get(node, "/").status for node in nodes] == [200] * 3
    redis.command("config", "set", "maxmemory", 0)
    wait_until(lambda: total(nodes, "hears_purges") == 3)
