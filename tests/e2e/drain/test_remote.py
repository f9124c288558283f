"""Signing, credentials and TLS. Every endpoint here, the roles' too, is a mock on loopback."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from support import Origin, Reply, sqs_client, wait_until

KEYS = {"AccessKeyId": "consumer", "SecretAccessKey": "s3cret"}
NO_KEYS = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}


def drain_config(queue_url, origin, settings=""):
    return f"""
        [backends.app]
        url = "{origin.url}"
        [[drains]]
        queue = "{queue_url}"
        backend = "app"
        path = "/sink"
        {settings}
        """


@pytest.fixture
def guarded(stockade):
    """The URL of a queue with one message, on a server that checks signatures."""
    holder = stockade('[queues.events]\n[[sqs.keys]]\nid = "consumer"\nsecret = "s3cret"')
    holder.admin.post("/api/queues/send?queue=events", json=[{"body": "hello"}])
    return f"{holder.sqs.url}/000000000000/events"


@pytest.fixture
def delivered(stockade, guarded, origin):
    def check(settings, env):
        server = stockade(drain_config(guarded, origin, settings), env=NO_KEYS | env)
        wait_until(lambda: origin.count("/sink"), "the message")
        assert "s3cret" not in server.log()

    return check


def test_keys_from_the_environment(delivered):
    delivered("", {"AWS_ACCESS_KEY_ID": "consumer", "AWS_SECRET_ACCESS_KEY": "s3cret"})


def test_keys_from_a_shared_file_as_windows_saves_it(delivered, tmp_path):
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/credentials").write_text(
        "\ufeff[default]\r\naws_access_key_id=other\r\n\r\n[work]\r\n; note\r\n"
        "AWS_ACCESS_KEY_ID = consumer\r\naws_secret_access_key = s3cret\r\n")
    delivered('profile = "work"', {"HOME": str(tmp_path), "AWS_SHARED_CREDENTIALS_FILE": ""})


def test_keys_from_a_credential_process(delivered, tmp_path):
    (tmp_path / "config").write_text(
        f"[profile work]\ncredential_process = echo '{json.dumps({'Version': 1, **KEYS})}'\n")
    delivered("", {"AWS_CONFIG_FILE": str(tmp_path / "config"), "AWS_PROFILE": "work"})


def test_keys_from_a_container_role(delivered, origin):
    origin.on("/role", lambda request: Reply(json.dumps(KEYS)) if request.headers["Authorization"] == "pass"
              else Reply(status=401))
    delivered('credentials = "container"', {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{origin.url}/role",
                                            "AWS_CONTAINER_AUTHORIZATION_TOKEN": "pass"})


def test_keys_from_an_instance_role(delivered, origin):
    def with_session(body):
        return lambda request: Reply(body, 200 if request.headers["X-aws-ec2-metadata-token"] == "t" else 401)

    origin.on("/latest/api/token", lambda request: Reply("t", 200 if request.method == "PUT" else 405))
    origin.on("/latest/meta-data/iam/security-credentials/", with_session("worker\n"))
    origin.on("/latest/meta-data/iam/security-credentials/worker", with_session(json.dumps(KEYS)))
    delivered(f'credentials = "instance"\nmetadata_url = "{origin.url}"', {})


def test_no_role_is_asked_for_unless_configured(stockade, guarded, origin):
    server = stockade(drain_config(guarded, origin), env=NO_KEYS | {
        "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{origin.url}/role",
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": origin.url})
    server.wait_for_log("cannot receive from events")
    assert origin.requests == []


def test_wrong_keys_show_in_health(stockade, guarded, origin):
    server = stockade(drain_config(guarded, origin), env={"AWS_ACCESS_KEY_ID": "consumer"})
    wait_until(lambda: "does not match" in server.stats()["drains"]["events"].get("problem", ""))


def test_temporary_keys_are_renewed_and_sent_over_tls(stockade, origin, certificate, backends):
    def issue(_):
        expiry = (datetime.now(UTC) + timedelta(seconds=3)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        return Reply(json.dumps({**KEYS, "Token": f"token{origin.count('/role')}", "Expiration": expiry}))

    origin.on("/role", issue)
    queue = backends.enter_context(Origin(certificate))
    queue.on("*", Reply("{}"))
    stockade(drain_config(f"{queue.url}/123456789012/events", origin,
                          f'credentials = "container"\nregion = "eu-west-1"\nca_file = "{certificate.file}"'),
             env={"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{origin.url}/role"})
    wait_until(lambda: any(each.headers["X-Amz-Security-Token"] == "token2" for each in queue.requests))
    assert "/eu-west-1/sqs/aws4_request" in queue.requests[0].headers["Authorization"]


def test_a_dead_letter_keeps_its_attributes_and_its_queue_is_created(stockade, origin):
    holder = stockade("[queues.events]")
    sqs = sqs_client(holder.sqs)
    url = sqs.get_queue_url(QueueName="events")["QueueUrl"]
    attributes = {"kind": {"DataType": "String", "StringValue": "é"},
                  "blob": {"DataType": "Binary", "BinaryValue": b"\0\1"}}
    sent = sqs.send_message(QueueUrl=url, MessageBody="small", MessageAttributes=attributes)
    sqs.send_message(QueueUrl=url, MessageBody="x" * 2**20)
    origin.on("*", Reply(status=400))
    stockade(drain_config(url, origin))
    wait_until(lambda: [each["available"] + each["in_flight"]
                        for each in holder.admin.get("/api/queues").json()["queues"]] == [0, 2])
    dead = {}
    while messages := sqs.receive_message(QueueUrl=url + "-dlq", MessageAttributeNames=["All"]).get("Messages"):
        dead[len(messages[0]["Body"])] = messages[0].get("MessageAttributes")
    cause = {"stockade.cause": {"DataType": "String", "StringValue": "the backend answered 400"}}
    assert dead[5].pop("stockade.original_id")["StringValue"].endswith(sent["MessageId"])
    assert dead == {5: attributes | cause, 2**20: None}


def test_a_message_is_not_deleted_until_its_dead_letter_is_safe(stockade, origin):
    holder = stockade("[queues.events]")
    holder.admin.post("/api/queues/send?queue=events", json=[{"body": "bad"}])
    origin.on("*", Reply(status=400))
    server = stockade(drain_config(f"{holder.sqs.url}/000000000000/events", origin, 'dead_letter = "absent"'))
    server.wait_for_log("cannot dead-letter from events: QueueDoesNotExist")
    server.stop()
    assert holder.admin.get("/api/queues").json()["queues"][0]["available"] == 1


def test_a_dead_letter_whose_original_comes_back_is_not_sent_twice(stockade, origin, backends):
    calls = []

    def forget_deletes(request):
        calls.append(request.headers["X-Amz-Target"].removeprefix("AmazonSQS."))
        if calls[-1] == "ReceiveMessage" and calls.count("DeleteMessageBatch") in range(len(handed), 3):
            handed.append({"MessageId": "m", "Body": "bad", "ReceiptHandle": str(len(handed))})
            return Reply(json.dumps({"Messages": handed[-1:]}))
        return Reply("{}")

    handed = []
    queue = backends.enter_context(Origin())
    queue.on("*", forget_deletes)
    origin.on("*", Reply(status=400))
    stockade(drain_config(f"{queue.url}/123456789012/events", origin))
    wait_until(lambda: calls.count("DeleteMessageBatch") == 3)
    assert (calls.count("SendMessage"), origin.count()) == (1, 1)


def test_check_reports_the_redrive_policy_and_retention(stockade, origin):
    holder = stockade('[queues.events]\nmax_receives = 7\nretention = "4d"')
    checked = stockade.check(drain_config(f"{holder.sqs.url}/000000000000/events", origin))
    assert checked.returncode == 0
    assert ":events-dlq after 7 receives" in checked.stdout and "retention 4d" in checked.stdout
    missing = stockade.check(drain_config(f"{holder.sqs.url}/000000000000/absent", origin))
    assert missing.returncode == 1 and "QueueDoesNotExist" in missing.stderr
