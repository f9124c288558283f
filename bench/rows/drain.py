"""From a queue, or a POST, to a row in PostgreSQL."""

import json
import multiprocessing
import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from multiprocessing.synchronize import Barrier

from bench.loads import http_load
from bench.row import SUBJECT, Bench, Measure, Row, Sample
from bench.servers import node_server
from support import Database, Postgres, Stockade, sqs_client, wait_until

COLUMNS = "id bigint, kind text, amount numeric, at timestamptz, detail jsonb"
EVENT = '{"id": {key}, "kind": "click", "amount": 12.5, "at": "2024-01-02T03:04:05Z", "detail": {"page": "/a"}}'
INSERT_MANY = f"insert into events select * from jsonb_to_recordset(%s) as event ({COLUMNS})"
BACKLOG = 200_000
CONSUMERS = 4
DRAIN_CONNECTIONS = 2  # A drain's default `concurrency`.

FLOOR = "Floor: 500-row insert loop"
CLEAN = "Floor: Stockade with no bad rows"
BOTO3 = "boto3 consumer"
FASTIFY = "Fastify, a row a request"


def events(count: int, bad: int = 0) -> list[str]:
    """`bad` of them, at random places, have an amount that only the database can refuse."""
    rows = [EVENT.replace("{key}", str(number)) for number in range(count)]
    for index in random.Random(1).sample(range(count), bad):
        rows[index] = rows[index].replace("12.5", '"n/a"')
    return rows


@contextmanager
def events_database() -> Iterator[Database]:
    with Postgres(fsync="on") as postgres:
        database = postgres.create_database()
        database.execute(f"create table events ({COLUMNS}, primary key (id))")
        yield database


def rate_of(database: Database, write: Callable[[], int]) -> Sample:
    """Times `write`, which says how many rows it has put into the empty table."""
    database.execute("truncate events")
    database.execute("checkpoint")
    started = time.perf_counter()
    rows = write()
    seconds = time.perf_counter() - started
    assert database.value("select count(*) from events") == rows
    return Sample(rows / seconds)


def drain_config(database: Database, queue: str = "events") -> str:
    return f"""
        [backends.db]
        url = "{database.url}"
        [[drains]]
        queue = "{queue}"
        backend = "db"
        table = "events"
        """


def fill(server: Stockade, count: int, bad: int = 0) -> None:
    sent = server.run("queue", "send", "events", "--admin", server.admin, input="\n".join(events(count, bad)))
    assert sent.returncode == 0, sent.stderr


def wait_until_empty(server: Stockade) -> None:
    def empty() -> bool:
        queue = server.admin.get("/api/queues?queue=events").json()["queues"][0]
        return bool(queue["available"] + queue["in_flight"] + queue["delayed"] == 0)

    wait_until(empty)


def drain_backlog(database: Database, holder: Stockade, drainer: Stockade, queue: str, bad: int = 0) -> Sample:
    """`drainer` is given its drain by a reload, once the backlog is waiting."""
    drainer.reload("[queues.events]")
    fill(holder, BACKLOG, bad)

    def write() -> int:
        drainer.reload(drain_config(database, queue))
        wait_until_empty(holder)
        return BACKLOG - bad

    return rate_of(database, write)


def own_queue(bench: Bench, bad: int = 0) -> Iterator[Measure]:
    with events_database() as database, Stockade(bench.folder) as server:
        yield lambda: drain_backlog(database, server, server, "events", bad)


def remote_queue(bench: Bench) -> Iterator[Measure]:
    with events_database() as database, Stockade(bench.new_folder(), "[queues.events]") as holder:
        def measure() -> Sample:
            with Stockade(bench.new_folder()) as drainer:
                return drain_backlog(database, holder, drainer, f"{holder.sqs}/000000000000/events")

        yield measure


