"""Three nodes whose queues are in PostgreSQL."""

import shutil

from e2e.sqs.helpers import FORMAT_1, JsonClient, Queue, bodies, check_format_1, json_headers, refused
from e2e.sqs.workload import Workload
from support import free_port, in_background, wait_until

NAMES = [f"q{number}{suffix}" for number in range(2) for suffix in ("", ".fifo")]
DECLARED = "".join(f'[queues."{name}"]\n' for name in NAMES)


class Cluster:
    def __init__(self, stockade, database, tables=DECLARED, lease="20s", size=3):
        self.database = database
        self.nodes = {}
        for _ in range(size):
            address = f"127.0.0.1:{free_port()}"
            self.nodes[address] = stockade(node_config(database, address, lease) + tables)
        self.servers = list(self.nodes.values())
        self.clients = [JsonClient(server) for server in self.servers]
        wait_until(lambda: all(server.stats()["queue_cluster"]["nodes"] == size for server in self.servers))

    def owner(self, name):
        found = wait_until(lambda: self.database.execute(
            "select address from stockade_queues.queues join stockade_queues.nodes on id = owner"
            " where name = %s and expires_at > now()", [name]))
        return self.nodes[found[0][0]]

    def settled_owner(self, name):
        """Its owner once every node has had two rounds in which to ask for it."""
        for client in self.clients * 2:
            client.list_queues()
        return self.owner(name)

    def other_than(self, server):
        return next(other for other in self.servers if other is not server)


def node_config(database, address, lease):
    return (f'[store]\nurl = "{database.url}"\n'
            f'[cluster]\nlisten = "{address}"\nsecret = "the-cluster-secret"\nqueue_lease = "{lease}"\n')


def test_any_node_takes_any_call_and_queues_spread(stockade, database):
    cluster = Cluster(stockade, database, tables="")
    first, second, third = cluster.clients
    names = [f"spread{number:02}" for number in range(40)]
    for name in names:
        first.create_queue(QueueName=name)
        Queue(second, name).send(name)
        [message] = Queue(third, name).receive()
        assert message["Body"] == name
        Queue(first, name).delete(message)
    assert database.value("select count(distinct owner) from stockade_queues.queues") == 3
    page = second.list_queues(MaxResults=30)
    rest = third.list_queues(NextToken=page["NextToken"])
    assert [url.rsplit("/", 1)[1] for url in page["QueueUrls"] + rest["QueueUrls"]] == names

    polls = [in_background(Queue(client, names[0]).receive, 1, WaitTimeSeconds=20) for client in cluster.clients]
    wait_until(lambda: cluster.owner(names[0]).stats()["store"]["waiting_receives"] == 3)
    Queue(first, names[0]).send_all(["a", "b", "c"])
    assert sorted(body for poll in polls for body in bodies(poll.result())) == ["a", "b", "c"]

    Queue(first, names[0]).delete_queue()
    for client in cluster.clients:
        with refused("NonExistentQueue"):
            Queue(client, names[0]).send("m")


def test_queues_that_move_messages_come_together(stockade, database):
    cluster = Cluster(stockade, database, tables="")
    sqs = cluster.clients[0]
    by_owner = {}
    while len(by_owner) < 3:
        queue = Queue.create(sqs, VisibilityTimeout=0)
        by_owner[cluster.owner(queue.name)] = queue
    source, dead, destination = by_owner.values()
    source.set_queue_attributes(Attributes={"RedrivePolicy": dead.policy(1)})
    source.send("m")
    wait_until(source.receive)

    def is_dead_lettered():
        assert source.receive() == []
        return dead.counts() == (1, 0, 0)

    wait_until(is_dead_lettered)
    assert cluster.owner(source.name) is cluster.owner(dead.name)
    sqs.start_message_move_task(SourceArn=dead.arn, DestinationArn=destination.arn)
    assert bodies(wait_until(destination.receive)) == ["m"]
    assert (source.counts(), dead.counts()) == ((0, 0, 0), (0, 0, 0))


def test_a_killed_owners_queues_serve_again_with_nothing_lost(stockade, database):
    cluster = Cluster(stockade, database, DECLARED + "[queues.held]", lease="2s")
    owner = cluster.settled_owner("held")
    held = Queue(JsonClient(cluster.other_than(owner)), "held")
    held.send("m")
    [message] = wait_until(lambda: held.receive(VisibilityTimeout=600))
    with Workload(cluster.servers, NAMES) as workload:
        workload.wait_for_progress()
        owner.kill()
        held.delete(message)
        assert held.counts() == (0, 0, 0)
        workload.wait_for_progress()
        owner.restart()
        cluster.other_than(owner).stop()
        workload.wait_for_progress()
        workload.finish()


