"""Producers and consumers that work through faults, and a checker of what they saw."""

import itertools
import random
import threading
from contextlib import suppress

from botocore.exceptions import ClientError

from e2e.sqs.helpers import JsonClient, Queue
from support import in_background, wait_until

# The call may or may not have taken effect.
FAULTS = (OSError, EOFError, ClientError)


class Workload:
    """Each queue has a producer and a consumer, which call any of `servers`. A body is "queue group number"."""

    def __init__(self, servers, names):
        self._clients = [JsonClient(server) for server in servers]
        self._names = names
        self._lock = threading.Lock()
        self._producing = self._consuming = True
        self.sent = set()
        self.received = set()
        self.deleting = set()
        self.deleted = {}  # The number of deletes acknowledged before it.
        self.violations = []

    def __enter__(self):
        self._producers = [in_background(self._produce, name) for name in self._names]
        self._consumers = [in_background(self._consume, name) for name in self._names]
        return self

    def __exit__(self, *_):
        self._producing = self._consuming = False

    def wait_for_progress(self, count=50):
        goal = len(self.sent) + count, len(self.deleted) + count
        wait_until(lambda: self.violations or (len(self.sent) >= goal[0] and len(self.deleted) >= goal[1]))
        assert not self.violations

    def finish(self):
        """Fails if an acknowledged message was lost, came back after its delete, or passed one of its group."""
        self._producing = False
        for producer in self._producers:
            producer.result()
        wait_until(lambda: all(self._is_empty(name) for name in self._names), "the queues to empty")
        self._consuming = False
        for consumer in self._consumers:
            consumer.result()
        assert not self.violations
        assert not self.sent - self.received, "lost"

    def _queue(self, name):
        return Queue(random.choice(self._clients), name)

    def _is_empty(self, name):
        with suppress(*FAULTS):
            return self._queue(name).counts() == (0, 0, 0)

    def _until_done(self, call):
        while self._consuming:
            with suppress(*FAULTS):
                return call()
            threading.Event().wait(0.02)

    def _produce(self, name):
        for batch in itertools.takewhile(lambda _: self._producing, itertools.count()):
            group, first = batch % 20, batch // 20 * 5
            entries = [{"Id": str(n), "MessageBody": f"{name} {group} {n}"} for n in range(first, first + 5)]
            if name.endswith(".fifo"):
                for entry in entries:
                    entry |= {"MessageGroupId": str(group), "MessageDeduplicationId": f"{group}-{entry['Id']}"}
            # Sending again is safe on a FIFO queue. On a standard one it could make an honest duplicate.
            self._send(name, entries, again=name.endswith(".fifo"))
            while self._producing and len(self.sent) - len(self.received) > 500:
                threading.Event().wait(0.02)

    def _send(self, name, entries, again):
        def send():
            assert "Failed" not in self._queue(name).send_message_batch(Entries=entries)
            self.sent.update(entry["MessageBody"] for entry in entries)

        if again:
            return self._until_done(send)
        try:
            send()
        except FAULTS:
            threading.Event().wait(0.02)

    def _consume(self, name):
        while self._consuming:
            self._until_done(lambda: self._take(name))

    def _take(self, name):
        deleted_before = len(self.deleted)
        messages = self._queue(name).receive(VisibilityTimeout=1, WaitTimeSeconds=1)
        for message in messages:
            body = message["Body"]
            if self.deleted.get(body, deleted_before) < deleted_before:
                self.violations.append(f"{body} came back")
            prefix, number = body.rsplit(" ", 1)
            if name.endswith(".fifo") and number != "0" and f"{prefix} {int(number) - 1}" not in self.deleting:
                self.violations.append(f"{body} came early")
            self.received.add(body)
            self.deleting.add(body)
        if messages:
            entries = [{"Id": str(n), "ReceiptHandle": each["ReceiptHandle"]} for n, each in enumerate(messages)]
            for entry in self._queue(name).delete_message_batch(Entries=entries).get("Successful", []):
                with self._lock:
                    self.deleted.setdefault(messages[int(entry["Id"])]["Body"], len(self.deleted))
