import os
import random
from dataclasses import replace
from urllib.parse import quote

import pytest

from e2e.sql.helpers import Relay, all_waiting, backend_stats, config, holding, route
from support import Herd, herd, statuses, wait_until

USERS = """create table users as select id, 'user' || id as name from generate_series(1, 3000) id;
    alter table users add primary key (id)"""
BY_ID = route("/users/{id}", "select * from users where id = $1", "id", returns="one")

ITEMS = """
    create type colour as enum ('red', 'green');
    create domain code as varchar(3) check (value <> 'bad');
    create type pair as (a int, b text);
    create table items as select
        id, id % 7 as kind, nullif('item ' || id % 11, 'item 3') as label, (id / 3.0)::numeric(8, 2) as price,
        date '2024-01-01' + id % 5 as day, id % 2 = 0 as even, md5((id % 4)::text)::uuid as owner,
        array[id % 3, id % 5] as tags, jsonb_build_object('k', id % 3) as doc, (id % 9)::text::code as code,
        (case when id % 3 = 0 then 'red' else 'green' end)::colour as colour, row(id % 3, 'x')::pair as pair
    from generate_series(1, 60) id;
    create view cheap as select * from items where price < 12;
    create function twice(n int) returns int stable language sql as 'select n * 2'"""

# Conditions on a parameter, with values to try. Some are invalid.
CONDITIONS = [
    ("id = $", ["1", "007", "60", "0", "x", "99999999999"]),
    ("twice(kind) > $", ["0", "5", "-1"]),
    ("100 / $::int > id", ["1", "9", "-3", "0"]),
    ("label = $", ["item 1", "", "NULL", 'a"b\\c,{}', "é"]),
    ("label like $", ["item 1%", "%", "_", "i\\"]),
    ("label ilike '%' || lower($) || '%'", ["M 1", "\\", ""]),
    ("id between $ and 40", ["30", "41", "1.5"]),
    ("kind in ($, 3)", ["1", "9"]),
    ("price::float4 < $::numeric", ["2.5", "1e1", "1e400"]),
    ("price <= $", ["3.33", "1e1", "NaN", "cheap"]),
    ("day = $", ["2024-01-02", "Jan 3 2024", "2024-02-30"]),
    ("even = $", ["t", "no", "maybe"]),
    ("owner = $", ["cfcd208495d565ef66e7dff9f98764da", "C4CA4238-A0B9-2382-0DCC-509A6F75849B", "1"]),
    ("kind = any($)", ["{1,2}", "{}", "{{1},{3}}", "{1,", "{NULL}"]),
    ("tags[$] = 1", ["1", "2", "5"]),
    ("doc @> $", ['{"k": 1}', "{}", "{"]),
    ("code = $::code", ["1", "bad", "1234"]),
    ("colour = $", ["red", "green", "blue"]),
    ("pair = $::pair", ["(1,x)", "(,)", "(1"]),
]
SHAPES = [
    "select * from {source} where {a} and {b} order by id",
    "select id, label from {source} where {a} or {b} order by label desc nulls last, id limit 5; -- $9",
    "select count(*), sum(price), array_agg(label order by id) from {source} where {a} and {b}",
    "select kind, count(*) from {source} where {a} group by kind having bool_or({b}) order by 2, 1",
    "select id, rank() over (order by kind desc), {b} from {source} where {a} order by id",
    "with hit as (select id from {source} where {a}) select id, id from hit union all "
    "select kind, id from items where {b} order by 1, 2 offset 2",
    "select distinct on (kind) kind, id, '$1' from {source} where {a} and not {b} order by kind, id desc",
    "select to_json(x) from (select $1, $2 from (select from {source} where {a} and {b} limit 1) y) x",
    "select 100 / count(*) from {source} where {a} and {b}",
    "select (select id from {source} where {a} and {b})",
]


