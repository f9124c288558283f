"""The same generated traffic goes to an origin directly and through Stockade, on default settings."""

import os
import random
import threading
import time
from contextlib import nullcontext

import pytest

from e2e.gateway.helpers import shield_config
from support import Origin, Reply, in_background
from support.traffic import ScheduledRequest, send_on_schedule

SECONDS = 3
LATENCIES = [
    lambda choose, mean: mean,
    lambda choose, mean: choose.expovariate(1 / mean),
    lambda choose, mean: choose.lognormvariate(0, 1) * mean * 0.6,
    lambda choose, mean: mean * choose.choice([0.05, 1.95]),
    lambda choose, mean: mean * (10 if choose.random() < 0.03 else 0.7),
]


def generate_traffic(choose):
    """Returns the requests, and the seconds that the origin takes over each, by its X-Request-Id."""
    requests, latencies = [], {}

    def add(seconds, target, latency, client, method="GET", **headers):
        number = str(len(requests))
        latencies[number] = min(latency, 4)
        headers |= {"X-Request-Id": number, "User-Agent": f"agent {client % 7}"}
        requests.append(ScheduledRequest(seconds, target, headers, method, f"127.0.0.{1 + client % 200}"))

    for kind in ["public", "account", "search", *choose.sample(["articles", "orders", "missing"], 2)]:
        get_latency, mean = choose.choice(LATENCIES), choose.choice([0.005, 0.05, 0.2, 0.6])
        client_count, key_count = choose.choice([1, 10, 200]), choose.choice([1, 20, 10_000])
        burst_at = choose.uniform(0, SECONDS)
        for _ in range(choose.choice([40, 150, 300])):
            client, key = choose.randrange(client_count), choose.randrange(key_count)
            name = "".join(random.Random(key).choices("abcdefgh", k=8)) if kind == "articles" else key
            cookies = f"_ga=GA1.1.{client}.1" + (f"; sessionid={client}" if kind in ("account", "orders") else "")
            add(choose.choice([burst_at, choose.uniform(0, SECONDS)]),
                f"/{kind}/{name}{choose.choice(['', f'?utm_source=s{client}'])}", get_latency(choose, mean),
                client, "POST" if kind == "orders" else "GET", Cookie=cookies)
    for tab in range(choose.choice([0, 30, 60])):
        add(choose.uniform(0, 0.5), f"/poll?tab={tab}", 4, tab)
    bot_status = choose.choice(["429", "503"])
    for index in range(choose.choice([0, 20, 60]) * SECONDS):
        add(choose.uniform(0, SECONDS), f"/{choose.choice(['public', 'search'])}/{index % 20}", 0, 199,
            Authorization=f"bot {bot_status}")
    return sorted(requests, key=lambda request: request.seconds), latencies


def make_site(latencies, worker_count):
    workers = threading.Semaphore(worker_count) if worker_count else nullcontext()

    def serve(request):
        kind = request.path.split("/")[1]
        if bot := request.headers.get("Authorization"):
            return Reply("slow down", int(bot.split()[1]))
        with nullcontext() if kind == "poll" else workers:
            time.sleep(latencies[request.headers["X-Request-Id"]])
        if kind in ("public", "articles"):
            return Reply(request.path, headers={"Cache-Control": "max-age=60"})
        echo = repr([request.method, request.target, *map(request.headers.get, ["Cookie", "X-Request-Id"])])
        headers = {"Cache-Control": "private"} if kind == "account" else {}
        return Reply(echo, 404 if kind == "missing" else 200, headers)

    return serve


@pytest.mark.parametrize("seed", range(int(os.environ.get("STOCKADE_DIFFERENTIAL_SEEDS", 4))))
def test_no_request_that_succeeds_directly_fails_through_stockade(stockade, backends, seed):
    choose = random.Random(seed)
    requests, latencies = generate_traffic(choose)
    worker_count = choose.choice([None, max(8, round(sum(latencies.values()) / SECONDS))])
    control, origin = backends.enter_context(Origin()), backends.enter_context(Origin())
    for each in control, origin:
        each.on("*", make_site(latencies, worker_count))
    server = stockade(shield_config(origin))
    direct = in_background(send_on_schedule, control, requests)
    proxied = send_on_schedule(server.gateway, requests)

    pairs = [(request, expected, actual) for request, expected, actual in zip(requests, direct.result(), proxied)
             if "Authorization" not in request.headers]
    assert {expected.status for _, expected, _ in pairs} <= {200, 404}
    assert [(request, actual.status, actual.body) for request, expected, actual in pairs
            if (actual.status, actual.body) != (expected.status, expected.body)] == []
