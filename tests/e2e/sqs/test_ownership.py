"""Who may change a queue, and who may open a store."""

import json
import shutil

from e2e.sqs.helpers import FORMAT_1, JsonClient
from e2e.sqs.test_cluster import node_config
from support import free_port, wait_until


def test_adding_a_drain_keeps_what_was_set_through_the_api(stockade, origin):
    server = stockade()
    sqs = JsonClient(server)
    dead_url = sqs.create_queue(QueueName="failed.fifo", Attributes={"FifoQueue": "true"})["QueueUrl"]
    dead_arn = sqs.get_queue_attributes(QueueUrl=dead_url, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
    url = sqs.create_queue(QueueName="orders.fifo", Attributes={
        "FifoQueue": "true", "ContentBasedDeduplication": "true", "VisibilityTimeout": "77",
        "RedrivePolicy": json.dumps({"deadLetterTargetArn": dead_arn, "maxReceiveCount": 9})})["QueueUrl"]
    plain_url = sqs.create_queue(QueueName="plain", Attributes={"DelaySeconds": "3"})["QueueUrl"]

    def get_attributes(queue_url):
        return sqs.get_queue_attributes(QueueUrl=queue_url, AttributeNames=["All"])["Attributes"]

    before = [get_attributes(url), get_attributes(dead_url)]
    assert "reloaded" in server.reload(f'[backends.app]\nurl = "{origin.url}"\n' + "".join(
        f'[[drains]]\nqueue = "{name}"\nbackend = "app"\npath = "/"\n' for name in ("orders.fifo", "plain")))
    server.restart()
    assert [get_attributes(url), get_attributes(dead_url)] == before
    plain = get_attributes(plain_url)
    assert plain["DelaySeconds"] == "3" and "plain-dlq" in plain["RedrivePolicy"]
    sqs.send_message(QueueUrl=url, MessageBody="paid", MessageGroupId="g")
    wait_until(origin.count)


def test_a_process_with_no_cluster_table_shares_its_postgres_store_with_no_other(stockade, database):
    config = f'[store]\nurl = "{database.url}"\n[queues.jobs]\n'
    first = stockade(config)

    def send():
        return first.admin.post("/api/queues/send?queue=jobs", json=[{"body": "1"}]).json().get("sent")

    for other in config, node_config(database, f"127.0.0.1:{free_port()}", "3s"):
        second = stockade.prepare(other)
        refused = second.run("serve", "-c", second.config_file)
        assert refused.returncode == 1 and "another Stockade process is using the queue store" in refused.stderr
        assert send() == 1
    first.kill()
    first.restart()
    assert send() == 1


def test_a_migrated_file_is_not_served_again(stockade, database):
    migrating = stockade.prepare(f'[store]\nurl = "{database.url}"')
    stale = stockade.prepare()
    shutil.copy(FORMAT_1, stale.folder / "stockade.db")
    assert migrating.run("migrate", stale.folder / "stockade.db").returncode == 0
    refused = stale.run("serve", "-c", stale.config_file)
    assert refused.returncode == 1 and "migrated to PostgreSQL" in refused.stderr
