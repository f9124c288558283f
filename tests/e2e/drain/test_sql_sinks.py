import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from e2e.drain.rig import ids, numbered
from support import wait_until

TABLE = 'table = "events"'
TYPES = """
    create domain short as varchar(3);
    create domain seven as int default 7;
    create type mood as enum ('calm', 'cross');
    create table events (
        id int, big bigint, exact numeric, float float8, word text, code varchar(3), short short, letters char(3),
        bits bit(3), flag bool, doc jsonb, day date, local timestamp, at timestamptz, span interval,
        tags text[], grid int[], days date[], moods mood[], shorts short[], raw bytea, place point,
        fallback text default 'default', seven seven, "Mixed" int, "twin" int, "TWIN" int,
        doubled int generated always as (id * 2) stored, serial int generated always as identity);
"""

# A member of the message, the column that it fills, and what that then holds.
STORED = [
    ('"big": 9007199254740993', "big", "9007199254740993"),
    ('"big": 1.0e3', "big", "1000"),
    ('"big": "42"', "big", "42"),
    ('"exact": 123456789012345678901234567890.10', "exact", "123456789012345678901234567890.10"),
    ('"float": 0.1', "float", "0.1"),
    (r'''"word": "a\"b\\c,{d}'); --\n\u00e9"''', "word", "a\"b\\c,{d}'); --\né"),
    ('"word": "NULL"', "word", "NULL"),
    ('"word": ""', "word", ""),
    ('"word": 1.10', "word", "1.10"),
    ('"WORD": "any case"', "word", "any case"),
    ('"mixed": 1', '"Mixed"', "1"),
    ('"TWIN": 2', '"TWIN"', "2"),
    ('"letters": "abc"', "letters", "abc"),
    ('"bits": "101"', "bits", "101"),
    ('"flag": true', "flag", "true"),
    ('"doc": {"n": 1.10000000000000000001}', "doc", '{"n": 1.10000000000000000001}'),
    ('"doc": "text"', "doc", '"text"'),
    ('"day": "13/02/2024"', "day", "2024-02-13"),
    ('"day": "2024-02-01T00:00:00Z"', "day", "2024-02-01"),
    ('"local": "2024-01-02T03:04:05.678Z"', "local", "2024-01-02 03:04:05.678"),
    ('"at": "2024-01-02T03:04:05+02:00"', "at", "2024-01-02 01:04:05+00"),
    ('"at": "Tue, 02 Jan 2024 03:04:05 -0100"', "at", "2024-01-02 04:04:05+00"),
    ('"span": "PT5M"', "span", "00:05:00"),
    (r'"tags": ["a,b", null, "\"", "NULL"]', "tags", r'{"a,b",NULL,"\"","NULL"}'),
    ('"tags": []', "tags", "{}"),
    ('"grid": [[1, 2], [3, 4.0]]', "grid", "{{1,2},{3,4}}"),
    ('"moods": ["cross"]', "moods", "{cross}"),
    (r'"raw": "\\x00ff"', "raw", r"\x00ff"),
    ('"place": "(1,2)"', "place", "(1,2)"),
    ('"word": null', "fallback", "default"),
    ('"fallback": null', "fallback", None),
    ('"word": null', "seven", "7"),
    ('"seven": 8', "seven", "8"),
]

# A member, and words from the cause of its refusal.
REFUSED = [
    ('"big": 1.5', "1.5 is not an integer"),
    ('"big": 9223372036854775808', "out of range"),
    ('"code": "abcd"', "too long"),
    ('"short": "abcd"', "too long"),
    ('"shorts": ["abcd"]', "too long"),
    ('"letters": "abcd"', "too long"),
    ('"bits": "1010"', "does not match"),
    (r'"word": "a\u0000b"', "NUL"),
    ('"day": "01/02/2024"', "reads more than one way"),
    ('"days": ["01/02/2024"]', "reads more than one way"),
    ('"at": "01/02/2024 10:00"', "reads more than one way"),
    ('"day": "2024-01-02T23:00:00Z"', "time of day"),
    ('"local": "2024-01-02T03:04:05+02:00"', "time-zone offset"),
    ('"at": 1700000000', "not a date"),
    ('"colour": 1', 'key "colour" is unknown'),
    ('"Twin": 1', "several columns"),
    ('"word": "a", "Word": "b"', 'two keys name column "word"'),
    ('"doubled": 1', "generates"),
    ('"serial": 1', "generates"),
    ('"word": ', "not valid JSON"),
]


