"""The ledger stays small, and forgets nothing that could come back."""

import json
import lzma
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from e2e.drain.rig import ids, numbered
from e2e.drain.test_operator_controls import run_admin
from support import Origin, Reply, sqs_client, wait_until
from support.postgres import postgres_program

DRAIN = 'table = "events"\ndedup_window = "1s"\nbatch_size = 50'


class SqliteDatabase:
    """With the methods of support.Database."""

    def __init__(self, file):
        self.file = file
        self.url = f"sqlite:{file}"

    def execute(self, sql):
        with closing(sqlite3.connect(self.file, isolation_level=None, timeout=60)) as connection:
            return connection.execute(sql).fetchall()


@pytest.fixture(params=["postgres", "sqlite"])
def sink(request, tmp_path):
    if request.param == "sqlite":
        return SqliteDatabase(tmp_path / "app.db")
    return request.getfixturevalue("database")


def test_a_backup_older_than_dedup_window_repeats_no_row_and_loses_no_dead_letter(local, sink, tmp_path):
    sink.execute("create table events (id int check (id <> 499))")
    local.start(sink.url, 'table = "absent"', backlog=numbered(range(1000)))
    assert local.server.run("backup", tmp_path / "backup.db", "--admin", local.server.admin.url).returncode == 0
    local.server.restart(local.config.replace('table = "absent"', DRAIN))
    local.wait_until_drained()
    long_ago = "0" if sink.url.startswith("sqlite") else "'2001-01-01'"
    sink.execute(f"update stockade_applied_ranges set expires_at = {long_ago}")

    def is_merged():
        local.send(numbered([-1]))
        return sink.execute("select first_sequence, last_sequence from stockade_applied_ranges "
                            "where first_sequence <= 1000 order by 1") == [(1, 499), (501, 1000)]

    wait_until(is_merged)
    local.server.stop()
    shutil.copy(tmp_path / "backup.db", local.server.folder / "stockade.db")
    local.server.restart()
    local.wait_until_drained()
    assert [n for n in ids(sink) if n >= 0] == [n for n in range(1000) if n != 499]
    assert local.stats()["duplicates"] == 999 and list(local.dead_letters()) == ['{"id": 499}']


def back_up_store(server, path):
    assert run_admin(server, "backup", path).returncode == 0


def redrive_dead_letters(rig):
    assert run_admin(rig.server, "queue", "redrive", rig.dead_queue).returncode == 0
    rig.wait_until_drained()


@pytest.mark.parametrize("backup", ["before_dead_letter", "before_redrive", "before_second_redrive"])
def test_a_backup_from_before_a_redrive_repeats_no_row(local, sink, tmp_path, backup):
    sink.execute("create table events (id int unique)")
    sink.execute("insert into events values (1), (3)")
    local.start(sink.url, 'table = "absent"', backlog=numbered(range(5)))
    back_up_store(local.server, tmp_path / "before_dead_letter.db")
    local.server.restart(local.config.replace('table = "absent"', DRAIN))
    local.wait_until_drained()
    back_up_store(local.server, tmp_path / "before_redrive.db")
    redrive_dead_letters(local)
    assert local.depth("dead") == 2
    back_up_store(local.server, tmp_path / "before_second_redrive.db")
    sink.execute("drop table events")
    sink.execute("create table events (id int)")
    redrive_dead_letters(local)
    assert ids(sink) == [1, 3]

    local.server.stop()
    shutil.copy(tmp_path / f"{backup}.db", local.server.folder / "stockade.db")
    local.server.restart()
    redrive_dead_letters(local)
    assert ids(sink) == [1, 3] and local.depth("dead") == 0
    assert local.stats()["duplicates"] == (5 if backup == "before_dead_letter" else 2)


def test_copies_of_a_remote_dead_letter_are_applied_once(remote, sink):
    sink.execute("create table events (id int check (id <> 1))")
    remote.start(sink.url, DRAIN, backlog=numbered([1])).wait_until_drained()
    sqs = sqs_client(remote.holder.sqs)
    url = f"{remote.holder.sqs.url}/000000000000/dead"
    [dead] = sqs.receive_message(QueueUrl=url, MessageAttributeNames=["All"], VisibilityTimeout=0)["Messages"]
    # A lost response to SendMessage leaves the first. The second is another message with copied attributes.
    for body in dead["Body"], '{"id": 2}':
        sqs.send_message(QueueUrl=url, MessageBody=body, MessageAttributes=dead["MessageAttributes"])
    sink.execute("drop table events")
    sink.execute("create table events (id int)")
    run_admin(remote.server, "drain", "pause", "events")
    assert "moved 3 of 3" in run_admin(remote.server, "queue", "redrive", "dead").stdout
    run_admin(remote.server, "drain", "resume", "events")
    remote.wait_until_drained()
    assert ids(sink) == [1, 2] and remote.stats()["duplicates"] == 1


