"""The ways in which hand-written consumers fail, each against our own queue and a remote one."""

import json
import time

import pytest

from e2e.drain.rig import ids, numbered, waiting_for_locks
from support import Reply, in_background, wait_until

TABLE = 'table = "events"'


def test_d1_one_row_breaks_a_constraint(rig, database):
    database.execute("create table events (id int constraint not_seven check (id <> 7))")
    rig.start(database.url, TABLE, backlog=numbered(range(100))).wait_until_drained()
    assert ids(database) == [n for n in range(100) if n != 7]
    [(body, cause)] = rig.dead_letters().items()
    assert body == '{"id": 7}' and 'violates check constraint "not_seven" [23514]' in cause


@pytest.mark.parametrize("code, problem", [("disk_full", "53100"), ("read_only_sql_transaction", "25006")])
def test_d2_a_full_or_read_only_database_pauses_the_drain(rig, database, code, problem):
    database.execute(f"""
        create table events (id int);
        create function refuse() returns trigger language plpgsql as 'begin raise {code}; end';
        create trigger refuse before insert on events execute function refuse()""")
    rig.start(database.url, TABLE, queue_settings="max_receives = 1", backlog=numbered(range(30)))
    rig.wait_for_problem(problem)
    rig.wait_for_probes(2)
    assert rig.stats()["paused"] == 1
    wait_until(lambda: rig.server.admin.get("/healthz").json()["status"] == "degraded")
    database.execute("drop trigger refuse on events")
    rig.wait_until_drained()
    rig.wait_until_well()
    assert ids(database) == list(range(30)) and rig.dead_letters() == {}


def test_d2_a_database_that_is_down_pauses_the_drain(rig, private_postgres):
    database = private_postgres.create_database()
    database.execute("create table events (id int)")
    rig.start(database.url, TABLE + '\nbackoff = "1ms"', queue_settings="max_receives = 1", backlog=numbered([0]))
    rig.wait_until_drained()
    private_postgres.stop()
    rig.send(numbered(range(1, 3000)))
    rig.wait_for_problem("paused")
    rig.wait_for_probes(1)
    about = rig.about()
    assert about["available"] > 1500, "it has stopped receiving"
    if rig.remote:
        assert max(message["receives"] for message in rig.peek()) == 1
    private_postgres.start()
    rig.wait_until_drained()
    assert ids(database) == list(range(3000)) and rig.dead_letters() == {}


def test_d3_reads_fill_a_budget_of_one(rig, database):
    database.execute("create table events (id int)")
    rig.start(database.url, TABLE, queue_settings='max_receives = 3\nvisibility_timeout = "1s"',
              backend='max_concurrency = 1\nmax_wait = "100ms"', backlog=numbered([0]), more="""
              [[routes]]
              path = "/slow"
              backend = "sink"
              sql = "select pg_advisory_xact_lock_shared(1)::text"
              """).wait_until_drained()
    holder = database.connect()
    holder.cursor().execute("select pg_advisory_lock(1)")
    read = in_background(rig.server.gateway.get, "/slow")
    wait_until(lambda: waiting_for_locks(database))
    rig.send(numbered(range(1, 6)))
    wait_until(lambda: rig.about()["oldest_age_seconds"] > 3.5, "three visibility timeouts to pass")
    assert [message["receives"] for message in rig.peek()] == [1 if rig.remote else 0] * 5
    holder.close()
    assert read.result().status == 200
    rig.wait_until_drained()
    assert ids(database) == list(range(6)) and rig.dead_letters() == {}


def test_d4_work_outlasts_the_visibility_timeout(rig, database, gated):
    rig.start(database.url, TABLE + "\nexactly_once = false", queue_settings='visibility_timeout = "1s"')
    rig.send(numbered([1]))
    wait_until(lambda: rig.about()["oldest_age_seconds"] > 5, "the first lease to be long past")
    assert [message["receives"] for message in rig.peek()] == [1]
    gated()
    rig.wait_until_drained()
    assert ids(database) == [1]


def test_d5_a_remote_queue_accepts_a_receive_and_never_answers(remote, database):
    database.execute("create table events (id int)")
    remote.start(database.url, TABLE + '\npoll_wait = "1s"\nqueue_timeout = "500ms"',
                 queue_settings='visibility_timeout = "1s"', backlog=numbered([1])).wait_until_drained()
    remote.holder.process.pause()
    remote.wait_for_problem("cannot receive from events")
    remote.holder.process.resume()
    remote.send(numbered([2]))
    remote.wait_until_drained()
    remote.wait_until_well()
    assert ids(database) == [1, 2]


def test_d6_shutdown_finishes_or_hands_back_its_work(rig, database, gated):
    rig.start(database.url, TABLE + "\nbatch_size = 5\nconcurrency = 1\nexactly_once = false",
              backlog=numbered(range(20)))
    wait_until(lambda: waiting_for_locks(database))
    before = {message["id"] for message in rig.peek()}
    rig.server.terminate()
    wait_until(lambda: "drains" not in rig.server.stats(), "the shutdown to begin")
    gated()
    rig.server.wait()
    assert ids(database) == list(range(5))
    if not rig.remote:
        rig.server.restart('[queues.events]\ndead_letter = "dead"')
    assert (rig.about()["available"], rig.about()["in_flight"]) == (15, 0)
    assert {message["id"] for message in rig.peek()} < before
    rig.server.restart(rig.config)
    rig.wait_until_drained()
    assert ids(database) == list(range(20))


def test_d7_a_fifo_message_waits_for_the_one_before_it(rig, database):
    database.execute("""
        create table parents (id int primary key); insert into parents values (0);
        create table events (id int, tenant text, parent int references parents, arrival serial)""")
    rig.start(database.url, TABLE + '\nbackoff = "20ms"\nbackoff_max = "20ms"', queue="events.fifo",
              queue_settings="max_receives = 1000")
    rig.send([{"id": 1, "tenant": "a", "parent": 0}, {"id": 2, "tenant": "a", "parent": 9},
              {"id": 3, "tenant": "a", "parent": 0}, {"id": 4, "tenant": "b", "parent": 0}], group="tenant")
    wait_until(lambda: rig.stats()["retried"] >= 3 and 4 in ids(database))
    assert ids(database) == [1, 4]
    database.execute("insert into parents values (9)")
    rig.wait_until_drained()
    assert database.execute("select id from events where tenant = 'a' order by arrival") == [(1,), (2,), (3,)]


def test_d8_retries_of_messages_that_failed_together_spread_out(rig, origin):
    attempts = {}

    def fail_once(request):
        times = attempts.setdefault(request.json()["id"], [])
        times.append(time.monotonic())
        return Reply(status=409 if len(times) == 1 else 200)

    origin.on("*", fail_once)
    rig.start(origin.url, 'path = "/"\nbackoff = "3s"', backlog=numbered(range(200))).wait_until_drained()
    waits = sorted(second - first for first, second in attempts.values())
    assert len(waits) == 200
    assert waits[180] - waits[20] > 1, "full jitter puts these 2.4 s apart, and a fixed delay none"


def test_a_message_that_keeps_failing_is_dead_lettered_after_max_receives(rig, database):
    database.execute("create table parents (id int primary key); create table events (id int references parents)")
    rig.start(database.url, TABLE + '\nbackoff = "5ms"', queue_settings="max_receives = 3",
              backlog=numbered([1, None]))
    rig.wait_until_drained()
    assert rig.dead_letters()[json.dumps({"id": 1})].endswith('is not present in table "parents". (attempt 3)')
    assert rig.stats()["retried"] == 1, "the first failure counts only in retrospect"
