"""A herd on one cold key: how soon all are answered, and what each costs while it waits."""

import itertools
import json
import random
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from bench import proxies
from bench.loads import CLIENT_CORE, SERVER_CORE, header_lines, program
from bench.proxies import Duty, Proxy, StartProxy
from bench.request_cost import BROWSER_HEADERS
from bench.row import SUBJECT, Bench, Contender, Measure, Row, Sample
from bench.servers import floor_server
from support import Origin, Process, Reply, Request, wait_until

BODY_BYTES = 1024
NGINX_POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Outcome:
    last_answer_ms: float
    kib_a_waiter: float
    origin_requests: int


@contextmanager
def floor(bench: Bench, duty: Duty) -> Iterator[Proxy]:
    with floor_server(bench, "collapse", SERVER_CORE, origin=duty.origin_port) as server:
        yield Proxy(server, server.port)


def wait_until_idle(process: Process) -> None:
    def idle() -> bool:
        before = process.cpu_seconds()
        time.sleep(0.05)
        return process.cpu_seconds() - before < 0.005

    wait_until(idle, f"{process.name} to fall idle")


def latencies() -> Iterator[float]:
    """Where the origin's answer falls in nginx's poll decides its figure, so a few independent draws would leave
    the median to luck. From a random start, steps of the golden ratio cover the poll evenly."""
    for turns in itertools.count(random.random(), (1 + 5 ** 0.5) / 2):
        yield turns % 1 * NGINX_POLL_SECONDS


def run_herd(bench: Bench, start: StartProxy, clients: int, latency: float) -> Outcome:
    """On a new server, so that it has no memory to reuse. The origin answers once every client is waiting."""
    answered_at = []

    def answer(_: Request) -> Reply:
        answered_at.append(time.monotonic())
        return Reply(b"x" * BODY_BYTES, headers={"Cache-Control": "public, max-age=3600"})

    with Origin() as origin, start(bench, Duty(origin.port)) as proxy:
        gate = origin.gate("/cold", answer)
        wait_until_idle(proxy.process)
        rss_before = proxy.process.rss()
        command = program("bench_load", "herd", port=proxy.port, connections=clients, target="/cold",
                          headers=header_lines(BROWSER_HEADERS), expect_bytes=BODY_BYTES)
        with subprocess.Popen([*CLIENT_CORE, *command], stdout=subprocess.PIPE, text=True) as herd:
            assert herd.stdout and herd.stdout.readline() == "sent\n"
            gate.wait_for_arrivals(1)
            wait_until_idle(proxy.process)
            grown = proxy.process.rss() - rss_before
            time.sleep(latency)
            gate.open()
            report = herd.stdout.read()
        assert herd.returncode == 0, "the herd was not answered in full"
        return Outcome(1000 * (json.loads(report)["finished_at"] - answered_at[0]), grown / 1024 / clients,
                       origin.count())


def contenders(clients: int, figure: Callable[[Outcome], float]) -> dict[str, Contender]:
    def through(start: StartProxy) -> Contender:
        def contender(bench: Bench) -> Iterator[Measure]:
            latency = latencies()

            def one_round() -> Sample:
                outcome = run_herd(bench, start, clients, next(latency))
                return Sample(figure(outcome), origin_requests=outcome.origin_requests)
            yield one_round
        return contender

    # HAProxy does not collapse requests.
    return {SUBJECT: through(proxies.stockade), "nginx": through(proxies.nginx),
            "Varnish": through(proxies.varnish), "Floor: bare epoll": through(floor)}


ROWS = [
    *(Row(f"herd-{clients}", f"Cold key, {clients:,} clients", "ms to the last answer",
          contenders(clients, lambda outcome: outcome.last_answer_ms), lower_is_better=True,
          targets={"nginx": 5, "Varnish": 5}, repeats=3) for clients in (2000, 10000)),
    Row("herd-memory", "10,000 waiting clients", "KiB each",
        contenders(10000, lambda outcome: outcome.kib_a_waiter), lower_is_better=True, bound=2, max_rounds=2),
]
