import os
import random
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

from e2e.drain.rig import ids, numbered, waiting_for_locks
from support import wait_until

TABLE = 'table = "events"'


def test_an_outage_and_repeated_kills_lose_nothing_and_repeat_nothing(rig, private_postgres):
    total = int(os.environ.get("STOCKADE_DRAIN_MESSAGES", 10_000 if rig.remote else 100_000))
    chance = random.Random(5)
    bad = set(chance.sample(range(total), 100))
    database = private_postgres.create_database()
    database.execute("create table events (id int, good bool check (good))")
    rig.start(database.url, TABLE + '\nbackoff = "10ms"\nbackoff_max = "20ms"',
              queue_settings='visibility_timeout = "1s"\nmax_receives = ' + ("1000" if rig.remote else "2"),
              backlog=[{"id": n, "good": n not in bad} for n in range(total)])
    for turn in range(8):
        goal = chance.randint(1, total // 20)
        wait_until(lambda goal=goal: rig.stats()["applied"] >= goal or rig.depth() == 0)
        if turn == 3:
            private_postgres.crash()
            rig.wait_for_problem("paused")
        rig.server.kill()
        rig.server.restart()
        if turn == 3:
            rig.wait_for_problem("paused")
            assert rig.depth() > 0
            private_postgres.start()
    rig.wait_until_drained(timeout=300)
    assert ids(database) == sorted(set(range(total)) - bad)
    assert rig.dead_letters().keys() == {f'{{"id": {n}, "good": false}}' for n in bad}
    # A kill between sending a remote dead letter and deleting its original sends it again.
    assert rig.depth("dead") == 100 or rig.remote


def test_a_commit_that_outlives_its_server_is_not_repeated(rig, database):
    database.execute("""
        create table events (id int);
        create function pass_gate() returns trigger language plpgsql
            as 'begin perform set_config(''client_connection_check_interval'', ''0'', true);
                      perform pg_advisory_xact_lock_shared(1); return null; end';
        create constraint trigger gate after insert on events initially deferred
            for each row execute function pass_gate()""")
    with closing(database.connect()) as gate:
        gate.cursor().execute("select pg_advisory_lock(1)")
        rig.start(database.url, TABLE, queue_settings='visibility_timeout = "1s"', backlog=numbered(range(5)))
        wait_until(lambda: waiting_for_locks(database) == 1, "the commit to be under way")
        rig.server.kill()
        rig.server.restart()
        wait_until(lambda: waiting_for_locks(database) == 2, "the second delivery to meet the first")
    rig.wait_until_drained()
    assert ids(database) == list(range(5))
    assert (rig.stats()["duplicates"], rig.stats()["applied"]) == (5, 0)


def test_a_restored_store_repeats_no_old_message_and_skips_no_fresh_one(local, database, tmp_path):
    database.execute("create table events (id int)")
    restore_and_send_more(local, database.url, tmp_path)
    assert ids(database) == list(range(30))


def test_a_restored_store_on_sqlite(local, tmp_path):
    with closing(sqlite3.connect(tmp_path / "app.db")) as database:
        database.execute("create table events (id int)")
        restore_and_send_more(local, f"sqlite:{tmp_path}/app.db", tmp_path)
        assert database.execute("select id from events order by id").fetchall() == [(n,) for n in range(30)]


def restore_and_send_more(rig, url, tmp_path):
    rig.start(url, 'table = "absent"', backlog=numbered(range(10)))
    rig.server.stop()
    shutil.copy(rig.server.folder / "stockade.db", tmp_path / "backup.db")
    rig.server.restart(rig.config.replace("absent", "events"))
    rig.send(numbered(range(10, 20)))
    rig.wait_until_drained()
    rig.server.stop()
    shutil.copy(tmp_path / "backup.db", rig.server.folder / "stockade.db")
    rig.server.restart()
    rig.send(numbered(range(20, 30)))
    rig.wait_until_drained()
    assert rig.stats()["duplicates"] == 10


def test_the_ledger_of_a_remote_queue_is_pruned(remote, database):
    database.execute("create table events (id int)")
    remote.start(database.url, TABLE + '\ndedup_window = "1s"', backlog=numbered([0])).wait_until_drained()
    first = database.value("select min(expires_at) from stockade_applied_ids")

    def pruned():
        remote.send(numbered([1]))
        return database.value("select min(expires_at) > %s from stockade_applied_ids", [first])

    wait_until(pruned)


def test_a_stop_longer_than_the_window_repeats_no_remote_message(remote, database):
    database.execute("create table events (id int)")
    remote.start(database.url, TABLE + "\nbatch_size = 1\nconcurrency = 1", backlog=numbered([0]))
    remote.wait_until_drained()
    remote.server.stop()
    remote.send(numbered([1, 2]))
    # The last was applied three days ago, by a server that died before it could delete it.
    database.execute("""insert into events values (2); insert into stockade_applied_ids
        values (%s, 'events', now() - interval '2 days'), ('ancient', 'events', now() - interval '15 days')
        """, [remote.peek()[1]["id"]])
    remote.server.restart()
    remote.wait_until_drained()
    assert ids(database) == [0, 1, 2]
    assert database.value("select count(*) from stockade_applied_ids where queue = 'events'") == 3


def test_the_sql_for_a_ledger_that_cannot_be_created_is_printed_and_works(rig, database, stockade):
    role = f"writer_{database.name}"
    database.execute(f"create table events (id int); create role {role} login; grant insert on events to {role}")
    rig.start(replace(database, user=role).url, TABLE, backlog=numbered([1]))
    rig.server.wait_for_log("Run: create table")
    checked = stockade.check(rig.config)
    assert checked.returncode == 1
    database.execute(checked.stderr.partition("Run: ")[2].splitlines()[0])
    rig.wait_until_drained()
    assert ids(database) == [1] and stockade.check(rig.config).returncode == 0


def test_it_works_through_pgbouncer(local, database, pgbouncer):
    database.execute("create table events (id int primary key)")
    local.start(pgbouncer.url, 'sql = "insert into events values ($1)"\nparams = ["id"]',
                backlog=numbered([*range(600), 5])).wait_until_drained()
    assert ids(database) == list(range(600)) and len(local.dead_letters()) == 1


def test_a_reload_changes_a_drain_and_loses_nothing(rig, database, gated):
    database.execute("create table others (id int)")
    rig.start(database.url, TABLE + "\nbatch_size = 5\nconcurrency = 1", backlog=numbered(range(20)))
    wait_until(lambda: waiting_for_locks(database))
    assert "reloaded" in rig.server.reload(rig.config.replace(TABLE, 'table = "others"'))
    gated()
    rig.wait_until_drained()
    assert (ids(database), ids(database, "others")) == (list(range(5)), list(range(5, 20)))
