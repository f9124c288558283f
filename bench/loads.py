"""Runs the load generators in load/. Each fails if it gets a wrong answer."""

import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from support import Process
from support.stockade import binary

_CORES = sorted(os.sched_getaffinity(0))
# Command prefixes, for rows that compare CPU a request: the server has one core, and all else another.
SERVER_CORE = ["taskset", "--cpu-list", str(_CORES[0])]
CLIENT_CORE = ["taskset", "--cpu-list", str(_CORES[-1])]


def program(name: str, mode: str, **options: object) -> list[str]:
    """The command for a program that was built beside the binary under test."""
    values = {key: int(value) if isinstance(value, bool) else value for key, value in options.items()}
    return [str(binary().with_name(name)), mode, *(f"{key}={value}" for key, value in values.items())]


def header_lines(headers: Mapping[str, str]) -> str:
    return "".join(f"{name}: {value}\r\n" for name, value in headers.items())


def _generate(mode: str, prefix: Sequence[str], **options: object) -> Any:
    done = subprocess.run([*prefix, *program("bench_load", mode, **options)], capture_output=True, text=True)
    assert done.returncode == 0, f"the load generator stopped with {done.returncode}: {done.stderr.strip()}"
    return json.loads(done.stdout)


@dataclass(frozen=True)
class HttpResult:
    seconds: float
    answered: int
    unsent: int  # Open loop: requests that fell due while every connection was busy.
    statuses: dict[str, int]
    timeline: list[int]  # Successes within `patience`, in each 100 ms.
    p50_ms: float  # Of successes.
    p99_ms: float
    watched_cpu: float  # Seconds that `watch` used.

    def rate(self, status: int = 200, share: float = 1) -> float:
        """Answers a second. Fails unless `share` of them had `status`."""
        assert 0 < self.answered * share <= self.statuses.get(str(status), 0), \
            f"expected status {status}, and got {self.statuses}"
        return self.answered / self.seconds


def http_load(port: int, prefix: Sequence[str] = (), headers: Mapping[str, str] = {},
              watch: Process | None = None, **options: object) -> HttpResult:
    """In `target`, `headers`, `body` and `expect`, {key} stands for each request's key, and {ip} for an
    address made from it.

    Requests    method=GET target=/ body= connections=64 tls=False reconnect=False
    Keys        order=sequence|uniform|zipf first_key=1 keys=(no end) seed=0
    Closed loop seconds=1 count=(no end), whichever comes first
    Open loop   rates="1000x3,9000x5" (a second, for seconds) patience=(seconds)
    A success   expect=(text in its body) expect_bytes=(its length)
    """
    watched = ",".join(map(str, watch.family())) if watch else ""
    return HttpResult(**_generate("http", prefix, port=port, headers=header_lines(headers), watch=watched,
                                  **options))


@dataclass(frozen=True)
class QueueResult:
    seconds: float
    messages: int
    receives: int

    def rate(self) -> float:
        return self.messages / self.seconds


def queue_load(port: int, connections: int = 32, **options: object) -> QueueResult:
    """Sends, receives and deletes, on queues that exist.

    Server    protocol=json|query|redis key= secret= (to sign)
    Queues    queue=bench queues=1 (more are named bench0, bench1...) groups=0 (FIFO if more)
    Messages  batch=10 bytes=256 quotes=False (as many as JSON has; not with protocol=query)
              first=0 (their first number, which must not repeat on a FIFO or full queue)
    Length    seconds=1 count=(no end), whichever comes first; only=send|consume
    """
    return QueueResult(**_generate("queue", (), port=port, connections=connections, **options))