def test_batched_answers_equal_single_ones(stockade, database):
    database.execute(ITEMS)
    choose = random.Random(int(os.environ.get("STOCKADE_SEED", "1")))
    routes, targets = [], []
    for number in range(int(os.environ.get("STOCKADE_QUERIES", "40"))):
        (a, a_values), (b, b_values) = choose.sample(CONDITIONS, 2)
        sql = SHAPES[number % len(SHAPES)].format(source=choose.choice(["items", "cheap"]),
                                                  a=f"({a.replace('$', '$1')})", b=f"({b.replace('$', '$2')})")
        keys = {"returns": choose.choice(["one", "many"]), "collapse": False}
        routes += [route(f"/batched/{number}", sql, "a", "b", **keys),
                   route(f"/single/{number}", sql, "a", "b", batch=False, **keys)]
        targets.append([f"{number}?a={quote(x)}&b={quote(y)}" for x in a_values for y in b_values])
    server = stockade(config(database.url, *routes, max_concurrency=1, max_wait="1m"))

    def answers(responses):
        return [(each.status, each.text) for each in responses]

    seen = set()
    for mixed in targets:
        alone = dict(zip(mixed, answers(herd(server.gateway, [f"/single/{each}" for each in mixed]))))
        seen |= {status for status, _ in alone.values()}
        # One failure makes a whole batch run again unwrapped, so also try a batch with none.
        sound = [each for each in mixed if alone[each][0] in (200, 404)]
        for wave in sound * 3, mixed:
            batched = all_waiting(server, database, [f"/batched/{each}" for each in wave])
            assert dict(zip(wave, answers(batched))) == {each: alone[each] for each in wave}
    stats = backend_stats(server)
    assert seen == {200, 400, 404, 500}  # 500 is from the subquery that returns several rows.
    assert stats["split_batches"] > 0 and stats["wrapped_batches"] - stats["split_batches"] > len(targets) / 2


@pytest.mark.parametrize(("sql", "good", "bad"), [
    ("select id from items where id = $1 and 100 / $2::int > id", "1", "0"),
    ("select id from items, (select $2::int d) s where id = $1 and 100 / d > id", "1", "0"),
    ("select id from items where id = $1 and twice($2) > kind", "1", "2000000000"),
    ("select id from items where id = $1 and label = $2::text and kind <> $2::int", "1", "x"),
    ("select id from items where id = $1 and price <> $2::numeric(3)", "1", "1000"),
    ("select id from items where id = $1 and price::float4 <> $2::numeric", "1", "1e400"),
    ("select id from items where id = $1 and label ~ $2", "a", "("),
    ("select id from items where id = $1 and label like $2", "i%", "i\\"),
    ("select id from items where id = $1 and kind = any($2)", "{1}", "{1,"),
    ("select id from items where id = $1 and kind = any($2) and false", "{1}", "{1,"),
    ("select id from items where id = $1 limit $2", "1", "-1"),
])
def test_a_value_that_fails_alone_fails_in_a_batch_where_no_row_needs_it(stockade, database, sql, good, bad):
    database.execute(ITEMS + "; analyze items")
    server = stockade(config(database.url, route("/items/{id}", sql, "id", "v"), max_concurrency=1))
    values = [bad if n == 40 else good for n in range(60)]
    for _ in range(2):
        answers = all_waiting(server, database, [f"/items/{-n}?v={quote(v)}" for n, v in enumerate(values)])
        assert [each.status for each in answers] == [400 if v == bad else 200 for v in values]
    # Nor does a plan for any values take over, however often the statement has run.
    assert server.gateway.get(f"/items/0?v={quote(bad)}").status == 400


def test_look_ups_and_the_usual_filters_are_wrapped(stockade, database):
    database.execute(ITEMS)
    tails = [
        "where id = $1", "where $1::bigint = id", "where kind in ($1, 2)", "where kind = any($1::int[])",
        "where day between $1 and current_date", "where ($1::text is null or label = $1)",
        "where lower(label) = lower($1)", "where label ilike '%' || $1 || '%'", "where doc @> $1",
        "where kind = coalesce($1, kind)", "where (kind, id) > ($1, 5) order by kind, id",
        "where colour = $1::colour", "join cheap c on c.id = $1",
        "where exists (select from cheap where cheap.kind = $1)",
        "where $1 in (select id from cheap)", "order by id limit least($1, 100) offset ($1 - 1) * 20",
    ]
    routes = [route(f"/{n}", f"select items.id from items {tail}", "v") for n, tail in enumerate(tails)]
    checked = stockade.check(config(database.url, *routes))
    assert checked.stdout.count("share one statement") == len(tails), checked


