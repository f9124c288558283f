"""The table of failure rules in docs/drains.md, against an HTTP service."""

import threading

import pytest

from e2e.drain.rig import numbered
from support import Reply, wait_until

PATH = 'path = "/"\nbackoff = "5ms"\nbackoff_max = "20ms"'


def count_requests(origin, message_id):
    return sum(request.json()["id"] == message_id for request in origin.requests)


@pytest.mark.parametrize("status", [403, 502])
def test_a_status_that_one_message_gets_counts_and_pauses_nothing(rig, origin, status):
    origin.on("*", lambda request: Reply(status=status if request.json()["id"] == 0 else 200))
    rig.start(origin.url, PATH + "\nconcurrency = 1", queue_settings="max_receives = 5",
              backlog=numbered(range(30))).wait_until_drained()
    assert rig.dead_letters() == {'{"id": 0}': f"the backend answered {status} (attempt 5)"}
    assert (count_requests(origin, 0), rig.stats()["pauses"]) == (5, 0)


def test_a_short_outage_on_a_quiet_queue_dead_letters_nothing(rig, origin):
    rig.start(origin.url, PATH, queue_settings="max_receives = 1", backlog=numbered([0])).wait_until_drained()
    origin.on("*", Reply(status=500))
    rig.send(numbered([1]))
    rig.wait_for_problem("is waiting for a retry: the backend answered 500")
    rig.wait_for_probes(10)
    origin.on("*", Reply())
    rig.wait_until_drained()
    rig.wait_until_well()
    assert rig.dead_letters() == {} and rig.stats()["applied"] == 2


def test_an_outage_longer_than_max_retry_age_dead_letters_nothing(local, origin):
    origin.on("*", Reply(status=502))
    local.start(origin.url, PATH + '\nmax_retry_age = "1s"', backlog=numbered(range(5)))
    wait_until(lambda: local.about()["oldest_age_seconds"] > 2.5)
    assert local.stats()["problem"].endswith("messages failed with the same error: the backend answered 502")
    origin.on("*", Reply())
    local.wait_until_drained()
    assert local.dead_letters() == {}


@pytest.mark.parametrize("hangs, cause", [(False, "the backend answered 500: oops"), (True, "within 200ms")])
def test_a_lone_message_shows_its_cause_and_is_dead_lettered_at_max_retry_age(local, origin, hangs, cause):
    finished = threading.Event()
    origin.on("*", lambda _: Reply("oops", status=500) if not hangs or finished.wait(60) else None)
    local.start(origin.url, PATH + '\nmax_retry_age = "2s"', backend='timeout = "200ms"', backlog=numbered([0]))
    wait_until(lambda: any(cause in message["cause"] for message in local.peek()))
    local.wait_until_drained()
    finished.set()
    [reason] = local.dead_letters().values()
    assert cause in reason and "max_retry_age" in reason


def test_a_message_that_always_gets_503_leaves_while_others_succeed(local, origin):
    origin.on("*", lambda request: Reply(status=503 if request.json()["id"] == 0 else 200))
    local.start(origin.url, PATH + '\nmax_retry_age = "300ms"', backlog=numbered([0]))

    def send_and_check():
        local.send(numbered([1]))
        return local.dead_letters()

    assert list(wait_until(send_and_check)) == ['{"id": 0}']


@pytest.mark.parametrize("status", [500, 503])
def test_messages_that_always_fail_do_not_take_every_probe(rig, origin, status):
    origin.on("*", lambda request: Reply(status=status if request.json()["id"] < 3 else 200))
    rig.start(origin.url, PATH, queue_settings="max_receives = 1000", backlog=numbered(range(3)))
    rig.wait_for_problem("paused")
    rig.send(numbered([3]))
    wait_until(lambda: rig.stats()["applied"] == 1)


def test_after_an_outage_a_message_that_still_fails_holds_no_other_back(local, origin):
    origin.on("*", Reply(status=503))
    local.start(origin.url, PATH, backlog=numbered(range(2)))
    wait_until(lambda: len({each.body for each in origin.requests}) == 2)
    origin.on("*", lambda request: Reply(status=503 if request.json()["id"] == 0 else 200))
    wait_until(lambda: local.stats()["applied"] == 1)


def test_good_messages_behind_thousands_that_fail_alike_are_delivered(local, origin):
    origin.on("*", lambda request: Reply(status=500 if request.json()["id"] < 0 else 200))
    local.start(origin.url, 'path = "/"', backlog=numbered(range(-5000, 20)))
    wait_until(lambda: local.stats()["applied"] == 20)
    assert local.dead_letters() == {}