def test_values_arrive_as_an_insert_would_store_them_or_are_refused(local, database):
    database.execute(TYPES)
    refused = {f'{{"id": -1, {member}}}': cause for member, cause in REFUSED} | {"[1]": "not a JSON object"}
    stored = [f'{{"id": {n}, {member}}}' for n, (member, _, _) in enumerate(STORED)]
    local.start(database.url, TABLE + '\nmax_retry_age = "1ms"', backlog=[*refused, *stored]).wait_until_drained()
    causes = local.dead_letters()
    assert causes.keys() == refused.keys()
    assert {body: causes[body] for body, words in refused.items() if words not in causes[body]} == {}
    for n, (member, column, expected) in enumerate(STORED):
        assert database.value(f"select {column}::text from events where id = {n}") == expected, member


@pytest.mark.parametrize("name, created", [
    ("Event", '"Event"'), ("Event", "event"), ("app.events", "app.events"), ('\\"a b\\"', '"a b"')])
def test_a_table_is_named_as_in_sql(local, database, name, created):
    database.execute(f"create schema app; create table {created} (id int default 5)")
    local.start(database.url, f'table = "{name}"', backlog=["{}"]).wait_until_drained()
    assert ids(database, created) == [5]


def test_ignore_unknown(local, database):
    database.execute("create table events (id int)")
    local.start(database.url, TABLE + "\nignore_unknown = true", backlog=[{"id": 1, "x": 2}]).wait_until_drained()
    assert ids(database) == [1]


def test_changes_to_the_table_are_noticed_at_once(local, database):
    database.execute("create table events (id int, amount float4, note text)")
    local.start(database.url, TABLE, backlog=numbered([1])).wait_until_drained()
    database.execute("alter table events alter amount type numeric, alter note set default 'none'")
    local.send(['{"id": 2, "amount": 0.1234567890123}', '{"id": 3, "note": "some"}'])
    local.wait_until_drained()
    database.execute("alter table events alter id type bigint")
    local.send(numbered([2**40]))
    local.wait_until_drained()
    database.execute("alter table events add extra int")
    local.send([{"id": 4, "extra": 1}])
    local.wait_until_drained()
    assert database.execute("select id, amount::text, note, extra from events where id > 1 order by id") == [
        (2, "0.1234567890123", "none", None), (3, None, "some", None), (4, None, "none", 1),
        (2**40, None, "none", None)]


@pytest.mark.parametrize("table, problem, mend", [
    ("other (id int)", "table events does not exist", "create table events (id int, extra int)"),
    ("events (id int)", 'key "extra" is unknown', "alter table events add extra int"),
    ("events (id int, extra int, new int not null)", "23502", "alter table events alter new set default 0"),
    ("events (id int, extra int) partition by range (id)", "no partition",
     "create table rest partition of events default"),
])
def test_a_fault_of_the_set_up_dead_letters_nothing(local, database, table, problem, mend):
    database.execute(f"create table {table}")
    local.start(database.url, TABLE + '\nbackoff = "10ms"', queue_settings="max_receives = 1",
                backlog=[{"id": n, "extra": 1} for n in range(30)])
    local.wait_for_problem(problem)
    database.execute(mend)
    local.wait_until_drained()
    assert ids(database) == list(range(30)) and local.dead_letters() == {}