def insert_loop(_: Bench) -> Iterator[Measure]:
    rows = events(BACKLOG)
    batches = ["[" + ",".join(rows[start:start + 500]) + "]" for start in range(0, BACKLOG, 500)]
    with events_database() as database, ThreadPoolExecutor(DRAIN_CONNECTIONS) as threads:
        def write_share(first: int) -> None:
            with closing(database.connect()) as connection:
                for batch in batches[first::DRAIN_CONNECTIONS]:
                    connection.cursor().execute(INSERT_MANY, [batch])

        def write() -> int:
            list(threads.map(write_share, range(DRAIN_CONNECTIONS)))
            return BACKLOG

        yield lambda: rate_of(database, write)


def consume(endpoint: str, database: Database, barrier: Barrier) -> None:
    sqs = sqs_client(endpoint)
    url = sqs.get_queue_url(QueueName="events")["QueueUrl"]
    cursor = database.connect().cursor()
    barrier.wait()
    barrier.wait()
    while messages := sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10).get("Messages"):
        cursor.execute(INSERT_MANY, [json.dumps([json.loads(each["Body"]) for each in messages])])
        sqs.delete_message_batch(QueueUrl=url, Entries=[
            {"Id": str(index), "ReceiptHandle": each["ReceiptHandle"]} for index, each in enumerate(messages)])
    barrier.wait()


def boto3_consumer(bench: Bench) -> Iterator[Measure]:
    with events_database() as database, Stockade(bench.folder, "[queues.events]") as server:
        def measure() -> Sample:
            fill(server, BACKLOG // 20)
            barrier = multiprocessing.Barrier(CONSUMERS + 1, timeout=60)
            for _ in range(CONSUMERS):
                multiprocessing.Process(target=consume, args=(server.sqs.url, database, barrier),
                                        daemon=True).start()
            barrier.wait()  # Their start-up is not timed.

            def write() -> int:
                barrier.wait()
                barrier.wait()
                return BACKLOG // 20

            return rate_of(database, write)

        yield measure


def post_events(port: int, count: int) -> int:
    result = http_load(port, method="POST", target="/events", body=EVENT, order="sequence", connections=256,
                       headers={"Content-Type": "application/json"}, count=count, seconds=60)
    result.rate(202)
    return result.answered


def stockade_posts(bench: Bench) -> Iterator[Measure]:
    route = '[[routes]]\nmethod = "POST"\npath = "/events"\nqueue = "events"'
    with events_database() as database, Stockade(bench.folder, drain_config(database) + route) as server:
        def write() -> int:
            posted = post_events(server.gateway.port, 100_000)
            wait_until_empty(server)
            return posted

        write()
        yield lambda: rate_of(database, write)


def fastify_posts(bench: Bench) -> Iterator[Measure]:
    insert = "insert into events values ($1, $2, $3, $4, $5)"
    with events_database() as database, \
            node_server(bench, "fastify.js", {"DATABASE_URL": database.url, "WRITE_SQL": insert}) as server:
        post_events(server.port, 30_000)
        yield lambda: rate_of(database, lambda: post_events(server.port, 10_000))


ROWS = [
    Row("drain-backlog", "A backlog into PostgreSQL", "rows/s",
        {SUBJECT: own_queue, BOTO3: boto3_consumer, FLOOR: insert_loop},
        targets={BOTO3: 10, FLOOR: 0.5}, max_rounds=3),
    Row("drain-bad-rows", "A backlog with 1% bad rows into PostgreSQL", "rows/s",
        {SUBJECT: partial(own_queue, bad=BACKLOG // 100), CLEAN: own_queue}, max_rounds=3),
    Row("drain-remote", "A backlog on a remote queue into PostgreSQL", "rows/s",
        {SUBJECT: remote_queue, BOTO3: boto3_consumer}, max_rounds=3, slow=True),
    Row("post-to-row", "POST to row in PostgreSQL", "rows/s", {SUBJECT: stockade_posts, FASTIFY: fastify_posts},
        targets={FASTIFY: 5}, max_rounds=3),
]
