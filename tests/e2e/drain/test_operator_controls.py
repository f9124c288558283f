"""`stockade queue delete`, `queue dead-letter`, `drain pause` and `drain resume`."""

import json

import pytest

from e2e.drain.rig import numbered
from support import Reply, sqs_client, wait_until

PATH = 'path = "/"\nbackoff = "20ms"\nbackoff_max = "20ms"'


def run_admin(server, *args):
    return server.run(*args, "--admin", server.admin.url)


def peek(server, queue):
    return json.loads(run_admin(server, "queue", "peek", queue, "-n", 9999, "--json").stdout)["messages"]


@pytest.mark.parametrize("command, dead_letters", [
    ("delete", {}), ("dead-letter", {'{"id": 0}': "dead-lettered by an operator"})])
def test_removing_a_waiting_message_unblocks_its_fifo_group(rig, origin, command, dead_letters):
    origin.on("*", lambda request: Reply(status=500 if request.json()["id"] == 0 else 200))
    rig.start(origin.url, PATH, queue="events.fifo", backlog=numbered(range(3)))
    rig.wait_for_problem("is waiting")
    waiting = peek(rig.server, "events.fifo")[0]
    assert waiting["cause"] == "the backend answered 500"
    done = run_admin(rig.server, "queue", command, "events.fifo", waiting["id"])
    assert done.returncode == 0 and waiting["id"] in done.stdout, done
    rig.wait_until_drained()
    assert rig.dead_letters() == dead_letters and rig.stats()["applied"] == 2 and "problem" not in rig.stats()
    again = run_admin(rig.server, "queue", command, "events.fifo", waiting["id"])
    assert again.returncode == 1 and "message" in again.stderr


def test_one_message_is_found_by_id_or_number_even_if_a_consumer_has_it(stockade):
    server = stockade('[queues."jobs.fifo"]\nmax_receives = 9\n[queues.plain]')
    server.admin.post("/api/queues/send?queue=jobs.fifo",
                      json=[{"body": str(n), "group": "g"} for n in range(2500)])
    sqs_client(server.sqs).receive_message(QueueUrl=f"{server.sqs}/000000000000/jobs.fifo")
    assert run_admin(server, "queue", "delete", "jobs.fifo", peek(server, "jobs.fifo")[2400]["id"]).returncode == 0
    assert run_admin(server, "queue", "dead-letter", "jobs.fifo", 1).returncode == 0
    assert run_admin(server, "queue", "delete", "jobs.fifo", 1).returncode == 1
    server.kill()
    server.restart()
    assert [each["body"] for each in peek(server, "jobs.fifo")] == [str(n) for n in range(1, 2500) if n != 2400]
    assert [each["body"] for each in peek(server, "jobs-dlq.fifo")] == ["0"]

    server.admin.post("/api/queues/send?queue=plain", json=[{"body": "1"}])
    assert "no dead-letter queue" in run_admin(server, "queue", "dead-letter", "plain", 1).stderr
    assert len(peek(server, "plain")) == 1


def test_a_message_that_is_being_delivered_is_not_dead_lettered_too(local, origin):
    gate = origin.gate()
    local.start(origin.url, PATH, backlog=numbered([0]))
    gate.wait_for_arrivals(1)
    done = run_admin(local.server, "queue", "dead-letter", "events", 1)
    assert done.returncode == 1 and "delivering the message now" in done.stderr
    gate.open()
    local.wait_until_drained()
    assert local.dead_letters() == {}


def test_a_paused_drain_delivers_nothing_until_it_is_resumed(rig, origin):
    rig.start(origin.url, PATH, backlog=numbered([0])).wait_until_drained()
    assert run_admin(rig.server, "drain", "pause", "events").stdout == "paused drain events\n"
    assert "reloaded" in rig.server.reload(rig.config.replace('path = "/"', 'path = "/changed"'))
    rig.send(numbered([1]))
    wait_until(lambda: rig.about()["oldest_age_seconds"] > 1)
    assert origin.count() == 1 and rig.stats()["paused"] == 1 and "drain pause" in rig.stats()["problem"]
    done = run_admin(rig.server, "drain", "resume", "events", "--json")
    assert json.loads(done.stdout) == {"drain": "events", "paused": False}
    rig.wait_until_drained()
    assert origin.count("/changed") == 1 and "problem" not in rig.stats()
    absent = run_admin(rig.server, "drain", "pause", "absent")
    assert absent.returncode == 1 and 'no drain named "absent"' in absent.stderr
