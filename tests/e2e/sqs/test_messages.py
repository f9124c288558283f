"""Sending, receiving and deleting, over both protocols."""

import hashlib
import json

import pytest

from e2e.sqs.helpers import JsonClient, Queue, bodies, json_headers, refused, text_attribute, wait_for_polls
from support import in_background, wait_until

MIB = 1 << 20


@pytest.mark.parametrize("body", ['<a b="c">&amp;\r\n\t]]> +%2B \\u0041', "é漢😀", "x" * MIB], ids=len)
def test_a_body_comes_back_exactly_with_its_digest(sqs, body):
    queue = Queue.create(sqs)
    sent = queue.send(body)
    [message] = queue.receive()
    assert message["Body"] == body
    assert message["MessageId"] == sent["MessageId"]
    assert message["MD5OfBody"] == sent["MD5OfMessageBody"] == hashlib.md5(body.encode()).hexdigest()
    assert queue.counts() == (0, 1, 0)
    queue.delete(message)
    queue.delete_message(ReceiptHandle=message["ReceiptHandle"])
    assert queue.counts() == (0, 0, 0)


def test_the_attribute_digest_covers_only_what_is_returned(sqs):
    queue = Queue.create(sqs, VisibilityTimeout=0)
    attributes = {"Size": text_attribute("-1.5e3", "Number.float"), "MyAttribute": text_attribute("foobar")}
    sent = queue.send("m", MessageAttributes=attributes)
    [whole] = queue.receive(MessageAttributeNames=["All"])
    assert whole["MessageAttributes"] == attributes
    assert whole["MD5OfMessageAttributes"] == sent["MD5OfMessageAttributes"]
    [part] = queue.receive(MessageAttributeNames=["My.*"])
    assert part["MD5OfMessageAttributes"] == "adb59cd4678ea5a855436b949cd07ab6"


def test_q2_a_message_without_attributes_has_no_map_and_no_digest(sqs):
    queue = Queue.create(sqs)
    assert "Messages" not in queue.receive_message()
    assert "MD5OfMessageAttributes" not in queue.send("m")
    [message] = queue.receive_message(MessageAttributeNames=["All"])["Messages"]
    assert set(message) == {"MessageId", "ReceiptHandle", "MD5OfBody", "Body"}


@pytest.mark.parametrize(("parameters", "code"), [
    ({"MessageBody": ""}, "MissingParameter"),
    ({"MessageBody": "a\x00"}, "InvalidMessageContents"),
    ({"MessageBody": "x" * (MIB + 1)}, "InvalidParameterValue"),
    ({"DelaySeconds": 901}, "InvalidParameterValue"),
    ({"MessageGroupId": "a b"}, "InvalidParameterValue"),
    ({"MessageDeduplicationId": "only-for-fifo"}, "InvalidParameterValue"),
    ({"MessageAttributes": {"AWS.x": text_attribute("v")}}, "InvalidParameterValue"),
    ({"MessageAttributes": {"n": text_attribute("1" * 39, "Number")}}, "InvalidParameterValue"),
    ({"MessageAttributes": {f"n{i}": text_attribute("v") for i in range(11)}}, "InvalidParameterValue"),
])
def test_a_bad_message_is_refused(sqs, parameters, code):
    queue = Queue.create(sqs)
    with refused(code):
        queue.send_message(**{"MessageBody": "m", **parameters})
    assert queue.counts() == (0, 0, 0)


def test_a_batch_fails_by_entry_or_as_a_whole(sqs):
    queue = Queue.create(sqs, MaximumMessageSize=1024)
    entries = [{"Id": name, "MessageBody": body} for name, body in
               [("empty", ""), ("good", "m"), ("control", "\x01"), ("large", "x" * 1025), ("last", "n")]]
    reply = queue.send_message_batch(Entries=entries)
    assert {each["Id"]: each["MD5OfMessageBody"] for each in reply["Successful"]} == {
        "good": hashlib.md5(b"m").hexdigest(), "last": hashlib.md5(b"n").hexdigest()}
    assert {each["Id"]: each["Code"] for each in reply["Failed"]} == {
        "empty": "MissingParameter", "control": "InvalidMessageContents", "large": "InvalidParameterValue"}
    for code, ids in {"EmptyBatchRequest": [], "BatchEntryIdsNotDistinct": "aa", "InvalidBatchEntryId": "a.",
                      "TooManyEntriesInBatchRequest": "abcdefghijk"}.items():
        with refused(code):
            queue.send_message_batch(Entries=[{"Id": name, "MessageBody": "m"} for name in ids])
    assert bodies(queue.receive()) == ["m", "n"]


def test_a_handle_is_good_only_for_its_queue_and_its_message(sqs):
    queue, other = Queue.create(sqs), Queue.create(sqs)
    queue.send("m")
    [first] = queue.receive()
    with refused("ReceiptHandleIsInvalid"):
        other.delete_message(ReceiptHandle=first["ReceiptHandle"])
    queue.hide(first, 0)
    [second] = queue.receive()
    assert second["Attributes"]["ApproximateReceiveCount"] == "2"
    assert second["ReceiptHandle"] != first["ReceiptHandle"]
    queue.delete(second)
    queue.send("n")
    [third] = queue.receive()
    reply = queue.change_message_visibility_batch(Entries=[
        {"Id": name, "ReceiptHandle": message["ReceiptHandle"], "VisibilityTimeout": 60}
        for name, message in {"deleted": second, "held": third}.items()])
    assert [each["Id"] for each in reply["Failed"]] == ["deleted"]


