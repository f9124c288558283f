"""Reads that no cache can help with, on a real PostgreSQL."""

import re
import statistics
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from os import sched_getaffinity

from bench.loads import http_load
from bench.row import SUBJECT, Bench, Measure, Row, Sample
from bench.servers import floor_server, node_server
from support import Database, Postgres, Stockade
from support.postgres import postgres_program

KEYS = 100_000
BY_ID = "select id, name, email, balance, created from users where id = $1"
# So dear that ten times the database's capacity is little for the generator and the gateway.
COSTLY = "select $1::int id, count(*) from users where id <= 20000 and md5(email) like $1::int || '%'"
CORES = len(sched_getaffinity(0))
CALM_SECONDS, OVERLOAD_SECONDS, RECOVERY_SECONDS = 1, 8, 4
SLOTS_A_SECOND = 10


@contextmanager
def users() -> Iterator[Database]:
    with Postgres(max_parallel_workers_per_gather=0) as server:
        server.admin.execute(f"""
            create table users as select id, 'User ' || id as name, 'user' || id || '@example.com' as email,
                (id / 7.0)::numeric(12, 2) as balance, now() as created from generate_series(1, {KEYS}) id;
            alter table users add primary key (id)""")
        server.admin.execute("vacuum analyze users")
        yield server.admin


def serving(bench: Bench, database: Database, sql: str, max_concurrency: int = 10) -> Stockade:
    return Stockade(bench.new_folder(), f"""
        [backends.db]
        url = "{database.url}"
        max_concurrency = {max_concurrency}

        [[routes]]
        path = "/users/{{id}}"
        backend = "db"
        sql = "{sql}"
        params = ["id"]
        returns = "one"
        """)


def distinct_keys(bench: Bench, port: int) -> Measure:
    seeds = count()

    def measure() -> Sample:
        result = http_load(port, target="/users/{key}", expect='User {key}"', keys=KEYS, order="uniform",
                           seed=next(seeds), connections=512, seconds=bench.seconds)
        return Sample(result.rate(), p99_ms=result.p99_ms)

    measure()
    return measure


def stockade_distinct(bench: Bench) -> Iterator[Measure]:
    with users() as database, serving(bench, database, BY_ID) as server:
        yield distinct_keys(bench, server.gateway.port)


def fastify_distinct(bench: Bench) -> Iterator[Measure]:
    with users() as database, \
            node_server(bench, "fastify.js", {"DATABASE_URL": database.url, "READ_SQL": BY_ID}) as server:
        yield distinct_keys(bench, server.port)


def floor_distinct(bench: Bench) -> Iterator[Measure]:
    with users() as database, floor_server(bench, "reads", url=database.url, sql=BY_ID.replace("$1", "any($1)"),
                                           connections=2, batch=64) as server:
        yield distinct_keys(bench, server.port)


def pgbench_distinct(bench: Bench) -> Iterator[Measure]:
    script = bench.folder / "read.sql"
    script.write_text(f"\\set id random(1, {KEYS})\n{BY_ID.replace('$1', ':id')};\n")
    with users() as database:
        def measure() -> Sample:
            output = subprocess.check_output(
                [postgres_program("pgbench"), "--no-vacuum", "--protocol=prepared", "--client=10",
                 f"--jobs={CORES}", f"--time={max(1, round(bench.seconds))}", f"--file={script}", database.url],
                text=True)
            return Sample(float(re.findall(r"tps = ([\d.]+)", output)[0]))

        measure()
        yield measure


def seconds_to_recover(timeline: list[int], offered: float) -> float:
    """When the first half second began from which on every half second had 90% of what was offered."""
    half, slots = SLOTS_A_SECOND // 2, RECOVERY_SECONDS * SLOTS_A_SECOND
    late = [start for start in range(slots - half + 1)
            if sum(timeline[start:start + half]) < 0.9 * offered / 2]
    return (late[-1] + 1) / SLOTS_A_SECOND if late else 0


def stockade_overloaded(bench: Bench) -> Iterator[Measure]:
    with users() as database, serving(bench, database, COSTLY, CORES) as tuned, \
            serving(bench, database, COSTLY, 10 * CORES) as server:
        def peak() -> float:
            return http_load(tuned.gateway.port, target="/users/{key}", connections=2 * CORES, seconds=2).rate()

        def measure() -> Sample:
            before = peak()
            calm = round(before * 0.6)
            rates = f"{calm}x{CALM_SECONDS},{round(before * 10)}x{OVERLOAD_SECONDS},{calm}x{RECOVERY_SECONDS}"
            result = http_load(server.gateway.port, target="/users/{key}", expect='"id":{key},', rates=rates,
                               patience=1, connections=min(round(before * 80), 10_000))
            assert result.unsent == 0, "the generator ran out of connections"
            assert set(result.statuses) <= {"200", "503"}, f"not all failures are refusals: {result.statuses}"
            start, end = CALM_SECONDS * SLOTS_A_SECOND, (CALM_SECONDS + OVERLOAD_SECONDS) * SLOTS_A_SECOND
            goodput = sum(result.timeline[start:end]) / OVERLOAD_SECONDS
            capacity = statistics.mean([before, peak()])
            recovery = seconds_to_recover(result.timeline[end:], calm)
            return Sample(100 * goodput / capacity, peak_a_second=capacity, p50_ms=result.p50_ms,
                          recovery_s=recovery)

        peak()
        yield measure


ROWS = [
    Row("sql-distinct", "Uncached distinct keys on PostgreSQL", "answers a second",
        {SUBJECT: stockade_distinct, "pgbench": pgbench_distinct, "Fastify": fastify_distinct,
         "Floor: bare epoll and libpq": floor_distinct},
        targets={"pgbench": 2, "Fastify": 8}, repeats=4),
    Row("sql-overload", "Goodput at 10 times PostgreSQL's capacity", "% of peak", {SUBJECT: stockade_overloaded},
        bound=90, max_rounds=3),
]
