"""A key column changes its type while a route is in use."""

import sqlite3
from contextlib import closing

import pytest

from e2e.sql.helpers import all_waiting, config, route, table

KEYS = "create table u (id integer primary key, name text); insert into u values (7, 'seven')"
TO_TEXT = "alter table u alter id type text; insert into u values ('007', 'bond')"


def make_read_route(**keys):
    return route("/u/{id}", "select name from u where id = $1", "id", returns="one", **keys)


def get_name(server, key):
    return server.gateway.get(f"/u/{key}").json().get("name")


@pytest.mark.parametrize("pooled", [False, True])
def test_a_read_after_a_change_from_integer_to_text_gets_its_own_row(stockade, database, pgbouncer, pooled):
    database.execute(KEYS)
    server = stockade(config(pgbouncer.url if pooled else database.url, make_read_route()))
    assert get_name(server, "007") == "seven"
    database.execute(TO_TEXT)
    assert [get_name(server, key) for key in ("007", "7")] == ["bond", "seven"]


def test_collapsed_and_batched_reads_get_their_own_rows_after_the_change(stockade, database):
    database.execute(KEYS + ", (8, 'eight')")
    server = stockade(config(database.url, make_read_route(ttl="1h"), max_concurrency=1))
    assert get_name(server, "1") is None
    database.execute(TO_TEXT)
    expected = {"7": "seven", "007": "bond", "07": None, "08": None, "8": "eight"}
    responses = all_waiting(server, database, [f"/u/{key}" for key in expected] * 3)
    assert [each.json().get("name") for each in responses] == [*expected.values()] * 3
    assert {key: get_name(server, key) for key in expected} == expected


def test_a_write_after_the_change_stores_its_key_as_sent(stockade, database):
    database.execute(KEYS)
    server = stockade(config(database.url, route("/u/{id}", "insert into u values ($1)", "id", method="PUT")))
    assert server.gateway.request("PUT", "/u/01").status == 204
    database.execute("alter table u alter id type text")
    assert server.gateway.request("PUT", "/u/002").status == 204
    assert database.execute("select id from u order by id") == [("002",), ("1",), ("7",)]


def test_a_sqlite_read_after_the_table_is_rebuilt_gets_its_own_row(stockade, tmp_path):
    with closing(sqlite3.connect(tmp_path / "app.db")) as connection:
        connection.executescript(KEYS)
        server = stockade(table("[backends.db]", url=f"sqlite:{tmp_path}/app.db") + make_read_route())
        assert get_name(server, "007") == "seven"
        connection.executescript("""drop table u; create table u (id text primary key, name text);
            insert into u values ('7', 'seven'), ('007', 'bond')""")
    assert [get_name(server, key) for key in ("007", "7")] == ["bond", "seven"]
