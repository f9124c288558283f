"""Durable queues, with 256-byte bodies and 32 connections unless a row says otherwise."""

from bench.queue_cycles import CYCLES_UNIT, Cycles
from bench.row import SUBJECT, Row

REDIS = "Redis streams"
STANDARD = f"{SUBJECT}, standard JSON"
SINGLE = Cycles(batch=1)


def beside_redis(name: str, title: str, cycles: Cycles, targets: dict[str, float]) -> Row:
    return Row(name, title, CYCLES_UNIT, {SUBJECT: cycles.stockade, REDIS: cycles.redis}, targets=targets)


def beside_standard(name: str, title: str, cycles: Cycles) -> Row:
    return Row(name, title, CYCLES_UNIT, {SUBJECT: cycles.stockade, STANDARD: Cycles().stockade},
               targets={STANDARD: 0.7})


ROWS = [
    Row("queue-batch", "Queue, batches of 10", CYCLES_UNIT,
        {SUBJECT: Cycles().stockade, REDIS: Cycles().redis, "fauxqs on SQLite": Cycles().fauxqs},
        targets={REDIS: 2, "fauxqs on SQLite": 40}, repeats=4),
    Row("queue-single", "Queue, single messages", CYCLES_UNIT,
        {SUBJECT: SINGLE.stockade, REDIS: SINGLE.redis, "Floor: bare epoll and fdatasync": SINGLE.floor},
        targets={REDIS: 1.3}),
    beside_redis("queue-slow-sync", "Queue, fsync slowed by 2 ms", Cycles(slow_sync=True), {REDIS: 1.3}),
    beside_redis("queue-signed", "Queue, SigV4 on", Cycles(signed=True), {REDIS: 1.3}),
    beside_redis("queue-json", "Queue, batches of 10, JSON bodies", Cycles(quotes=True), {}),
    beside_redis("queue-medium", "Queue, batches of 10, JSON bodies of 4 KiB",
                 Cycles(body_bytes=4096, quotes=True), {}),
    beside_redis("queue-large", "Queue, single messages, 1 MiB, 8 connections",
                 Cycles(batch=1, body_bytes=1 << 20, connections=8), {}),
    beside_standard("queue-fifo", "FIFO queue, 1,000 groups", Cycles(groups=1000)),
    beside_standard("queue-query", "Queue, Query protocol", Cycles(protocol="query")),
]
