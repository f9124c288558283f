"""What the store keeps, and how it fails."""

import os
import random
import shutil
from contextlib import suppress

from botocore.exceptions import ClientError

from e2e.sqs.helpers import FORMAT_1, JsonClient, Queue, bodies, check_format_1, refused, take_all, wait_for_polls
from e2e.sqs.workload import Workload
from support import in_background, wait_until


def crash(server):
    server.kill()
    server.restart()


def test_all_that_a_client_can_see_survives_a_kill(stockade):
    server = stockade()
    sqs = JsonClient(server)
    dead = Queue.create(sqs)
    queue = Queue.create(sqs, VisibilityTimeout=600, RedrivePolicy=dead.policy(1))
    fifo = Queue.create(sqs, fifo=True, VisibilityTimeout=600)
    queue.tag_queue(Tags={"team": "a"})
    queue.send_all(["deleted", "dead", "leased"])
    queue.send("delayed", DelaySeconds=900)
    deleted, exhausted, leased = queue.receive()
    queue.delete(deleted)
    queue.hide(exhausted, 0)
    assert queue.receive() == []
    first = fifo.send("a", MessageGroupId="g")
    fifo.send("b", MessageGroupId="g")
    attempt = fifo.receive(1, ReceiveRequestAttemptId="try")
    before = [each.attributes() for each in (queue, dead, fifo)]

    crash(server)
    assert [each.attributes() for each in (queue, dead, fifo)] == before
    assert queue.list_queue_tags()["Tags"] == {"team": "a"}
    assert bodies(dead.receive()) == ["dead"]
    assert fifo.receive() == []
    assert fifo.receive(1, ReceiveRequestAttemptId="try") == attempt
    assert fifo.send("a", MessageGroupId="g") == first
    queue.delete(leased)
    assert queue.counts() == (0, 0, 1)


def test_kills_under_load_lose_return_and_reorder_nothing(stockade):
    server = stockade("[gateway]\nthreads = 3\n[queues.jobs]\n[queues.orders.fifo]\ndeduplication_window = '24h'")
    with Workload([server], ["jobs", "orders.fifo"]) as workload:
        for _ in range(int(os.environ.get("STOCKADE_KILL_CYCLES", 10))):
            workload.wait_for_progress(random.randrange(5, 100))
            crash(server)
        workload.finish()


def test_a_store_of_format_1_opens(stockade):
    server = stockade.prepare()
    shutil.copy(FORMAT_1, server.folder / "stockade.db")
    check_format_1(JsonClient(server.start()))


def test_a_move_task_carries_on_after_a_kill_and_moves_each_message_once(stockade):
    server = stockade('[queues.jobs]\ndead_letter = "dead"')
    sqs = JsonClient(server)
    queue, dead = Queue(sqs, "jobs"), Queue(sqs, "dead")
    wanted = [str(n) for n in range(200)]
    dead.send_all(wanted)
    sqs.start_message_move_task(SourceArn=dead.arn, DestinationArn=queue.arn, MaxNumberOfMessagesPerSecond=200)
    crash(server)
    wait_until(lambda: dead.counts() == (0, 0, 0))
    assert bodies(take_all(queue)) == wanted


def test_a_write_that_fails_is_refused_and_the_store_recovers(stockade):
    limited = ["env", "--ignore-signal=XFSZ", "prlimit", "--fsize=1000000"]
    server = stockade("[queues.jobs]", prefix=limited)
    queue = Queue(JsonClient(server), "jobs")
    queue.send("kept")
    with refused("ServiceUnavailable"):
        queue.send("x" * 1_000_000)

    def sends():
        with suppress(ClientError):
            return queue.send("later")

    wait_until(sends)
    assert bodies(queue.receive()) == ["kept", "later"]


def test_the_file_shrinks_though_a_few_messages_stay(stockade):
    server = stockade("[queues.jobs]")
    queue = Queue(JsonClient(server), "jobs")
    for _ in range(60):
        queue.send_all(["stays"] + ["x" * 60_000] * 9)
    gone = [message for message in take_all(queue) if message["Body"] != "stays"]
    for start in range(0, len(gone), 10):
        queue.delete(*gone[start:start + 10])
    wait_until(lambda: (server.folder / "stockade.db").stat().st_size < 10_000_000, "32 MB to be given back")
    assert queue.counts() == (0, 60, 0)


def test_retention_expires_messages(stockade):
    queue = Queue(JsonClient(stockade('[queues.jobs]\nretention = "1s"')), "jobs")
    queue.send("m")
    wait_until(lambda: queue.counts() == (0, 0, 0))


def test_the_file_declares_queues_and_wins_only_when_it_changes(stockade):
    server = stockade("[queues.orders.fifo]\nmax_receives = 3")
    sqs = JsonClient(server)
    queue = Queue(sqs, "orders.fifo")
    assert queue.attributes()["RedrivePolicy"] == Queue(sqs, "orders-dlq.fifo").policy(3)
    with refused("UnsupportedOperation", "configuration file"):
        queue.delete_queue()
    queue.set_queue_attributes(Attributes={"VisibilityTimeout": "7"})
    server.restart()
    assert queue.attributes()["VisibilityTimeout"] == "7"
    assert "reloaded" in server.reload('[queues."orders.fifo"]\nvisibility_timeout = "9s"')
    assert queue.attributes()["VisibilityTimeout"] == "9"


def test_a_shutdown_answers_long_polls(stockade):
    server = stockade("[queues.jobs]")
    poll = in_background(Queue(JsonClient(server), "jobs").receive, WaitTimeSeconds=20)
    wait_for_polls(server, 1)
    server.stop()
    assert poll.result() == []
