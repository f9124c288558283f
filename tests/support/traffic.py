"""An open loop: requests that are sent at set times, whatever becomes of earlier ones."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field

from support.client import Endpoint, Response
from support.origin import Reply, Request


@dataclass(frozen=True)
class ScheduledRequest:
    seconds: float
    target: str
    headers: dict[str, str] = field(default_factory=dict)
    method: str = "GET"
    source: str | None = None  # Another loopback address.


def send_on_schedule(endpoint: Endpoint, requests: Iterable[ScheduledRequest]) -> list[Response]:
    """Each request takes a new connection. `requests` must be in order of time, as the responses are."""
    with ExitStack() as stack:
        connections = []
        start = time.monotonic()
        for request in requests:
            time.sleep(max(0.0, start + request.seconds - time.monotonic()))
            connections.append(endpoint.connect(request.source))
            stack.callback(connections[-1].reset)
            connections[-1].send_request(request.method, request.target, request.headers)
        responses = [connection.read_response() for connection in connections]
    return responses


def schedule_evenly(count: int, seconds: float, prefix: str = "/items") -> list[ScheduledRequest]:
    return [ScheduledRequest(index * seconds / count, f"{prefix}/{index}") for index in range(count)]


def make_worker_script(get_seconds: Callable[[Request], float],
                       worker_count: int | None = None) -> Callable[[Request], Reply]:
    """An origin's script that takes time over each request, and has a FIFO queue if it has a `worker_count`."""
    # A semaphore would let newer requests overtake those that wait.
    workers = ThreadPoolExecutor(worker_count or 10_000)

    def serve(request: Request) -> Reply:
        workers.submit(time.sleep, get_seconds(request)).result()
        return Reply(request.path)

    return serve