@pytest.mark.parametrize("other_queue", ["123456789012/other", "210987654321/stuck", "123456789012/stuck"],
                         ids=["other_name", "other_account", "other_machine"])
def test_a_drain_prunes_no_record_of_another_that_cannot_delete(stockade, database, backends, other_queue):
    database.execute("create table events (id int)")
    message = {"MessageId": "first", "ReceiptHandle": "h", "Body": '{"id": 0}'}
    redeliveries = [message]

    def serve_sqs(request):
        is_stuck = "Credential=stuck/" in request.headers["Authorization"]
        action = request.headers["X-Amz-Target"].removeprefix("AmazonSQS.")
        if action == "GetQueueAttributes":
            return Reply(json.dumps({"Attributes": {"CreatedTimestamp": "1" if is_stuck else "2"}}))
        if action == "DeleteMessageBatch" and is_stuck:
            return Reply('{"__type": "AccessDenied"}', status=403)
        if action != "ReceiveMessage" or (is_stuck and not redeliveries):
            return Reply("{}")
        fresh = {"MessageId": str(queue.count()), "ReceiptHandle": "h", "Body": '{"id": 1}'}
        return Reply(json.dumps({"Messages": [redeliveries.pop() if is_stuck else fresh]}))

    def start_drain(name, path):
        return stockade(f'[backends.db]\nurl = "{database.url}"\n'
                        f'[[drains]]\nname = "{name}"\nqueue = "{queue.url}/{path}"\nbackend = "db"\n{DRAIN}',
                        env={"AWS_ACCESS_KEY_ID": name, "AWS_SECRET_ACCESS_KEY": "secret"})

    queue = backends.enter_context(Origin())
    queue.on("*", serve_sqs)
    stuck = start_drain("stuck", "123456789012/stuck")
    wait_until(lambda: ids(database) == [0])
    start_drain("other", other_queue)
    wait_until(lambda: database.execute("select 1 from stockade_applied_ids "
                                        "where message_id = 'first' having count(*) = 0 "
                                        "or min(expires_at) < now() - interval '2.5 s'"))
    redeliveries.append(message)
    wait_until(lambda: stuck.stats()["drains"]["stuck"]["duplicates"] + ids(database).count(0) == 2)
    assert ids(database).count(0) == 1


def read_fixture(name):
    """Written by release 0.1.0, and so never made again.

    The store was copied while its queue `events` held ids 0 to 29. The ledger is from later, when the drain
    had applied ids 0 to 19 in batches of 5, apart from 7, which breaks a constraint.
    """
    return lzma.decompress((Path(__file__).with_name("release-0.1.0") / f"{name}.xz").read_bytes())


@pytest.mark.parametrize("engine", ["postgres", "sqlite"])
def test_a_store_and_a_ledger_of_the_first_release_carry_on(stockade, request, tmp_path, engine):
    if engine == "postgres":
        sink = request.getfixturevalue("database")
        subprocess.run([postgres_program("psql"), "-qXv", "ON_ERROR_STOP=1", sink.url],
                       input=read_fixture("store-and-ledger.sql"), check=True, stdout=subprocess.DEVNULL)
    else:
        sink = SqliteDatabase(tmp_path / "app.db")
        sink.file.write_bytes(read_fixture("ledger.db"))
        (tmp_path / "store.db").write_bytes(read_fixture("store.db"))
    assert len(ids(sink)) == 19
    store = sink.url if engine == "postgres" else f"sqlite:{tmp_path}/store.db"
    server = stockade(f'[store]\nurl = "{store}"\n[backends.db]\nurl = "{sink.url}"\n'
                      f'[[drains]]\nqueue = "events"\nbackend = "db"\n{DRAIN}')
    wait_until(lambda: server.stats()["drains"]["events"]["applied"] == 10)

    def is_merged():
        server.admin.post("/api/queues/send?queue=events", json=[{"body": '{"id": -1}'}])
        return sink.execute("select first_sequence, last_sequence from stockade_applied_ranges "
                            "where first_sequence <= 30 order by 1") == [(1, 7), (9, 30)]

    wait_until(is_merged)
    assert [n for n in ids(sink) if n >= 0] == [n for n in range(30) if n != 7]
    stats = server.stats()["drains"]["events"]
    assert (stats["duplicates"], stats["dead_lettered"]) == (19, 1)
