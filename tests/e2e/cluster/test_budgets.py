import threading
import time
from contextlib import ExitStack

import pytest

from e2e.cluster.nodes import LEASE_SECONDS, cluster_table, distinct, get, load, start_nodes, stat
from e2e.gateway.helpers import cached, shield_config
from support import Herd, Reply, statuses, wait_until

REJOIN_SECONDS = 5
RATE_HELD = """local held = 0
    for _, entry in ipairs(redis.call('HVALS', redis.call('KEYS', '*:rate:*')[1] or '')) do
      held = held + (string.match(entry, '"held":(%d+)') or 0)
    end
    return held"""
OPENS = "return redis.call('HGET', redis.call('KEYS', '*:permits:*')[1] or '', '#opens')"


def patient(origin, limits):
    return shield_config(origin, backend=f'adaptive = false\nmax_wait = "60s"\ntimeout = "60s"\n{limits}')


def slowly(request):
    time.sleep(0.03)
    return cached()


def test_ceiling_holds_through_a_restart_of_valkey(stockade, redis, origin):
    nodes = start_nodes(stockade, [redis.url] * 3, patient(origin, "max_concurrency = 12"))
    origin.on("*", slowly)
    with load(nodes, 12) as answers:
        wait_until(lambda: origin.active >= 12, "the whole ceiling to be in use")
        redis.stop()
        redis.start()
        wait_until(lambda: all(stat(node, "cache_resets") for node in nodes))
        wait_until(lambda: redis.command("eval", OPENS, 0) == "0", "the new pool to have heard from every node")
        wait_until(lambda: origin.active >= 12, "lending to resume")
    assert origin.peak == 12
    assert {status for _, status in answers} == {200}


def test_two_of_three_nodes_borrow_the_pool_without_a_quarantine(stockade, redis, origin):
    first, _ = start_nodes(stockade, [redis.url] * 2, patient(origin, "max_concurrency = 12"))
    gate = origin.gate(then=cached())
    with Herd(first.gateway, distinct(12)) as clients:
        wait_until(lambda: gate.arrived == 8, "the floor of 2 and the pool of 6")  # A quarantine would be 129 s.
        gate.open()
        assert statuses(clients.responses()) == {200: 12}
    assert origin.peak == 8


@pytest.mark.parametrize("is_cut_off", [False, True])
def test_slow_borrowed_operations_count_after_valkey_restarts(stockade, redis, origin, cable, is_cut_off):
    holder, other = start_nodes(stockade, [cable.url, redis.url], patient(origin, "max_concurrency = 6"))
    slow = origin.gate(then=cached())
    with ExitStack() as stack:
        slow_clients = stack.enter_context(Herd(holder.gateway, distinct(3)))
        slow.wait_for_arrivals(3)
        if is_cut_off:
            cable.cut()
        redis.stop()
        redis.start()
        later = origin.gate(then=cached())
        later_clients = stack.enter_context(Herd(other.gateway, distinct(6)))
        if is_cut_off:
            other.wait_for_log("1 of the nodes that may hold permits have not reconnected")
            time.sleep(REJOIN_SECONDS + 0.5)
            assert later.arrived == 1
            cable.mend()
        later.wait_for_arrivals(2)
        time.sleep(0.3)
        assert later.arrived == 2, "the floor, and the one permit of the pool that the holder does not use"
        slow.open()
        assert statuses(slow_clients.responses()) == {200: 3}
        later.wait_for_arrivals(4)
        later.open()
        assert statuses(later_clients.responses()) == {200: 6}
    assert origin.peak == 5


def test_a_change_in_the_share_of_rate_leaves_an_open_circuit_open(stockade, redis, origin):
    def get_circuit_state():
        return node.stats()["backends"]["app"]["circuit_open"]

    config = shield_config(origin, backend='rate = "100/s"\nburst = 4\nmax_wait = "2s"')
    node, = start_nodes(stockade, [redis.url], config)
    with load([node], 8):
        wait_until(lambda: int(redis.command("eval", RATE_HELD, 0)) > 0, "the node to borrow part of the rate")
        origin.stop()
        wait_until(get_circuit_state, "the circuit to open")
    redis.stop()  # The lease lapses, and the share falls to the floor.
    wait_until(lambda: stat(node, "hears_purges") == 0, "a lease period to pass")
    time.sleep(0.3)
    assert get_circuit_state() == 1