@pytest.mark.parametrize("event", ["send", "delay ends", "lease ends", "lease is shortened", "group unlocks"])
def test_q3_a_long_poll_wakes(server, event):
    """A poll that is not woken returns nothing: it makes no last attempt when its time runs out."""
    queue = Queue.create(JsonClient(server), fifo=event == "group unlocks")
    if event == "delay ends":
        queue.send("wanted", DelaySeconds=1)
    elif event == "group unlocks":
        queue.send("first", MessageGroupId="g")
        queue.send("wanted", MessageGroupId="g")
    elif event != "send":
        queue.send("wanted")
    if event.startswith(("lease", "group")):
        [held] = queue.receive(1, VisibilityTimeout=1 if event == "lease ends" else 600)
    poll = in_background(queue.receive, WaitTimeSeconds=20)
    if not event.endswith("ends"):
        wait_for_polls(server, 1)
        {"send": lambda: queue.send("wanted"), "lease is shortened": lambda: queue.hide(held, 1),
         "group unlocks": lambda: queue.delete(held)}[event]()
    assert bodies(poll.result()) == ["wanted"]


def test_a_long_poll_whose_client_left_takes_nothing(server):
    queue = Queue.create(JsonClient(server))
    with server.sqs.connect() as connection:
        body = json.dumps({"QueueUrl": queue.url, "WaitTimeSeconds": 20})
        connection.send_request("POST", "/", json_headers("ReceiveMessage"), body)
        wait_for_polls(server, 1)
    # Sooner than the poll would end by itself.
    wait_until(lambda: server.stats()["store"]["waiting_receives"] == 0, timeout=15)
    queue.send("m")
    assert queue.receive()[0]["Attributes"]["ApproximateReceiveCount"] == "1"


def test_q4_a_fifo_group_is_locked_while_a_message_is_in_flight(sqs):
    queue = Queue.create(sqs, fifo=True)
    sent = [queue.send(body, MessageGroupId="g") for body in "aba"]
    assert sent[0]["SequenceNumber"] == sent[2]["SequenceNumber"] < sent[1]["SequenceNumber"]
    [first] = queue.receive(1, ReceiveRequestAttemptId="try")
    assert queue.receive(1) == []
    assert queue.receive(1, ReceiveRequestAttemptId="try") == [first]
    queue.delete(first)
    assert bodies(queue.receive()) == ["b"]
    with refused("MissingParameter", "MessageGroupId"):
        queue.send("c")


def test_q6_a_receive_reads_only_its_own_group_of_a_deep_backlog(stockade):
    server = stockade('[store]\ncache_size = 0\n[queues."deep.fifo"]')
    queue = Queue(JsonClient(server), "deep.fifo")
    for start in range(0, 3000, 10):
        queue.send_message_batch(Entries=[
            {"Id": str(n), "MessageBody": str(n), "MessageGroupId": str(n % 1000),
             "MessageDeduplicationId": str(n)}
            for n in range(start, start + 10)])
    assert bodies(queue.receive(6)) == ["0", "1000", "2000", "1", "1001", "2001"]
    assert server.stats()["store"]["disk_reads"] == 3


def test_retry_backoff_delays_a_redelivery(stockade):
    server = stockade('[queues.jobs]\nvisibility_timeout = "1ms"\nretry_backoff = "12h"')
    queue = Queue(JsonClient(server), "jobs")
    queue.send("m")
    queue.receive()
    wait_until(lambda: queue.counts() == (0, 0, 1))


@pytest.mark.parametrize("body", ["{", "[]", '{"QueueUrl": {}}', '{"a":' * 10_000, "[" + "0," * 2_000_000 + "0]",
                                  '{"QueueUrl": "q", "Entries": "x"}', "x" * (7 * MIB)], ids=len)
def test_malformed_json_gets_an_error_in_json(server, body):
    response = server.sqs.post("/", body, json_headers("SendMessageBatch"))
    assert response.status in (400, 413)
    assert response.json()["__type"].startswith("com.amazonaws.sqs#")


def test_a_fifo_short_poll_that_dead_letters_messages_returns_the_next(stockade):
    server = stockade('[queues."jobs.fifo"]\nmax_receives = 1')
    server.admin.post("/api/queues/send?queue=jobs.fifo", json=[{"body": str(n), "group": "g"} for n in range(5)])
    sqs = JsonClient(server)
    url = sqs.get_queue_url(QueueName="jobs.fifo")["QueueUrl"]
    assert len(sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=3, VisibilityTimeout=0)["Messages"]) == 3
    assert [message["Body"] for message in sqs.receive_message(QueueUrl=url)["Messages"]] == ["3"]
    assert server.stats()["queues"]["jobs.fifo"]["dead_lettered"] == 3
