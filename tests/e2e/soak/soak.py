"""Mixed load with restarts, reloads and slow clients, for $SOAK_MINUTES. `./dev soak` runs it."""

import itertools
import os
import statistics
import time
from collections import Counter

from bench.loads import http_load, queue_load
from support import Herd, Reply, in_background, wait_until

MINUTES = float(os.environ.get("SOAK_MINUTES", 20))
ROUND_SECONDS = 5
MIB = 1 << 20
# What each measure may gain between the run's middle third and its last, besides a twentieth of itself.
SLACK = {"memory": 2 * MIB, "descriptors": 8, "store": 2 * MIB}

SCHEMA = """
    create table users as select n as id, md5(n::text) as name from generate_series(1, 50000) n;
    alter table users add primary key (id);
    create table events (number bigint);
"""


def configuration(database, origin, ttl):
    return f"""
        [gateway]
        threads = 3
        cache_size = "8MiB"
        client_timeout = "4s"
        trusted_proxies = ["127.0.0.1"]
        [admission]
        rate = "100000/s"
        max_clients = 5000
        [store]
        cache_size = "8MiB"
        [backends.db]
        url = "{database.url}"
        max_wait = "1s"
        [backends.app]
        url = "{origin.url}"
        max_wait = "1s"
        [[routes]]
        path = "/users/{{id}}"
        backend = "db"
        sql = "select id, name from users where id = $1"
        params = ["id"]
        returns = "one"
        ttl = "{ttl}s"
        [[routes]]
        method = "PUT"
        path = "/users/{{id}}"
        backend = "db"
        sql = "update users set name = $2 where id = $1"
        params = ["id", "name"]
        [[routes]]
        method = "POST"
        path = "/events"
        queue = "events"
        [[routes]]
        path = "/*"
        backend = "app"
        [queues.bench]
        [[drains]]
        queue = "events"
        backend = "db"
        table = "events"
    """


def page(request):
    size = 4 * MIB if request.path == "/large" else 2000
    policy = "max-age=20" if request.path.startswith("/pages/") else "no-store"
    return Reply(f"{request.path};".ljust(size), headers={"Cache-Control": policy})


def misbehave(gateway):
    """Clients that hang up, stall in the middle of a request, or never read their answer."""
    Herd(gateway, [f"/private/{number}" for number in range(50)]).close()
    stalled = [b"GET / HTTP/1.1\r\nHo", b"PUT /a HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\nhalf"] * 20
    with Herd(gateway, [*stalled, "/large", "/large"]) as clients:
        for connection in clients.connections[:len(stalled)]:
            connection.read_until_closed()


def start_loads(server, number):
    def load(rate, **options):
        headers = {"X-Forwarded-For": "{ip}", "Content-Type": "application/json"}
        return in_background(http_load, server.gateway.port, headers=headers, seed=number,
                             rates=f"{rate}x{ROUND_SECONDS}", **options)

    return {
        "reads": load(1000, target="/users/{key}", expect='"id":{key},', order="zipf", keys=50000),
        "writes": load(50, method="PUT", target="/users/{key}", body='{"name":"n"}', order="zipf", keys=50000),
        "pages": load(400, target="/pages/{key}", expect="/pages/{key};", order="zipf", keys=1000000),
        "private": load(50, target="/private/{key}", expect="/private/{key};", first_key=number << 20),
        "events": load(500, method="POST", target="/events", body='{"number":{key}}', first_key=number << 20),
    }


def interrupt(backend):
    backend.stop()
    time.sleep(1)
    backend.start()


def test_resources_stay_flat_and_nothing_is_lost(stockade, private_postgres, origin):
    database = private_postgres.create_database()
    database.execute(SCHEMA)
    origin.on("*", page)
    server = stockade(configuration(database, origin, 5))
    ttls = itertools.cycle([6, 5])

    def reload():
        assert "reloaded" in server.reload(configuration(database, origin, next(ttls)))

    def crash_postgres():
        private_postgres.crash()
        private_postgres.start()

    calm = None
    faults = itertools.cycle([lambda: interrupt(private_postgres), calm, reload, lambda: interrupt(origin), calm,
                              crash_postgres, calm])
    samples, answers, accepted = [], Counter(), 0
    end = time.monotonic() + 60 * MINUTES
    while time.monotonic() < end or len(samples) < 7:
        loads = start_loads(server, len(samples))
        others = [in_background(misbehave, server.gateway),
                  in_background(queue_load, server.sqs.port, 4, count=5000, seconds=ROUND_SECONDS)]
        time.sleep(1)
        if fault := next(faults):
            fault()
        results = {name: load.result() for name, load in loads.items()}
        for other in others:
            other.result()
        assert list(results["events"].statuses) == ["202"]
        accepted += results["events"].answered
        wait_until(lambda: database.value("select count(*) from events") >= accepted, "the drain to catch up")
        for result in results.values():
            answers.update(result.statuses)
        origin.requests.clear()
        store = sum(file.stat().st_size for file in server.folder.glob("stockade.db*"))
        samples.append({"memory": server.rss(), "descriptors": server.descriptors(), "store": store})
        print(f"round {len(samples)}: {samples[-1]}, answers so far {dict(answers)}", flush=True)

    assert database.execute("select count(*), count(distinct number) from events") == [(accepted, accepted)]
    assert set(answers) <= {"200", "202", "204", "502", "503", "504"}
    assert answers["200"] > answers.total() / 3
    third = len(samples) // 3
    for measure, slack in SLACK.items():
        middle, last = (statistics.median(sample[measure] for sample in part)
                        for part in (samples[third:-third], samples[-third:]))
        print(f"{measure}: {middle:,.0f} in the middle third, {last:,.0f} in the last")
        assert last <= middle * 1.05 + slack, measure
