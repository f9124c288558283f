"""The table of failure rules in docs/drains.md, against PostgreSQL and SQLite."""

import json
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from e2e.drain.rig import ids, numbered
from support import Postgres, wait_until
from support.process import unprivileged_folder

QUICK = '\nbackoff = "5ms"\nbackoff_max = "20ms"'
TABLE = 'table = "events"' + QUICK
STATEMENT = 'sql = "insert into events (id) values ($1)"\nparams = ["id"]' + QUICK
BOTH_QUEUES = pytest.mark.parametrize("queue", ["events", "events.fifo"])


def make_trigger(body, table="events"):
    return f"""create function fault() returns trigger language plpgsql as $$ begin {body}; return new; end $$;
               create trigger fault before insert on {table} for each row execute function fault()"""


DROP_TRIGGER = "drop function fault cascade"
OUTAGES = {
    "sequence": ("alter table events add key serial primary key;"
                 "insert into events (key) select generate_series(1, 50000)",
                 '"events_pkey" [23505]', "delete from events"),
    "cast": (make_trigger("perform ('x' || new.id)::int"), "[22P02]", DROP_TRIGGER),
    "raise": (make_trigger("raise 'maintenance'"), "maintenance [P0001]", DROP_TRIGGER),
    "limit": (make_trigger("raise program_limit_exceeded"), "[54000]", DROP_TRIGGER),
    "default": ("alter table events add state text default 'new' check (state = 'open')", "[23514]",
                "alter table events alter state set default 'open'"),
    "serial": ("create sequence keys start 70000; alter table events add key int2 default nextval('keys')",
               "[22003]", "alter table events alter key type int"),
    "deferred": ("""create function fault() returns trigger language plpgsql as $$ begin raise 'at commit'; end $$;
                    create constraint trigger fault after insert on events initially deferred
                        for each row execute function fault()""", "at commit", DROP_TRIGGER),
}


@pytest.mark.parametrize("name, queue, sink", [
    *((name, "events", TABLE) for name in OUTAGES),
    ("sequence", "events", STATEMENT), ("default", "events", STATEMENT),
    ("raise", "events.fifo", TABLE), ("deferred", "events.fifo", TABLE)], ids=lambda value: value[:11])
def test_an_error_that_every_message_meets_pauses_the_drain(local, database, name, queue, sink):
    fault, problem, fix = OUTAGES[name]
    database.execute(f"create table events (id int); {fault}")
    local.start(database.url, sink + '\nmax_retry_age = "1ms"', queue=queue, queue_settings="max_receives = 1",
                backlog=numbered(range(200)))
    local.wait_for_problem("consecutive messages failed with the same error")
    local.wait_for_probes(2)
    assert problem in local.stats()["problem"] and local.stats()["paused"] == 1
    database.execute(fix)
    local.wait_until_drained()
    assert ids(database) == list(range(200)) and local.dead_letters() == {}


def test_a_database_that_refuses_every_write_pauses_the_drain(local, database):
    """Near transaction id wraparound, the ledger's insert is the first to get 54000."""
    database.execute("create table events (id int)")
    local.start(database.url, TABLE, queue_settings="max_receives = 1", backlog=numbered([0])).wait_until_drained()
    database.execute(make_trigger("raise program_limit_exceeded", "stockade_applied_ranges"))
    local.send(numbered(range(1, 200)))
    local.wait_for_problem("[54000]")
    database.execute(DROP_TRIGGER)
    local.wait_until_drained()
    assert ids(database) == list(range(200))


@pytest.fixture
def german_database(monkeypatch):
    directory = unprivileged_folder()
    subprocess.run(["localedef", "-i", "de_DE", "-f", "UTF-8", directory / "de_DE.UTF-8"], check=True)
    shutil.copytree("/usr/lib/locale/C.utf8", directory / "C.UTF-8")
    monkeypatch.setenv("LOCPATH", str(directory))
    with Postgres(lc_messages="C") as postgres:
        # With it set, glibc's newlocale leaks memory in every process, which LeakSanitizer reports.
        monkeypatch.delenv("LOCPATH")
        database = postgres.create_database()
        postgres.admin.execute(f"alter database {database.name} set lc_messages = 'de_DE.UTF-8'")
        yield database
    shutil.rmtree(directory)