def test_an_owner_paused_past_its_lease_acknowledges_nothing_stale(stockade, database):
    cluster = Cluster(stockade, database, lease="2s")
    owner = cluster.settled_owner("q0")
    queue = Queue(JsonClient(cluster.other_than(owner)), "q0")
    queue.send("deleted meanwhile")
    with owner.sqs.connect() as receiver, owner.sqs.connect() as sender:
        owner.process.pause()
        receiver.send_request("POST", "/q0", json_headers("ReceiveMessage"), '{"VisibilityTimeout": 0}')
        sender.send_request("POST", "/q0", json_headers("SendMessage"), '{"MessageBody": "late"}')
        wait_until(lambda: cluster.owner("q0") is not owner)
        queue.delete(*wait_until(queue.receive))
        owner.process.resume()
        assert "deleted meanwhile" not in receiver.read_response().text
        assert sender.read_response().status == 200
    assert bodies(wait_until(queue.receive)) == ["late"]


def test_a_write_under_an_old_fencing_number_is_refused(stockade, database):
    queue = Queue(Cluster(stockade, database, size=1).clients[0], "q0")
    queue.send("kept")
    database.execute("update stockade_queues.queues set fence = fence + 1")
    with refused("ServiceUnavailable"):
        queue.send("fenced off")
    assert bodies(queue.receive()) == ["kept"]


def test_postgres_crashing_under_load_loses_nothing(stockade, private_postgres):
    database = private_postgres.create_database()
    # Stockade's commits must be synchronous all the same.
    database.execute(f"alter database {database.name} set synchronous_commit = off")
    with Workload(Cluster(stockade, database, lease="3s").servers, NAMES) as workload:
        for _ in range(2):
            workload.wait_for_progress()
            private_postgres.crash()
            private_postgres.start()
        workload.wait_for_progress()
        workload.finish()


def test_a_lone_node_waits_for_postgres_to_start(stockade, private_postgres):
    database = private_postgres.create_database()
    private_postgres.stop()
    server = stockade(f'[store]\nurl = "{database.url}"\n[queues.jobs]')
    server.wait_for_log("queue store on PostgreSQL")
    private_postgres.start()
    server.wait_for_log("working again")
    Queue(JsonClient(server), "jobs").send("m")


def test_it_works_through_a_pooler(stockade, pgbouncer):
    queue = Queue(JsonClient(stockade(f'[store]\nurl = "{pgbouncer.url}"\ncache_size = 0\n[queues.jobs]')), "jobs")
    queue.send_all(["a", "x" * 1_000_000])
    assert bodies(queue.receive()) == ["a", "x" * 1_000_000]


def test_drains_on_every_node_write_each_row_once(stockade, database):
    database.execute("create table events (n int)")
    drain = (f'[backends.db]\nurl = "{database.url}"\n'
             '[[drains]]\nqueue = "events"\nbackend = "db"\ntable = "events"')
    cluster = Cluster(stockade, database, drain)
    for number, client in enumerate(cluster.clients):
        Queue(client, "events").send_all([f'{{"n": {n}}}' for n in range(number * 100, number * 100 + 100)])
    wait_until(lambda: Queue(cluster.clients[0], "events").counts() == (0, 0, 0))
    assert database.execute("select count(*), count(distinct n) from events") == [(300, 300)]


def test_a_new_queue_survives_a_crash_of_postgres_whatever_its_default(stockade, private_postgres):
    database = private_postgres.create_database()
    database.execute(f"alter database {database.name} set synchronous_commit = off")
    database.execute("alter system set wal_writer_delay = '10s'")
    private_postgres.restart()
    server = stockade(f'[store]\nurl = "{database.url}"')
    queue = Queue.create(JsonClient(server))
    server.kill()
    private_postgres.crash()
    private_postgres.start()
    assert database.execute("select name, fence from stockade_queues.queues") == [(queue.name, 1)]


def test_a_newer_format_is_refused(stockade, database):
    server = stockade(f'[store]\nurl = "{database.url}"')
    server.stop()
    database.execute("update stockade_queues.store set format = 2")
    assert "newer Stockade" in server.run("serve", "-c", "stockade.toml").stderr


def test_migrate_copies_a_sqlite_store_once(stockade, database):
    server = stockade.prepare(f'[store]\nurl = "{database.url}"')
    shutil.copy(FORMAT_1, server.folder / "old.db")
    assert server.run("migrate", "absent.db").returncode == 1
    assert [server.run("migrate", "old.db").returncode for _ in range(2)] == [0, 1]
    check_format_1(JsonClient(server.start()))
