"""On few cores, the loop that talks to PostgreSQL serves clients too, unless there is only one for them."""

import os
from pathlib import Path

import pytest

from e2e.sql.helpers import advisory_lock, backend_stats, config, route, table
from support import Herd, herd, statuses, wait_until

ONE_CORE = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
ROUTES = [route("/echo/{n}", "select $1::int n", "n", returns="one"),
          route("/rows/{n}", "select n, md5(n::text) from generate_series(1, $1::int) n", "n"),
          table("[[routes]]", method="POST", path="/events", queue="events"),
          table("[queues.events]"),
          table("[[drains]]", queue="events", backend="db", table="events")]


def loop_names(server):
    names = [path.read_text().strip() for path in Path(f"/proc/{server.pid}/task").glob("*/comm")]
    return {name for name in names if name.startswith("loop-") or name == "backends"}


@pytest.mark.parametrize("threads, loops", [(1, {"backends", "loop-0"}), (2, {"backends", "loop-1"})])
def test_reads_and_drains_go_on_through_a_reload_and_a_stop(stockade, database, threads, loops):
    database.execute("create table events (n int)")
    gateway = table("[gateway]", threads=threads)
    server = stockade(config(database.url, *ROUTES, gateway), prefix=ONE_CORE)
    holds = [f"/hold/{n}" for n in range(4)]

    def read_and_write(n):
        large, *small = herd(server.gateway, ["/rows/50000", *(f"/echo/{key}" for key in range(300))])
        assert [row["n"] for row in large.json()] == list(range(1, 50001))
        assert [each.json()["n"] for each in small] == list(range(300))
        assert server.gateway.request("POST", "/events", body=f'{{"n": {n}}}').status == 202
        wait_until(lambda: database.value("select count(*) from events") == n)

    read_and_write(1)
    assert loop_names(server) == loops

    # Another URL makes a new backend, and the old one is let go of by whichever loop answers last.
    with advisory_lock(database):
        held = Herd(server.gateway, holds)
        wait_until(lambda: backend_stats(server)["in_use"] == len(holds))
        assert "reloaded" in server.reload(config(database.url + "?connect_timeout=9", *ROUTES, gateway))
    with held:
        assert statuses(held.responses()) == {200: len(holds)}
    read_and_write(2)

    with advisory_lock(database):
        held = Herd(server.gateway, holds)
        wait_until(lambda: backend_stats(server)["in_use"] == len(holds))
        server.terminate()
        wait_until(lambda: server.admin.get("/readyz").status == 503)
    with held:
        assert statuses(held.responses()) == {200: len(holds)}
    server.wait()