def test_a_request_that_exhausts_a_resource_fails_alone(stockade, database):
    database.execute(f"""alter database {database.name} set temp_file_limit = 0;
        alter database {database.name} set work_mem = 64""")
    sql = "select count(*) from generate_series(1, 100000) where $1::int = 40"
    server = stockade(config(database.url, route("/n/{n}", sql, "n"), max_concurrency=1))
    answers = all_waiting(server, database, [f"/n/{n}" for n in range(60)])
    assert [each.status for each in answers] == [503 if n == 40 else 200 for n in range(60)]


@pytest.mark.parametrize("state", ["cold", "warm", "slow to hear answers"])
def test_2000_waiting_keys_take_at_most_100_statements(stockade, database, backends, state):
    database.execute(USERS)
    relay = backends.enter_context(Relay(database))
    server = stockade(config(relay.url, BY_ID, max_wait="1m"))
    paths = [f"/users/{n}" for n in range(1, 2001)]
    if state == "warm":
        herd(server.gateway, paths)
    elif state != "cold":
        assert server.gateway.get("/users/1").status == 200
        relay.answer_delay = 0.06
    before = server.stats()
    with holding(database, "lock table users"):
        clients = Herd(server.gateway, paths)
        wait_until(lambda: server.stats()["requests"] - before["requests"] == 2000)
    with clients:
        assert [each.json()["name"] for each in clients.responses()] == [f"user{n}" for n in range(1, 2001)]
    statements = backend_stats(server)["operations"] - before["backends"]["db"]["operations"]
    assert statements <= 100


def test_set_config_gives_no_tenant_anothers_row(stockade, database):
    tenant = replace(database, user=f"tenant_{database.name}")
    database.execute(f"""create table notes as select 't' || n as tenant from generate_series(1, 200) n;
        alter table notes enable row level security; create role {tenant.user} login;
        create policy own on notes using (tenant = current_setting('app.tenant', true));
        grant select on notes to {tenant.user}""")
    sql = "select (select min(tenant) from notes) as tenant from set_config('app.tenant', $1, true)"
    server = stockade(config(tenant.url, route("/notes/{t}", sql, "t", returns="one"), max_concurrency=1))
    tenants = [f"t{n}" for n in range(1, 201)]
    answers = all_waiting(server, database, [f"/notes/{t}" for t in tenants])
    assert [each.json()["tenant"] for each in answers] == tenants
    stats = backend_stats(server)
    assert stats["wrapped_batches"] == 0 and stats["pipelined_batches"] > 0


def test_each_request_gets_a_random_value_of_its_own(stockade, database):
    reader = replace(database, user=f"reader_{database.name}")
    database.execute(f"""
        create view fresh as select gen_random_uuid() v;
        create view "Outer" as select * from fresh;
        create function liar() returns uuid stable language plpgsql as 'begin return gen_random_uuid(); end';
        create function hider() returns uuid stable language plpgsql as
            $$declare v uuid; begin execute 'select gen_ran' || 'dom_uuid()' into v; return v; end$$;
        create function modern() returns uuid stable return liar();
        create function draw(int, int) returns uuid stable return gen_random_uuid();
        create operator ### (function = draw, leftarg = int, rightarg = int);
        create function step(uuid, int) returns uuid stable return gen_random_uuid();
        create aggregate drawn(int) (sfunc = step, stype = uuid);
        create table marked as select 1 n; alter table marked enable row level security;
        create policy mark on marked using (set_config('app.mark', gen_random_uuid()::text, true) <> '');
        create role {reader.user} login; grant select on all tables in schema public to {reader.user}""")
    sources = ["gen_random_uuid()", 'v from "Outer"', "liar()", "hider()", "modern()", "1 ### 1", "drawn(1)",
               "current_setting('app.mark') from marked"]
    routes = [route(f"/{n}/{{key}}", f"select (select {source}) v, $1::int", "key", returns="one")
              for n, source in enumerate(sources)]
    server = stockade(config(reader.url, *routes, max_concurrency=1))
    answers = all_waiting(server, database, [f"/{n}/{key}" for n in range(len(sources)) for key in range(30)])
    assert len({each.json()["v"] for each in answers}) == len(answers)
    stats = backend_stats(server)
    assert stats["wrapped_batches"] == 0 and stats["pipelined_batches"] > 0


