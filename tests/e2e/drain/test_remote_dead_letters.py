"""The dead letters of a drain whose queue is on another server."""

import json

import pytest

from e2e.drain.rig import numbered
from e2e.drain.test_operator_controls import peek, run_admin
from e2e.drain.test_remote import drain_config
from support import Reply, sqs_client, wait_until


@pytest.mark.parametrize("queue", ["events", "events.fifo"])
def test_dead_letters_are_peeked_and_redriven_through_the_drain(remote, origin, queue):
    origin.on("*", Reply("not yet", status=422))
    remote.start(origin.url, 'path = "/"', queue=queue, backlog=numbered(range(25))).wait_until_drained()
    shown = peek(remote.server, remote.dead_queue)
    assert len(shown) == (10 if queue.endswith(".fifo") else 25), "SQS locks a FIFO group after one receive"
    assert {message["cause"] for message in shown} == {"the backend answered 422: not yet"}
    assert remote.about(remote.dead_queue)["available"] == 25

    origin.on("*", Reply())
    done = run_admin(remote.server, "queue", "redrive", remote.dead_queue)
    assert done.stdout == "redrive completed: moved 25 of 25\n", done
    remote.wait_until_drained()
    delivered = [request.json()["id"] for request in origin.requests[25:]]
    assert (delivered if queue.endswith(".fifo") else sorted(delivered)) == list(range(25))
    assert remote.depth(remote.dead_queue) == 0


def test_a_redrive_of_messages_that_fail_again_ends(remote, origin):
    origin.on("*", Reply(status=400))
    remote.start(origin.url, 'path = "/"', backlog=numbered(range(15))).wait_until_drained()
    assert "moved 15 of 15" in run_admin(remote.server, "queue", "redrive", "dead").stdout
    wait_until(lambda: origin.count() == 30 and remote.depth("dead") == 15)


def test_a_redrive_can_be_cancelled_and_loses_nothing_if_its_destination_is_missing(remote, origin):
    remote.start(origin.url, 'path = "/"', backlog=numbered([0])).wait_until_drained()
    remote.holder.admin.post("/api/queues/send?queue=dead", json=[{"body": "1"}] * 100)
    failed = run_admin(remote.server, "queue", "redrive", "dead", "--to", "absent")
    assert failed.returncode == 1 and "QueueDoesNotExist" in failed.stderr and remote.depth("dead") == 100
    slow_redrive = "queue", "redrive", "dead", "--rate", 1, "--detach"
    wait_until(lambda: "running" in run_admin(remote.server, *slow_redrive).stdout)
    assert "cancelled" in run_admin(remote.server, "queue", "redrive", "dead", "--cancel").stdout
    assert remote.depth("dead") > 50


def test_a_dead_letter_keeps_its_group_trace_header_and_encryption_key(stockade, origin):
    holder = stockade()
    sqs = sqs_client(holder.sqs)
    url = sqs.create_queue(QueueName="events", Attributes={"KmsMasterKeyId": "alias/orders"})["QueueUrl"]
    trace = "Root=1-5759e988-bd862e3fe1be46a994272793"
    sqs.send_message(QueueUrl=url, MessageBody="bad", MessageGroupId="tenant",
                     MessageSystemAttributes={"AWSTraceHeader": {"DataType": "String", "StringValue": trace}})
    origin.on("*", Reply(status=400))
    stockade(drain_config(url, origin))
    wait_until(lambda: len(sqs.list_queues()["QueueUrls"]) == 2)
    [message] = sqs.receive_message(QueueUrl=url + "-dlq", AttributeNames=["All"], WaitTimeSeconds=20)["Messages"]
    assert (message["Attributes"]["MessageGroupId"], message["Attributes"]["AWSTraceHeader"]) == ("tenant", trace)
    attributes = sqs.get_queue_attributes(QueueUrl=url + "-dlq", AttributeNames=["All"])["Attributes"]
    assert attributes["KmsMasterKeyId"] == "alias/orders"


def test_a_redrive_leaves_the_dead_letters_of_another_queue(stockade, origin):
    holder = stockade('[queues.events]\ndead_letter = "dead"\n[queues.other]\ndead_letter = "dead"')
    for queue in "events", "other":
        holder.admin.post(f"/api/queues/send?queue={queue}", json=[{"body": json.dumps(queue)}])
        assert run_admin(holder, "queue", "dead-letter", queue, 1).returncode == 0
    server = stockade(drain_config(f"{holder.sqs.url}/000000000000/events", origin))
    wait_until(lambda: "moved 1 of 2" in run_admin(server, "queue", "redrive", "dead").stdout)
    assert wait_until(lambda: origin.requests)[0].json() == "events"
    assert [message["body"] for message in peek(holder, "dead")] == ['"other"']


@pytest.mark.parametrize("length, exit_code", [(76, 0), (77, 1)])
def test_check_fails_if_the_default_dead_letter_name_would_be_too_long(stockade, origin, length, exit_code):
    holder = stockade(f"[queues.{'q' * length}]")
    checked = stockade.check(drain_config(f"{holder.sqs.url}/000000000000/{'q' * length}", origin))
    assert (checked.returncode, "set dead_letter" in checked.stderr) == (exit_code, exit_code == 1)
