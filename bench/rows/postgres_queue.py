"""Queues on PostgreSQL with three nodes, beside a queue that is a plain table on the same kind of server."""

import json
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from bench.loads import queue_load
from bench.queue_cycles import CYCLES_UNIT
from bench.row import SUBJECT, Bench, Contender, Measure, Row, Sample
from support import Database, Postgres, Stockade, free_port, wait_until
from support.postgres import postgres_program

PLAIN = "for update skip locked"
FORWARDED = f"{SUBJECT}, forwarded"

PLAIN_TABLE = """
    create table jobs (id bigserial primary key, visible_at timestamptz not null default now(), body text not null)
"""
PLAIN_CYCLE = r"""
insert into jobs (body) select repeat('x', 256) from generate_series(1, 10);
with taken as (
  update jobs set visible_at = now() + interval '30 seconds' where id = any(array(
    select id from jobs where visible_at <= now() order by id limit 10 for update skip locked)) returning id, body)
select coalesce(array_agg(id), '{}') as ids, string_agg(body, '') as bodies from taken \gset
delete from jobs where id = any(:ids::bigint[]);
"""


@contextmanager
def durable_database() -> Iterator[Database]:
    with Postgres(fsync="on") as server:
        yield server.create_database()


class Nodes:
    def __init__(self, bench: Bench, database: Database, stack: ExitStack) -> None:
        self._database = database
        self._servers = {
            address: stack.enter_context(Stockade(
                bench.new_folder(),
                f'[store]\nurl = "{database.url}"\n[queues.bench]\n'
                f'[cluster]\nlisten = "{address}"\nsecret = "for-the-benchmark-only"'))
            for address in [f"127.0.0.1:{free_port()}" for _ in range(3)]}

    def owner_and_other(self) -> tuple[Stockade, Stockade]:
        time.sleep(1)  # For the queue to reach the node that should have it.
        [(address,)] = wait_until(lambda: self._database.execute(
            "select address from stockade_queues.queues join stockade_queues.nodes on id = owner"))
        return self._servers[address], next(server for other, server in self._servers.items() if other != address)


def cycles(forwarded: bool) -> Contender:
    def contender(bench: Bench) -> Iterator[Measure]:
        with durable_database() as database, ExitStack() as stack:
            port = Nodes(bench, database, stack).owner_and_other()[forwarded].sqs.port
            sent = 0

            def measure() -> Sample:
                nonlocal sent
                result = queue_load(port, seconds=bench.seconds, first=sent)
                sent += result.messages
                return Sample(result.rate())

            measure()
            yield measure

    return contender


def plain_table(bench: Bench) -> Iterator[Measure]:
    script = bench.folder / "cycle.sql"
    script.write_text(PLAIN_CYCLE)
    with durable_database() as database:
        database.execute(PLAIN_TABLE)

        def measure() -> Sample:
            # It starts each round with no dead rows, which is its best case.
            database.execute("truncate jobs")
            output = subprocess.check_output(
                [postgres_program("pgbench"), "--no-vacuum", "--protocol=prepared", "--client=32",
                 f"--time={max(1, round(bench.seconds))}", f"--file={script}", database.url], text=True)
            return Sample(10 * float(re.findall(r"tps = ([\d.]+)", output)[0]))

        measure()
        yield measure


def failover(bench: Bench) -> Iterator[Measure]:
    with durable_database() as database, ExitStack() as stack:
        nodes = Nodes(bench, database, stack)

        def measure() -> Sample:
            owner, other = nodes.owner_and_other()
            queue_load(other.sqs.port, only="send", count=10_000, seconds=60)
            owner.kill()
            start = time.monotonic()
            answer = other.sqs.post("/bench", json.dumps({}), {"X-Amz-Target": "AmazonSQS.ReceiveMessage"})
            seconds = time.monotonic() - start
            assert len(answer.json()["Messages"]) == 1
            owner.restart()
            return Sample(seconds)

        yield measure


ROWS = [
    Row("postgres-queue-batch", "Queue on PostgreSQL, batches of 10", CYCLES_UNIT,
        {SUBJECT: cycles(forwarded=False), FORWARDED: cycles(forwarded=True), PLAIN: plain_table},
        targets={PLAIN: 3}),
    Row("postgres-queue-failover", "Queue on PostgreSQL: serving again after its owner's kill -9", "seconds",
        {SUBJECT: failover}, lower_is_better=True, bound=5, max_rounds=3),
]
