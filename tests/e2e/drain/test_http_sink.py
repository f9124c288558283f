import time

import pytest

from e2e.drain.rig import numbered
from support import Reply, wait_until

PATH = 'path = "/hook?from=queue"\nbackoff = "5ms"'


def test_each_message_is_posted_with_its_id_as_the_idempotency_key(rig, origin):
    gate = origin.gate()
    rig.start(origin.url + "/base", PATH, backend="max_concurrency = 3", backlog=["plain", *numbered(range(9))])
    gate.wait_for_arrivals(3)
    bodies = {message["id"]: message["body"] for message in rig.peek()}
    gate.open()
    rig.wait_until_drained()
    assert {each.headers["Idempotency-Key"]: each.body.decode() for each in origin.requests} == bodies
    assert {(each.method, each.target) for each in origin.requests} == {("POST", "/base/hook?from=queue")}
    assert {each.headers["Content-Type"] for each in origin.requests if each.body != b"plain"} \
        == {"application/json"}
    assert (origin.count(), origin.peak) == (10, 3)


def test_concurrency_defaults_to_ten_on_a_backend_that_states_no_limit(local, origin):
    local.start(origin.url, PATH, backlog=numbered(range(30))).wait_until_drained()
    assert local.stats()["allowance"] == 10


def test_retry_after_is_honoured(local, origin):
    times = []

    def busy_once(_):
        times.append(time.monotonic())
        return Reply(status=429, headers={"Retry-After": "1"}) if len(times) == 1 else Reply()

    origin.on("*", busy_once)
    local.start(origin.url, PATH, queue_settings="max_receives = 1", backlog=numbered([1])).wait_until_drained()
    assert times[1] - times[0] >= 0.99 and local.dead_letters() == {}
    assert len({each.headers["Idempotency-Key"] for each in origin.requests}) == 1


def test_a_messages_own_failures_dead_letter_it(local, origin):
    origin.on("*", lambda request: Reply("no such customer", status=request.json()["id"]))
    local.start(origin.url, PATH + "\nconcurrency = 1", queue_settings="max_receives = 3",
                backlog=numbered([422, 500, 200]))
    local.wait_until_drained()
    assert local.dead_letters() == {'{"id": 422}': "the backend answered 422: no such customer",
                                    '{"id": 500}': "the backend answered 500: no such customer (attempt 3)"}
    assert origin.count() == 5


@pytest.mark.parametrize("answer", [Reply(status=503), Reply(status=500), Reply(status=404), None],
                         ids=["503", "500", "404", "hang-up"])
def test_an_outage_dead_letters_nothing(local, origin, answer):
    origin.on("*", answer)
    local.start(origin.url, PATH, queue_settings="max_receives = 2", backlog=numbered(range(30)))
    local.wait_for_problem("paused")
    local.wait_for_probes(2)
    origin.on("*", Reply())
    local.wait_until_drained()
    assert local.dead_letters() == {} and local.stats()["applied"] == 30


def test_the_end_of_an_outage_is_a_ramp(local, origin):
    origin.stop()
    local.start(origin.url, PATH, backlog=numbered(range(50))).wait_for_problem("paused")
    gate = origin.gate()
    origin.start()
    gate.wait_for_arrivals(1)
    gate.open(1)
    gate.wait_for_arrivals(2)
    local.wait_until_well()
    assert (origin.peak, local.stats()["allowance"]) == (1, 1)
    gate.open()
    local.wait_until_drained()


def test_fifo_groups_are_posted_in_order(rig, origin):
    failed = set()
    taken = []

    def fail_some_once(request):
        message = request.json()
        if message["id"] % 7 == 0 and message["id"] not in failed:
            failed.add(message["id"])
            return Reply(status=409)
        taken.append(message)
        return Reply()

    origin.on("*", fail_some_once)
    rig.start(origin.url, PATH, queue="events.fifo")
    rig.send([{"id": n, "tenant": n % 4} for n in range(100)], group="tenant")
    wait_until(lambda: len(taken) == 100)
    for tenant in range(4):
        assert [each["id"] for each in taken if each["tenant"] == tenant] == list(range(tenant, 100, 4))
