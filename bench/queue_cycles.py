"""Measures full cycles (send, receive, delete) on durable queues. Servers and generator share all the cores."""

from collections.abc import Iterator
from dataclasses import dataclass

from bench.loads import queue_load
from bench.row import Bench, Measure, Sample
from bench.servers import floor_server, node_server
from support import Endpoint, Process, Redis, Stockade
from support.stockade import binary

CYCLES_UNIT = "cycles a second"

_KEY, _SECRET = "AKIDBENCH", "a-secret-for-the-benchmark-only"


@dataclass(frozen=True)
class Cycles:
    """A workload. Its methods are contenders."""

    batch: int = 10
    body_bytes: int = 256
    quotes: bool = False
    connections: int = 32
    queues: int = 1
    slow_sync: bool = False
    # Only Stockade is given these.
    protocol: str = "json"
    groups: int = 0
    signed: bool = False

    def stockade(self, bench: Bench) -> Iterator[Measure]:
        config = "".join(f'[queues."{name}"]\n' for name in self._names())
        options: dict[str, object] = {"protocol": self.protocol, "groups": self.groups}
        if self.signed:
            config += f'[[sqs.keys]]\nid = "{_KEY}"\nsecret = "{_SECRET}"\n'
            options |= {"key": _KEY, "secret": _SECRET}
        with Stockade(bench.folder, config, env=self._environment()) as server:
            yield self._measure(bench, server.process, server.sqs.port, **options)

    def redis(self, bench: Bench) -> Iterator[Measure]:
        with Redis(bench.folder, self._environment(), appendonly="yes", appendfsync="always") as server:
            server.commands(f"xgroup create {name} g $ mkstream" for name in self._names())
            yield self._measure(bench, server.process, server.port, protocol="redis")

    def fauxqs(self, bench: Bench) -> Iterator[Measure]:
        environment = {"DATA_FOLDER": str(bench.folder), **self._environment()}
        with node_server(bench, "fauxqs.js", environment) as server:
            headers = {"Content-Type": "application/x-amz-json-1.0", "X-Amz-Target": "AmazonSQS.CreateQueue"}
            for name in self._names():
                assert Endpoint(server.url).post("/", headers=headers, json={"QueueName": name}).status == 200
            yield self._measure(bench, server, server.port)

    def floor(self, bench: Bench) -> Iterator[Measure]:
        """For single messages alone."""
        with floor_server(bench, "queue", log=bench.folder / "log") as server:
            yield self._measure(bench, server, server.port)

    def _name(self) -> str:
        return "bench.fifo" if self.groups else "bench"

    def _names(self) -> list[str]:
        return [self._name()] if self.queues == 1 else [f"bench{number}" for number in range(self.queues)]

    def _environment(self) -> dict[str, str]:
        return {"LD_PRELOAD": str(binary().with_name("libbench_slow_sync.so"))} if self.slow_sync else {}

    def _measure(self, bench: Bench, process: Process, port: int, **options: object) -> Measure:
        sent = 0

        def run(seconds: float) -> Sample:
            nonlocal sent
            cpu_before = process.cpu_seconds()
            result = queue_load(port, self.connections, seconds=seconds, first=sent, queue=self._name(),
                                queues=self.queues, batch=self.batch, bytes=self.body_bytes, quotes=self.quotes,
                                **options)
            sent += result.messages
            cpu = process.cpu_seconds() - cpu_before
            return Sample(result.rate(), us_of_CPU_each=1e6 * cpu / result.messages)

        run(bench.seconds / 2)
        return lambda: run(bench.seconds)
