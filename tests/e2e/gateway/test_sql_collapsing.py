"""Which requests share the result of a SQL read that has no `ttl`."""

import sqlite3
from contextlib import ExitStack, closing

import pytest

from e2e.cluster.nodes import start_nodes, total
from e2e.gateway.helpers import wait_for_stat
from e2e.sql.helpers import advisory_lock, backend_stats, route, table
from support import Herd, herd, wait_until

RANDOM_SQLITE = "select hex(randomblob(16)) as value"


@pytest.fixture
def counter_config(database):
    """A read that stalls on the advisory lock after it has taken its snapshot."""
    database.execute("create table counter as select 0 as value")
    return table("[backends.db]", url=database.url) + route(
        "/counter", "select value from counter, pg_advisory_xact_lock_shared(1)", returns="one", collapse=True)


def wait_for_stalled_read(database):
    sql = "select count(*) from pg_stat_activity where datname = current_database() and wait_event = 'advisory'"
    wait_until(lambda: database.value(sql), "a read to wait for the lock")


def get_values(responses):
    return [response.json()["value"] for response in responses]


def test_a_read_sees_a_write_that_was_committed_while_an_equal_read_ran(stockade, database, counter_config):
    server = stockade(counter_config)
    with ExitStack() as stack:
        with advisory_lock(database):
            early = stack.enter_context(Herd(server.gateway, ["/counter"]))
            wait_for_stalled_read(database)
            database.execute("update counter set value = 1")
            late = stack.enter_context(Herd(server.gateway, ["/counter"] * 500))
            wait_for_stat(server, "waiters", 500)
        assert (get_values(early.responses()), set(get_values(late.responses()))) == ([0], {1})
    assert 2 <= server.stats()["backend_operations"] <= 3


def test_a_read_sees_a_write_that_was_committed_while_another_node_read(stockade, redis, database, counter_config):
    nodes = start_nodes(stockade, [redis.url] * 3, counter_config)
    with ExitStack() as stack:
        with advisory_lock(database):
            stack.enter_context(Herd(nodes[0].gateway, ["/counter"]))
            wait_for_stalled_read(database)
            database.execute("update counter set value = 1")
            herds = [stack.enter_context(Herd(node.gateway, ["/counter"] * 50)) for node in nodes[1:]]
            wait_until(lambda: total(nodes, "fills_waiting") == 2, "the other nodes to wait")
            wait_until(lambda: sum(node.stats()["waiters"] for node in nodes) == 98, "the clients to join")
        assert {value for clients in herds for value in get_values(clients.responses())} == {1}
    assert sum(node.stats()["backend_operations"] for node in nodes) <= 4


def test_reads_that_arrive_before_the_statement_is_sent_share_it(stockade, database):
    server = stockade(table("[backends.db]", url=database.url, max_concurrency=1) + route("/now", "select now()")
                      + route("/hold", "select pg_advisory_xact_lock_shared(1)"))
    with ExitStack() as stack:
        with advisory_lock(database):
            stack.enter_context(Herd(server.gateway, ["/hold"]))
            wait_until(lambda: backend_stats(server)["in_use"] == 1)
            clients = stack.enter_context(Herd(server.gateway, ["/now"] * 100))
            wait_for_stat(server, "waiters", 99)
        assert len({response.text for response in clients.responses()}) == 1


@pytest.fixture(params=["postgres", "postgres-unbatched", "postgres-view", "sqlite", "sqlite-view"])
def make_random_config(request, tmp_path):
    if request.param.startswith("sqlite"):
        with closing(sqlite3.connect(tmp_path / "random.db")) as connection:
            connection.execute(f"create view tokens as {RANDOM_SQLITE}")
        url, sql = f"sqlite:{tmp_path}/random.db", RANDOM_SQLITE
    else:
        database = request.getfixturevalue("database")
        url, sql = database.url, "select gen_random_uuid() as value"
        database.execute(f"create view tokens as {sql}")
    sql = "select value from tokens" if request.param.endswith("view") else sql
    return lambda **keys: table("[backends.db]", url=url) + route(
        "/token", sql, returns="one", batch=not request.param.endswith("unbatched"), **keys)


def test_a_volatile_read_runs_for_each_request_even_on_a_cold_route(stockade, make_random_config):
    server = stockade(make_random_config())
    for _ in "cold", "analysed":
        assert len(set(get_values(herd(server.gateway, ["/token"] * 200)))) == 200
    assert "volatile, so equal requests do not collapse" in stockade.check(make_random_config()).stdout


def test_a_volatile_read_is_shared_under_a_ttl(stockade, make_random_config):
    server = stockade(make_random_config(ttl="1m"))
    assert len(set(get_values(herd(server.gateway, ["/token"] * 50)))) == 1
    assert "volatile, and equal requests share one result" in stockade.check(make_random_config(ttl="1m")).stdout


@pytest.mark.parametrize("name", ["key.id", "headers.x-user", "jwt.sub", "Header.x", "header.", "cookie:user"])
def test_a_parameter_with_an_unknown_source_is_a_configuration_error(stockade, name):
    result = stockade.check(table("[backends.db]", url="sqlite:unused.db") + route("/", "select $1", name))
    assert result.returncode != 0 and f'"{name}" has an unknown source' in result.stderr


def test_a_query_parameter_may_have_a_dot_in_its_name(stockade, database):
    server = stockade(table("[backends.db]", url=database.url)
                      + route("/", "select $1::int as value", "query.page.size", returns="one"))
    assert server.gateway.get("/?page.size=20").json() == {"value": 20}