@pytest.mark.parametrize("plpgsql", ["", "drop extension plpgsql"], ids=["plpgsql", "without"])
def test_scattered_bad_rows_cost_the_good_ones_no_extra_commits(local, database, plpgsql):
    database.execute(f"""create table events (id int check (id % 50 <> 7 and id not between 300 and 320),
                                              step int, "it's $$ \\" text); {plpgsql}""")
    rows = [{"id": n, "step": 1, "it's $$ \\": "'"} for n in range(500)]
    local.start(database.url, TABLE, backlog=rows).wait_until_drained()
    if not plpgsql:
        assert local.server.stats()["backends"]["sink"]["operations"] < 50, "one for each bad row, and few more"
    good = [n for n in range(500) if n % 50 != 7 and not 300 <= n <= 320]
    assert ids(database) == good and len(local.dead_letters()) == 500 - len(good)
    # Each batch that a slow machine cuts short costs a commit.
    commits = database.value("select count(distinct xmin::text) from events")
    assert commits <= local.stats()["batch_seconds"]["count"]


def test_rows_that_depend_on_each_other_fare_as_they_would_one_by_one(local, database):
    database.execute("create table events (id int primary key check (id % 100 <> 50), "
                     "parent int references events, copy bool)")
    rows = [{"id": n, "parent": 0 if n % 40 == 0 else None} for n in range(300)]
    local.start(database.url, TABLE, queue_settings="max_receives = 1", backlog=[*rows, {"id": 1, "copy": True}])
    local.wait_until_drained()
    assert ids(database) == [n for n in range(300) if n % 100 != 50]
    assert database.value("select count(copy) from events") == 0 and len(local.dead_letters()) == 4


def test_fifo_rows_keep_their_order_around_bad_ones(local, database):
    database.execute("create table events (id int check (id % 30 <> 7), arrival serial)")
    local.start(database.url, TABLE, queue="events.fifo", backlog=numbered(range(100))).wait_until_drained()
    assert database.execute("select id from events order by arrival") == [(n,) for n in range(100) if n % 30 != 7]


def test_a_deferred_constraint_costs_only_its_own_message(local, database):
    database.execute("create table events (id int unique deferrable initially deferred)")
    local.start(database.url, TABLE, backlog=numbered([*range(50), 3])).wait_until_drained()
    assert ids(database) == list(range(50)) and list(local.dead_letters()) == ['{"id": 3}']


def test_batches_shrink_to_fit_the_timeout(local, database):
    database.execute("create table events (id int, slow text default pg_sleep(0.02))")
    local.start(database.url, TABLE + '\nbackoff = "10ms"', backend='timeout = "500ms"',
                queue_settings="max_receives = 1", backlog=numbered(range(40))).wait_until_drained()
    assert ids(database) == list(range(40))


def test_fifo_rows_of_different_shapes_keep_their_order(local, database):
    database.execute("create table events (id int, note text default 'x', arrival serial)")
    local.start(database.url, TABLE, queue="events.fifo",
                backlog=[{"id": n, "note": "y"} if n % 3 else {"id": n} for n in range(30)]).wait_until_drained()
    assert database.execute("select id from events order by arrival") == [(n,) for n in range(30)]


def test_a_statement_runs_once_for_each_message_in_order(local, database):
    database.execute("create table totals (key text primary key, trail text check (trail not like '%!'))")
    steps = [{"key": f"k{n % 3}", "Step": "!" if n == 40 else str(n % 10)} for n in range(900)]
    local.start(database.url, """
        sql = "insert into totals values ($1, $2) on conflict (key) do update set trail = totals.trail || $2"
        params = ["key", "step"]
        max_retry_age = "1ms"
        """, backlog=[{"key": "k0"}, *steps]).wait_until_drained()
    assert dict(database.execute("select * from totals")) == {
        key: "".join(each["Step"] for each in steps if each["key"] == key).replace("!", "")
        for key in ("k0", "k1", "k2")}
    assert local.dead_letters()['{"key": "k0"}'].startswith('key "step" is missing')
    assert len(local.dead_letters()) == 2


