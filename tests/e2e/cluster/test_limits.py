"""Each limit that docs/cluster.md and docs/cluster-queues.md state, from just below and from far above."""

import re

import pytest

from e2e.cluster.nodes import cluster_table, get, herd_on_all, start_nodes, stat, total
from e2e.cluster.queues import call_head, call_target, first_answer, queue_node, queue_owned_by
from e2e.gateway.helpers import cached, shield_config
from e2e.sqs.helpers import JsonClient, Queue, bodies, refused
from support import in_background, wait_until

MIB = 1 << 20
LISTEN = '[cluster]\nlisten = "127.0.0.1:1"\nsecret = "long enough"\n'


def backend(ceiling=""):
    return f'[backends.db]\nurl = "sqlite:data.db"\n{ceiling}'


@pytest.mark.parametrize("within, beyond, cause", [
    (lambda url: cluster_table(url, secret="x" * 8), lambda url: cluster_table(url, secret="x"), "8 or more"),
    (lambda url: cluster_table(url, 1000), lambda url: cluster_table(url, 10**9), "max_nodes"),
    (lambda url: cluster_table(url, 1), lambda url: cluster_table(url, 0), "max_nodes"),
    (lambda url: cluster_table(url, 3) + backend("max_concurrency = 3"),
     lambda url: cluster_table(url, 3) + backend("max_concurrency = 2"), "max_nodes"),
    (lambda url: cluster_table(url, 10) + backend(), lambda url: cluster_table(url, 11) + backend(), "max_nodes"),
    (lambda url: LISTEN + 'queue_lease = "500ms"', lambda url: LISTEN + 'queue_lease = "1ms"', "queue_lease"),
    (lambda url: LISTEN + 'queue_lease = "10m"', lambda url: LISTEN + 'queue_lease = "100h"', "queue_lease"),
], ids=["secret", "most nodes", "fewest nodes", "floors", "default floors", "shortest lease", "longest lease"])
def test_settings(stockade, redis, within, beyond, cause):
    (stockade.folder / "data.db").touch()
    done = stockade.check(within(redis.url))
    assert done.returncode == 0, done
    done = stockade.check(beyond(redis.url))
    assert done.returncode == 1 and cause in done.stderr, done


@pytest.mark.parametrize("size, fetches", [(32 * MIB, 1), (60 * MIB, 2)])
def test_size_of_a_shared_response(stockade, redis, origin, size, fetches):
    nodes = start_nodes(stockade, [redis.url] * 2, shield_config(origin, route='max_object_size = "64MiB"'))
    origin.on("*", cached(body := b"0123456789abcdef" * (size // 16)))
    for node in nodes:
        assert get(node.cap_memory(512), "/").body == body
    assert origin.count() == fetches


@pytest.mark.parametrize("policy, percent_full, stores", [("noeviction", 70, True), ("noeviction", 90, False),
                                                          ("volatile-lru", 90, True)])
def test_room_for_responses_in_valkey(stockade, redis, origin, policy, percent_full, stores):
    redis.command("setrange", "ballast", 30 * MIB, "x")
    used = int(re.search(r"used_memory:(\d+)", redis.command("info", "memory"))[1])
    redis.command("config", "set", "maxmemory-policy", policy, "maxmemory", used * 100 // percent_full)
    nodes = [node.cap_memory() for node in start_nodes(stockade, [redis.url] * 2, shield_config(origin))]
    wait_until(lambda: total(nodes, "has_room") == 2 * stores)
    herd_on_all(nodes, origin.gate(then=cached(control="max-age=31536000")), lambda node: ["/"])
    assert origin.count() == 1
    lifetimes = [int(redis.command("ttl", key)) for key in redis.command("keys", "*:fill:*").split()]
    assert [0 < seconds <= 3600 for seconds in lifetimes] == [True] * stores


def test_room_in_a_valkey_with_no_bound_of_its_own(stockade, redis, origin):
    for name in "ab":
        redis.command("setrange", name, 400 * MIB, "x")
    nodes = start_nodes(stockade, [redis.url] * 2, shield_config(origin))
    wait_until(lambda: total(nodes, "has_room") == 2)
    redis.command("setrange", "c", 400 * MIB, "x")
    wait_until(lambda: total(nodes, "has_room") == 0)
    redis.command("del", "a", "b", "c")


def write_long_paths(node, mebibytes):
    with node.gateway.connect() as connection:
        for number in range(mebibytes * 17):
            assert connection.request("POST", f"/{number}/".ljust(60_000, "x")).status == 200


@pytest.mark.parametrize("mebibytes, status", [(3, "hit"), (12, "fwd=miss")])
def test_purges_that_wait_for_valkey(stockade, redis, origin, cable, mebibytes, status):
    near, far = start_nodes(stockade, [redis.url, cable.url], shield_config(origin))
    origin.on("/kept", cached())
    get(near, "/kept")
    cable.cut()
    write_long_paths(far.cap_memory(), mebibytes)
    cable.mend()
    wait_until(lambda: stat(near, "purges_received"))
    assert f"; {status}" in get(near, "/kept").headers["Cache-Status"]


def test_size_of_the_purge_log(stockade, redis, origin):
    """A new node warms from a response only if the log reaches back to its fetch."""
    [first] = start_nodes(stockade, [redis.url], shield_config(origin))
    origin.on("/kept", cached())
    get(first.cap_memory(), "/kept")
    for fetches in 1, 2:
        write_long_paths(first, 15)
        assert int(redis.command("xlen", redis.command("keys", "*:purges"))) * 60_000 <= 16 * MIB
        [late] = start_nodes(stockade, [redis.url], shield_config(origin))
        assert (get(late, "/kept").text, origin.count("/kept")) == ("ok", fetches)
        late.stop()


@pytest.mark.parametrize("padding, length, status, cause", [
    (1700, 64 * MIB, 100, ""), (0, 1 << 40, 413, "larger than 64"), (60_000, 40, 431, "head")])
def test_size_of_a_forwarded_call(stockade, database, padding, length, status, cause):
    node = queue_node(stockade, database).cap_memory()
    head = call_head(call_target(database), length).replace("Host:", f"Padding: {'x' * padding}\r\nHost:")
    answer = first_answer(node, head)
    assert answer.status == status and cause in answer.text
    Queue.create(JsonClient(node)).send("still well")


def test_sends_that_wait_for_an_owner(stockade, database):
    owner, other = (queue_node(stockade, database, store='max_pending = "2500KiB"').cap_memory() for _ in range(2))
    queue = queue_owned_by(owner.cluster.address, other, database)
    body, before = "x" * 1_000_000, other.stats()["queue_cluster"]["forwarded"]
    owner.process.pause()
    held = [in_background(queue.send, body) for _ in range(3)]
    wait_until(lambda: other.stats()["queue_cluster"]["forwarded"] == before + 3)
    for _ in range(10):
        with refused("RequestThrottled", "max_pending"):
            queue.send(body)
    owner.process.resume()
    for each in held:
        each.result()
    queue.send("after")
    assert bodies(queue.receive()) == [body] * 3 + ["after"]
