"""One standard queue with 10 million messages of 256 bytes waiting. Each row writes about 3.5 GB."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from bench.loads import queue_load
from bench.row import SUBJECT, Bench, Contender, Measure, Row, Sample
from support import Stockade

DEEP = 10_000_000
ROUND = 200_000  # Messages taken in one round, which are then replaced.
SHORT = f"{SUBJECT}, short queue"


@contextmanager
def filled(bench: Bench, depth: int) -> Iterator[Stockade]:
    with Stockade(bench.folder, "[queues.bench]") as server:
        if depth > 0:
            queue_load(server.sqs.port, only="send", count=depth, seconds=3600)
        yield server


def depth_of(server: Stockade) -> int:
    return int(server.stats()["store"]["messages"])


def memory(bench: Bench) -> Iterator[Measure]:
    """The whole process, its body cache included, after filling and after each restart."""
    with filled(bench, DEEP) as server:
        after_filling = server.rss() / depth_of(server)

        def measure() -> Sample:
            server.restart()
            after_restart = server.rss() / depth_of(server)
            return Sample(max(after_filling, after_restart), after_restart=after_restart)

        yield measure


def restart(bench: Bench) -> Iterator[Measure]:
    with filled(bench, DEEP) as server:

        def measure() -> Sample:
            server.kill()
            start = time.monotonic()
            server.restart()
            seconds = time.monotonic() - start
            assert depth_of(server) >= DEEP
            return Sample(seconds)

        yield measure


def receives(depth: int) -> Contender:
    """Each run of the generator numbers its messages from the start, so one round must not span two runs."""
    def contender(bench: Bench) -> Iterator[Measure]:
        with filled(bench, depth) as server:

            def measure() -> Sample:
                queue_load(server.sqs.port, only="send", count=ROUND, seconds=3600)
                return Sample(queue_load(server.sqs.port, only="consume", count=ROUND, seconds=3600).rate())

            yield measure

    return contender


ROWS = [
    Row("deep-queue-memory", "10 million messages: memory", "bytes a message", {SUBJECT: memory},
        lower_is_better=True, bound=100, max_rounds=1, slow=True),
    Row("deep-queue-restart", "10 million messages: ready after kill -9", "seconds", {SUBJECT: restart},
        lower_is_better=True, bound=10, max_rounds=3, slow=True),
    Row("deep-queue-receive", "10 million messages: receive and delete", "messages a second",
        {SUBJECT: receives(DEEP), SHORT: receives(0)}, targets={SHORT: 0.9}, max_rounds=5, slow=True),
]