def test_a_statement_can_take_facts_about_the_message(local, database):
    database.execute("create table events (id uuid, body jsonb, at timestamptz, day date, tags int[])")
    local.start(database.url, """
        sql = "insert into events values ($1, $2, $3, $4, $5)"
        params = ["message.id", "message.body", "message.sent_at", "day", "tags"]
        """, backlog=[{"day": "2024-02-01", "tags": [1]}, {"day": "01/02/2024", "tags": []}]).wait_until_drained()
    assert database.execute("select body, now() - at between '0' and '5 min', tags from events") \
        == [({"day": "2024-02-01", "tags": [1]}, True, [1])]
    assert "reads more than one way" in next(iter(local.dead_letters().values()))


def test_sqlite_table(rig, tmp_path):
    with closing(sqlite3.connect(tmp_path / "app.db")) as database:
        database.execute("create table events (id integer unique, word text default 'none', anything, flag int)")
        rig.start(f"sqlite:{tmp_path}/app.db", TABLE, backlog=[
            '{"ID": 9007199254740993, "word": 1.10, "anything": 2.5, "flag": true}', '{"id": 1, "anything": "2"}',
            '{"id": 1}', '{"id": 99999999999999999999}', '{"id": 2, "word": {"a": [1]}}']).wait_until_drained()
        assert database.execute("select * from events order by id").fetchall() == [
            (1, "none", "2", None), (2, '{"a": [1]}', None, None), (9007199254740993, "1.10", 2.5, 1)]
    causes = rig.dead_letters()
    assert "UNIQUE" in causes['{"id": 1}'] and "64-bit" in causes['{"id": 99999999999999999999}']


def test_sqlite_statement_waits_out_a_lock(local, tmp_path):
    with closing(sqlite3.connect(tmp_path / "app.db", isolation_level=None)) as database:
        database.execute("create table totals (key text primary key, total int)")
        local.start(f"sqlite:{tmp_path}/app.db", """
            sql = "insert into totals values ($1, $2) on conflict do update set total = total + $2"
            params = ["key", "n"]
            backoff = "10ms"
            """, backend='timeout = "200ms"', queue_settings="max_receives = 1", backlog=[{"key": "a", "n": 0}])
        local.wait_until_drained()
        database.execute("begin immediate")
        local.send([{"key": "a", "n": n} for n in range(100)])
        wait_until(lambda: any(message["receives"] > 1 for message in local.peek()))
        database.execute("commit")
        local.wait_until_drained()
        assert database.execute("select * from totals").fetchall() == [("a", 4950)]


def test_a_function_that_can_run_only_once_in_a_transaction(local, database):
    database.execute("""
        create table events (id int);
        create function stage(int) returns void language plpgsql
            as 'begin create temp table scratch () on commit drop; insert into events values ($1); end'""")
    local.start(database.url, 'sql = "select stage($1)"\nparams = ["id"]', backlog=numbered(range(20)))
    local.wait_until_drained()
    assert ids(database) == list(range(20)) and local.stats()["pauses"] == 0


@pytest.mark.parametrize("fault, problem, mend", [
    ("alter role {0} set default_transaction_read_only = on", "25006",
     "alter role {0} reset all; select pg_terminate_backend(pid) from pg_stat_activity where usename = '{0}'"),
    ("revoke insert on events from {0}", "run: grant insert on public.events", "grant insert on events to {0}"),
], ids=["read-only", "no-grant"])
def test_a_role_that_may_not_write_pauses_the_drain(local, database, fault, problem, mend):
    role = f"writer_{database.name}"
    database.execute(f"""
        create table events (id int); create role {role} login;
        grant insert on events to {role}; grant create on schema public to {role}; {fault.format(role)}""")
    local.start(replace(database, user=role).url, TABLE, queue_settings="max_receives = 1", backlog=numbered([1]))
    local.wait_for_problem(problem)
    assert [message["receives"] for message in local.peek()] == [0]
    database.execute(mend.format(role))
    local.wait_until_drained()
    assert ids(database) == [1]
