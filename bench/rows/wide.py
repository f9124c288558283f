"""Stockade at one size and at a tenth of it: a unit of work should cost about the same at both."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from bench import proxies
from bench.loads import http_load
from bench.queue_cycles import CYCLES_UNIT, Cycles
from bench.request_cost import CPU_UNIT, Workload
from bench.row import SUBJECT, Bench, Contender, Measure, Row, Sample
from support import Postgres, Stockade

SMALL = f"{SUBJECT}, a tenth the size"
MIB = 1 << 20


def growth(name: str, title: str, unit: str, at_size: Callable[[int], Contender], size: int) -> Row:
    # A larger working set misses the processor's caches more often, so the target is a little under 1.
    return Row(f"wide-{name}", title, unit, {SUBJECT: at_size(size), SMALL: at_size(size // 10)},
               lower_is_better="CPU" in unit, targets={SMALL: 0.7}, max_rounds=3)


def scaled(contender: Contender, factor: float) -> Contender:
    def rescale(sample: Sample) -> Sample:
        return Sample(sample.value * factor, **sample.notes)

    def wrapped(bench: Bench) -> Iterator[Measure]:
        with contextmanager(contender)(bench) as measure:
            yield lambda: rescale(measure())
    return wrapped


def zipf(keys: int) -> Contender:
    """The cache has room for a twentieth of the bodies, and the warm-up fills it."""
    workload = Workload(origin_share=(0.05, 0.8), warm_up=keys // 4)
    return workload.with_load(target="/articles/{key}", order="zipf", keys=keys).through(
        partial(proxies.stockade, gateway=f'cache_size = "{keys // 20}KiB"'))


def routes(count: int) -> Contender:
    text = "".join(f'[[routes]]\npath = "/api/r{number}/{{id}}"\nbackend = "origin"\n'
                   for number in range(1, count + 1))
    return Workload(warm_up=20 * count).with_load(target="/api/r{key}/42", order="uniform", keys=count).through(
        partial(proxies.stockade, more=text))


def buckets(clients: int) -> Contender:
    workload = Workload(warm_up=clients).with_load(headers={"X-Forwarded-For": "{ip}"}, keys=clients)
    return workload.through(partial(proxies.stockade, gateway='trusted_proxies = ["127.0.0.1"]',
                                    more='[admission]\nrate = "1/s"\nburst = 1000\nper = "client"'))


def tls_bodies(size: int) -> Contender:
    workload = Workload(body_bytes=size, tls=True, warm_up=64, origin_share=(0, 0.05))
    return scaled(workload.through(proxies.stockade), MIB / size)


def new_connections(at_once: int) -> Contender:
    return Workload().with_load(reconnect=True, connections=at_once).through(proxies.stockade)


def large_messages(size: int) -> Contender:
    return scaled(Cycles(batch=1, body_bytes=size, connections=8).stockade, size / MIB)


def result_rows(count: int) -> Contender:
    def contender(bench: Bench) -> Iterator[Measure]:
        with Postgres() as postgres:
            postgres.admin.execute(f"""create table orders as select n as id, md5(n::text) as code,
                n * 1.25 as total, now() as placed from generate_series(1, {count}) n""")
            config = f"""
                [backends.db]
                url = "{postgres.admin.url}"
                [[routes]]
                path = "/orders"
                backend = "db"
                sql = "select * from orders order by id"
            """
            with Stockade(bench.folder, config) as server:
                assert len(server.gateway.get("/orders").json()) == count

                def one_round() -> Sample:
                    result = http_load(server.gateway.port, watch=server.process, connections=1,
                                       target="/orders", seconds=bench.seconds, expect=f'"id":{count},')
                    return Sample(1e6 * result.watched_cpu / result.answered / count,
                                  rows_a_second=result.rate() * count)
                yield one_round
    return contender


ROWS = [
    growth("zipf", "Zipf over 1,000,000 keys", CPU_UNIT, zipf, 1_000_000),
    growth("routes", "1,000 routes", CPU_UNIT, routes, 1000),
    growth("buckets", "100,000 clients' buckets", CPU_UNIT, buckets, 100_000),
    growth("tls", "1 MiB hits over TLS", "µs of CPU a MiB", tls_bodies, MIB),
    growth("connect", "A new connection each, 2,000 at once", CPU_UNIT, new_connections, 2000),
    growth("results", "A result of 100,000 rows", "µs of CPU a row", result_rows, 100_000),
    growth("queues", "10,000 queues", CYCLES_UNIT, lambda count: Cycles(queues=count).stockade, 10_000),
    growth("messages", "1 MiB messages", "MiB a second", large_messages, MIB),
]
