"""Whether an error is the request's (4xx) or the route's (500)."""

from urllib.parse import quote

from e2e.sql.helpers import config, route

SCHEMA = """
    create extension ltree; create extension hstore;
    create table items (id int primary key, kind int); insert into items values (1, 1), (2, 1);
    create function search(words text) returns bool language plpgsql
        as $$begin return to_tsvector('red shoes') @@ to_tsquery(words); end$$;
    create function bad_dynamic_sql(id int) returns int language plpgsql as $$begin execute 'selec 1'; end$$;
    create function bad_literal(id int) returns int language plpgsql as $$begin return id + 'x'::int; end$$;
    create function no_destination(id int) returns int language plpgsql as $$begin select id; end$$"""

# A statement, its value if it takes one, and the expected status.
CASES = [
    ("select to_tsquery($1)", "red shoes", 400),
    ("select search($1)", "red shoes", 400),
    ("select $1::ltree", "a..b", 400),
    ("select $1::hstore", "a=>", 400),
    ("select $1::tsvector", "'a", 400),
    ("select $1::jsonpath", "$.[", 400),
    ("select 1 / $1::int", "0", 400),
    ("select (select id from items where kind = $1)", "1", 500),
    ("select id from items where id = $1 and kind = (select kind from items)", "1", 500),
    ("select to_tsquery('red shoes')", None, 500),
    ("select 1 / (kind - 1) from items", None, 500),
    ("select id from items where id = $1 and kind = 'x'", "1", 500),
    ("select bad_dynamic_sql($1)", "1", 500),
    ("select bad_literal($1)", "1", 500),
    ("select no_destination($1)", "1", 500),
]


def test_an_error_is_the_requests_only_if_one_of_its_values_can_be_the_cause(stockade, database):
    database.execute(SCHEMA)
    routes = [route(f"/{index}", sql, *["v"] * (value is not None)) for index, (sql, value, _) in enumerate(CASES)]
    server = stockade(config(database.url, *routes))
    statuses = {sql: server.gateway.get(f"/{index}?v={quote(value or '')}").status
                for index, (sql, value, _) in enumerate(CASES)}
    assert statuses == {sql: status for sql, _, status in CASES}
    assert "21000" in server.log() and "red shoes" not in server.log()


def test_an_upsert_of_one_key_twice_is_the_requests_fault(stockade, database):
    database.execute(SCHEMA)
    sql = "insert into items select unnest($1::int[]) on conflict (id) do update set kind = 2"
    server = stockade(config(database.url, route("/items", sql, "ids", method="POST")))
    assert server.gateway.post("/items", json={"ids": [3, 3]}).status == 400