def test_busy_node_borrows_what_idle_ones_leave_and_hands_it_on(stockade, redis, origin):
    first, second, third = start_nodes(stockade, [redis.url] * 3, patient(origin, "max_concurrency = 5"))
    gate = origin.gate(then=cached())
    with ExitStack() as stack:
        herds = [stack.enter_context(Herd(first.gateway, distinct(3)))]
        gate.wait_for_arrivals(3)
        herds += [stack.enter_context(Herd(node.gateway, distinct(count)))
                  for node, count in [(second, 3), (third, 1)]]
        gate.wait_for_arrivals(5)
        gate.open(3)
        gate.wait_for_arrivals(7)
        gate.open()
        assert statuses(each for clients in herds for each in clients.responses()) == {200: 7}
    assert origin.peak == 5


def test_cut_off_node_serves_at_its_floor_and_its_operations_still_count(stockade, redis, origin, cable):
    far, near, _ = start_nodes(stockade, [cable.url, redis.url, redis.url], patient(origin, "max_concurrency = 6"))
    held = origin.gate(then=cached())
    with Herd(far.gateway, distinct(4)) as borrowers:
        held.wait_for_arrivals(4)
        cable.cut()
        others = origin.gate(then=cached())
        with Herd(near.gateway, distinct(6)) as waiting:
            wait_until(lambda: stat(far, "borrowed_permits") == 0 and stat(near, "nodes") == 2)
            time.sleep(0.5)
            assert others.arrived == 1
            held.open()
            assert statuses(borrowers.responses()) == {200: 4}
            origin.on("/alone", Reply("alone"))
            assert get(far, "/alone").text == "alone"
            cable.mend()
            others.wait_for_arrivals(4)
            others.open()
            assert statuses(waiting.responses()) == {200: 6}
    assert origin.peak <= 6


def test_ceiling_holds_when_valkey_forgets_the_endless_downloads_of_a_cut_off_node(stockade, redis, origin, cable):
    limits = 'adaptive = false\nmax_wait = "60s"\ntimeout = "1s"\nmax_concurrency = 6'
    far, near, _ = start_nodes(stockade, [cable.url, redis.url, redis.url], shield_config(origin, backend=limits))
    over = threading.Event()

    def trickle():
        while not over.wait(0.05):
            yield b"."

    origin.on("*", lambda request: Reply(trickle(), headers={"Content-Length": 10**6}))
    with ExitStack() as stack:
        stack.callback(over.set)
        stack.enter_context(Herd(far.gateway, distinct(4)))
        wait_until(lambda: origin.active == 4)
        cable.cut()
        began = time.monotonic()
        redis.command("flushall")
        stack.enter_context(Herd(near.gateway, distinct(4)))
        wait_until(lambda: origin.count() == 8, "the pool to be lent again")
        assert time.monotonic() - began > LEASE_SECONDS + 1
        assert origin.peak == origin.active == 5, "the cut-off node keeps its floor, and no more"
    far.wait_for_log("Valkey has not renewed the loan")


def test_node_that_stops_hands_back_what_it_borrowed(stockade, redis, origin):
    first, second, _ = start_nodes(stockade, [redis.url] * 3, patient(origin, "max_concurrency = 6"))
    wait_until(lambda: redis.command("eval", OPENS, 0) == "0", "the pool to have heard from every node")
    for node in first, second:
        gate = origin.gate(then=cached())
        with Herd(node.gateway, distinct(4)) as clients:
            wait_until(lambda: gate.arrived == 4, "four permits", timeout=30)
            gate.open()
            clients.responses()
        node.stop()


def test_backend_rate_is_one_for_all_nodes(stockade, redis, origin):
    nodes = start_nodes(stockade, [redis.url] * 3, patient(origin, 'rate = "60/s"\nburst = 6'))
    began = time.monotonic()
    with load(nodes, 3):
        wait_until(lambda: origin.count() >= 150)
    assert origin.count() <= 6 + 60 * (time.monotonic() - began)


def test_reload_keeps_the_floor_and_refuses_another_cluster(stockade, redis, origin):
    redis.stop()
    node = stockade(cluster_table(redis.url) + shield_config(origin, backend="max_concurrency = 12"))
    assert "reloaded" in node.reload(cluster_table(redis.url) + patient(origin, "max_concurrency = 24"))
    assert "\nstockade_backend_max_concurrency{backend=\"app\"} 4\n" in node.admin.get("/metrics").text
    assert "refused" in node.reload(cluster_table(redis.url, max_nodes=4) + shield_config(origin))
    node.wait_for_log("takes a restart")


def test_too_many_nodes_are_reported(stockade, redis, origin):
    nodes = [stockade(cluster_table(redis.url, max_nodes=1) + shield_config(origin)) for _ in range(2)]
    nodes[0].wait_for_log("2 nodes .* max_nodes is 1")