def test_a_view_that_turns_volatile_stops_being_wrapped(stockade, database):
    database.execute("create view source as select 0::float8 v")
    server = stockade(config(database.url, route("/v/{key}", "select (select v from source), $1::int", "key"),
                             max_concurrency=1))

    def distinct_values():
        return len({each.json()[0]["v"] for each in all_waiting(server, database, [f"/v/{n}" for n in range(40)])})

    wait_until(lambda: distinct_values() == 1 and backend_stats(server)["wrapped_batches"] > 0)
    database.execute("create or replace view source as select random() v")
    assert distinct_values() == 40


def test_like_keeps_its_index(stockade, database):
    database.execute("""
        create table words as select md5(n::text) collate "C" word from generate_series(1, 100000) n;
        create index on words (word); analyze words""")
    server = stockade(config(database.url, route("/w/{p}", "select count(*) from words where word like $1", "p"),
                             max_concurrency=1, max_wait="1m"))
    answers = all_waiting(server, database, [f"/w/{n:03x}%25" for n in range(1024)])
    expected = database.value("select count(*) from words where word < '4'")
    assert sum(each.json()[0]["count"] for each in answers) == expected
    stats = backend_stats(server)
    assert stats["wrapped_batches"] > 0 and stats["operations"] > 700, "most were run with their own plan"


@pytest.mark.parametrize("slow_part", ["(select count(*) from generate_series(1, 90000) a, "
                                       "generate_series(1, 90000) b where $2::int > 0)", "pg_sleep($2::int)"])
def test_a_slow_key_times_out_alone(stockade, database, slow_part):
    sql = f"select $1::int id, {slow_part}"
    server = stockade(config(database.url, route("/k/{id}/{cost}", sql, "id", "cost"), max_concurrency=1,
                             timeout="1s", max_wait="1m"))
    answers = all_waiting(server, database, [f"/k/{n}/{30 if n == 40 else 0}" for n in range(80)])
    assert [each.status for each in answers] == [504 if n == 40 else 200 for n in range(80)]


def test_slow_queries_are_not_batched(stockade, database):
    server = stockade(config(database.url, route("/slow/{id}", "select $1::int, pg_sleep(0.03)", "id")))
    assert statuses(herd(server.gateway, [f"/slow/{n}" for n in range(100)])) == {200: 100}
    assert backend_stats(server)["batched"] == 0


def test_batch_false_opts_out(stockade, database):
    server = stockade(config(database.url, route("/n/{n}", "select $1::int", "n", batch=False), max_concurrency=1))
    assert statuses(all_waiting(server, database, [f"/n/{n}" for n in range(50)])) == {200: 50}
    assert backend_stats(server)["batched"] == 0


def test_b7_everything_works_through_pgbouncer(stockade, database, pgbouncer):
    database.execute(USERS)
    server = stockade(config(
        pgbouncer.url, BY_ID, route("/volatile/{n}", "select 10 / $1::int n, random()", "n", returns="one"),
        route("/users/{id}", "delete from users where id = $1", "id", method="DELETE"), max_wait="1m"))
    paths = [path for n in range(1, 501) for path in (f"/users/{n}", f"/volatile/{n % 100}")]
    for _ in range(2):
        answers = herd(server.gateway, paths)
        assert [each.json()["id"] for each in answers[::2]] == list(range(1, 501))
        assert [each.json().get("n") for each in answers[1::2]] == [*(10 // n for n in range(1, 100)), None] * 5
    assert backend_stats(server)["wrapped_batches"] > 0
    assert server.gateway.request("DELETE", "/users/1").status == 204
    # The next client of the pooler inherits nothing.
    inherited = pgbouncer.database.execute("""select current_setting('statement_timeout'),
        current_setting('transaction_read_only'), (select count(*) from pg_prepared_statements)""")
    assert inherited == [("0", "off", 0)]