def test_no_decision_depends_on_the_language_of_errors(local, german_database):
    german_database.execute("""create table events (id int check (id >= 0)) partition by range (id);
                               create table early partition of events for values from (minvalue) to (10)""")
    local.start(german_database.url, TABLE, queue_settings="max_receives = 1", backlog=numbered([10, -1, 0]))
    local.wait_for_problem("is waiting for a retry")
    local.wait_for_probes(3)
    assert "keine Partition" in local.peek()[0]["cause"]
    german_database.execute("create table late partition of events default")
    local.wait_until_drained()
    assert ids(german_database) == [0, 10] and list(local.dead_letters()) == ['{"id": -1}']


@pytest.mark.parametrize("table, every, migration", [
    ("(id int, extra int) partition by list (extra); create table early partition of events for values in (null)",
     8, "create table late partition of events default"),
    ("(id int)", 2, "alter table events add extra int")], ids=["partition", "column"])
def test_messages_ahead_of_a_migration_wait_for_it(rig, database, table, every, migration):
    database.execute(f"create table events {table}")
    rig.start(database.url, TABLE, queue_settings="max_receives = 1",
              backlog=[{"id": n} | ({} if n % every else {"extra": 1}) for n in range(200)])
    wait_until(lambda: len(ids(database)) == 200 - 200 // every)
    rig.wait_for_probes(3)
    rig.send(numbered([200]))
    wait_until(lambda: 200 in ids(database))
    database.execute(migration)
    rig.wait_until_drained()
    assert ids(database) == list(range(201)) and rig.dead_letters() == {}


def test_a_fifo_group_keeps_its_order_through_a_migration(rig, database):
    database.execute("create table events (id text, state text, arrival serial)")
    rig.start(database.url, TABLE, queue="events.fifo", queue_settings="max_receives = 1")
    rig.send([{"id": "a", "state": "paid", "coupon": 1}, {"id": "a", "state": "shipped"}, {"id": "b"}], group="id")
    rig.wait_for_problem('key "coupon" is unknown')
    wait_until(lambda: ids(database) == ["b"])
    database.execute("alter table events add coupon int")
    rig.wait_until_drained()
    assert database.execute("select state from events where id = 'a' order by arrival") \
        == [("paid",), ("shipped",)]


@BOTH_QUEUES
@pytest.mark.parametrize("sink", ['table = "events"', """
    sql = "insert into events values ($1, $2, $3, $4)"
    params = ["id", "path", "words", "pairs"]"""], ids=["table", "statement"])
def test_a_value_that_its_type_refuses_is_dead_lettered_at_once(local, database, queue, sink):
    database.execute("""create extension ltree; create extension hstore;
                        create table events (id int, path ltree, words tsvector, pairs hstore)""")
    good = {"path": "a.b", "words": "a b", "pairs": "a=>b"}
    bad = [{**good, "id": -1, key: value} for key, value in [("path", "a..b"), ("words", "'a"), ("pairs", "a=>")]]
    local.start(database.url, sink, queue=queue, backlog=bad).wait_until_drained()
    local.send([bad[0], {**good, "id": 1}])
    local.wait_until_drained()
    assert ids(database) == [1] and local.dead_letters().keys() == set(map(json.dumps, bad))
    assert local.stats()["retried"] == 0 and local.stats()["pauses"] == 0


@pytest.mark.parametrize("sink", [TABLE, STATEMENT], ids=["table", "statement"])
def test_a_constraint_on_supplied_columns_dead_letters_at_once(local, database, sink):
    database.execute("""create table events (key serial primary key, id int check (id >= 0));
                        create unique index on events (abs(id - 10)); insert into events (id) values (9)""")
    local.start(database.url, sink, backlog=numbered([-1, -2, -3, 9, 11, 11])).wait_until_drained()
    assert local.depth("dead") == 6 and local.stats()["pauses"] == 0


@BOTH_QUEUES
@pytest.mark.parametrize("code", ["XX000", "42601", "42P01", "23505", "P0001"])
def test_any_other_error_on_one_message_counts(local, database, queue, code):
    database.execute("create table events (id int);"
                     + make_trigger(f"if new.id = 0 then raise 'no' using errcode = '{code}'; end if"))
    local.start(database.url, TABLE, queue=queue, queue_settings="max_receives = 3", backlog=numbered(range(5)))
    local.wait_until_drained()
    assert ids(database) == [1, 2, 3, 4] and local.dead_letters() == {'{"id": 0}': f"no [{code}] (attempt 3)"}
    assert local.stats()["pauses"] == 0


def test_good_messages_behind_thousands_that_fail_alike_are_applied(local, database):
    database.execute("create table events (id int);" + make_trigger("if new.id < 0 then raise 'no'; end if"))
    local.start(database.url, 'table = "events"', backlog=numbered(range(-5000, 20)))
    wait_until(lambda: ids(database) == list(range(20)))


@pytest.mark.parametrize("message, cause", [({"id": 1, "typo": 1}, '"typo" is unknown'), ({}, "[23502]")])
def test_a_message_that_no_migration_comes_for_is_dead_lettered_at_max_retry_age(local, database, message, cause):
    database.execute("create table events (id int not null)")
    local.start(database.url, TABLE + '\nmax_retry_age = "500ms"', backlog=[message]).wait_until_drained()
    [reason] = local.dead_letters().values()
    assert cause in reason and reason.endswith("(still failing after max_retry_age, 500ms)")


def test_peek_shows_a_waiting_messages_error_and_health_leaves_out_its_values(local, database):
    database.execute("create table events (id int, mail text);"
                     + make_trigger("raise 'no user %', upper(new.mail)"))
    local.start(database.url, TABLE, backlog=[{"id": 1, "mail": "ada@lovelace.example"}])
    local.wait_for_problem("is waiting for a retry: no user ***@***.*** [P0001]")
    [message] = local.peek()
    assert message["cause"] == "no user ADA@LOVELACE.EXAMPLE [P0001]" and message["id"] in local.stats()["problem"]
    assert "lovelace" not in (local.server.log() + local.server.admin.get("/healthz").text).lower()


@BOTH_QUEUES
def test_a_row_that_always_times_out_is_found_in_its_batch(local, database, queue):
    database.execute("create table events (id int check (case when id = 3 then pg_sleep(60) is null end))")
    local.start(database.url, TABLE + '\nmax_retry_age = "2s"', queue=queue, backend='timeout = "500ms"',
                queue_settings="max_receives = 2", backlog=numbered(range(10))).wait_until_drained()
    [(body, cause)] = local.dead_letters().items()
    assert body == '{"id": 3}' and "57014" in cause and ids(database) == [0, 1, 2, *range(4, 10)]


def test_a_message_that_ends_its_connection_stalls_nothing(local, database):
    database.execute("create table events (id int);"
                     + make_trigger("if new.id = 3 then perform pg_terminate_backend(pg_backend_pid()); end if"))
    local.start(database.url, TABLE, backlog=numbered(range(10)))
    wait_until(lambda: ids(database) == [0, 1, 2, *range(4, 10)])


def test_sqlite_blames_a_message_only_for_its_own_columns(local, tmp_path):
    with closing(sqlite3.connect(tmp_path / "app.db", isolation_level=None)) as database:
        database.execute("create table events (id int not null check (id >= 0), at default current_timestamp)")
        local.start(f"sqlite:{tmp_path}/app.db", TABLE, queue_settings="max_receives = 1",
                    backlog=numbered([-1, -2, -3, None])).wait_until_drained()
        database.execute("alter table events add state default 'new' check (state = 'open')")
        local.send(numbered(range(5)))
        local.wait_for_problem("consecutive messages")
        database.executescript("begin; drop table events; create table events (id int); commit")
        local.wait_until_drained()
        assert local.depth("dead") == 4 and database.execute("select count(*) from events").fetchone() == (5,)
