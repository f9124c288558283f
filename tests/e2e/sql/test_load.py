import itertools
import random
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor

from e2e.sql.helpers import backend_stats, config, route
from support import herd, statuses, wait_until


def test_b2_quick_and_slow_queries_at_half_load_reject_nothing(stockade, database):
    server = stockade(config(database.url, route("/sleep/{s}", "select pg_sleep($1)", "s", collapse=False)))

    def client(seed):
        choose = random.Random(seed)
        return [server.gateway.get(f"/sleep/{choose.choice([0.002] * 4 + [0.2])}") for _ in range(30)]

    with ThreadPoolExecutor(5) as clients:
        assert statuses(itertools.chain(*clients.map(client, range(5)))) == {200: 150}
    assert backend_stats(server)["limit"] == 10


def test_b3_goodput_returns_after_a_flush_under_five_times_capacity(stockade, database):
    """The backend can do 40 a second, and 200 arrive. Clients give up after 300 ms, and try three times."""
    slow = route("/item/{id}", "select $1::int, pg_sleep(0.05)", "id", ttl="1h")
    server = stockade(config(database.url, slow, max_concurrency=2))
    hot = [f"/item/{n}" for n in range(60)]
    assert statuses(herd(server.gateway, hot)) == {200: 60}
    first_tries = deque(maxlen=100)
    enough = threading.Event()

    def client(path):
        for attempt in range(3):
            with server.gateway.connect() as connection:
                connection.socket.settimeout(0.3)
                try:
                    served = connection.request("GET", path).status == 200
                except TimeoutError:
                    served = False
            if attempt == 0:
                first_tries.append(served)
            if served:
                return

    def arrivals(clients):
        choose = random.Random(1)
        for n in itertools.takewhile(lambda _: not enough.is_set(), itertools.count(1000)):
            clients.submit(client, f"/item/{n}" if n % 20 == 0 else choose.choice(hot))
            time.sleep(0.005)

    with ThreadPoolExecutor(200) as clients:
        arriving = clients.submit(arrivals, clients)
        try:
            wait_until(lambda: sum(first_tries) >= 95)
            assert server.run("cache", "purge", "-c", server.config_file, "--prefix", "/item/").returncode == 0
            wait_until(lambda: sum(first_tries) < 80, "the flush to hurt")
            wait_until(lambda: sum(first_tries) >= 98, "goodput to return")
        finally:
            enough.set()
            arriving.result()
    assert backend_stats(server)["peak_in_use"] == 2


def test_2000_slow_keys_are_all_answered_within_the_budget(stockade, database):
    sql = """select $1::int id, pg_sleep(0.02), (select count(*) from pg_stat_get_activity(null)
        where state = 'active' and datid = (select oid from pg_database where datname = current_database())
        and application_name = 'stockade') active"""
    server = stockade(config(database.url, route("/k/{id}", sql, "id", returns="one"), max_wait="1m"))
    answers = [each.json() for each in herd(server.gateway, [f"/k/{n}" for n in range(2000)])]
    assert [each["id"] for each in answers] == list(range(2000))
    assert 1 < max(each["active"] for each in answers) <= 10


def test_rate_limits_real_statements(stockade, database):
    server = stockade(config(database.url, route("/r/{n}", "select $1::int, random()", "n"), rate="50/s", burst=5))
    started = time.monotonic()
    assert statuses(herd(server.gateway, [f"/r/{n}" for n in range(30)])) == {200: 30}
    assert backend_stats(server)["operations"] == 30 <= 5 + 50 * (time.monotonic() - started)
