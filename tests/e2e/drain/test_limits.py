"""Each limit in docs/drains.md, just below and far above, with the server's memory capped."""

import json

import pytest

from e2e.drain.rig import ids
from support import Origin, Reply, wait_until

MIB = 2**20
ROUTE = '[queues.events]\n[[routes]]\nmethod = "POST"\npath = "/events"\nqueue = "events"'


def text_of(size):
    return json.dumps("x" * (size - 2))


def nested(levels):
    return "[" * levels + "]" * levels


def bodies(server):
    return [each["body"] for each in server.admin.get("/api/queues/peek?queue=events").json()["messages"]]


@pytest.mark.parametrize("line, most, far, cause", [
    (text_of, MIB, 20 * MIB, "longer than a message can be"), (nested, 256, 400_000, "nested more than 256")])
def test_a_line_to_send(stockade, line, most, far, cause):
    server = stockade(ROUTE).cap_memory()

    def send(size):
        return server.run("queue", "send", "events", "--admin", server.admin.url, input=f"\ufeff{line(size)}\r\n")

    refused = send(far)
    assert refused.returncode == 1 and cause in refused.stderr
    assert send(most).returncode == 0 and bodies(server) == [line(most)]


def test_the_body_for_a_queue_route(stockade):
    server = stockade(ROUTE).cap_memory()
    refused = server.gateway.post("/events", headers={"Content-Length": str(2**40)})
    assert refused.status == 413 and "1 MiB" in refused.text
    assert server.gateway.post("/events", body=text_of(MIB)).status == 202 and bodies(server) == [text_of(MIB)]


def test_messages_in_a_call_of_the_admin_port(stockade):
    server = stockade(ROUTE).cap_memory()
    refused = server.admin.post("/api/queues/send?queue=events", json=[{"body": "1"}] * 60_000)
    assert refused.status == 400 and "10000" in refused.text
    taken = server.admin.post("/api/queues/send?queue=events", json=[{"body": "1"}] * 10_000)
    assert taken.json()["sent"] == 10_000
    refused = server.admin.get("/api/queues/peek?queue=events&limit=1000000000")
    assert refused.status == 400 and "1 to 1000" in refused.text
    assert len(server.admin.get("/api/queues/peek?queue=events&limit=1000").json()["messages"]) == 1000


def test_nesting_in_a_message(local, database):
    database.execute("create table events (id int, doc jsonb)")
    local.start(database.url, 'table = "events"').server.cap_memory()
    local.send([f'{{"id": {levels}, "doc": {nested(levels)}}}' for levels in (400_000, 255)])
    local.wait_until_drained()
    assert ids(database) == [255] and database.value("select doc::text from events") == nested(255)
    assert list(local.dead_letters().values()) == ["the body is JSON nested more than 256 deep"]


@pytest.mark.parametrize("key, most", [("batch_size", 10_000), ("concurrency", 1000)])
def test_settings(local, stockade, database, key, most):
    database.execute("create table events (id int)")
    local.start(database.url, f'table = "events"\n{key} = {most}').server.cap_memory()
    local.send([{"id": n} for n in range(3000)])
    local.wait_until_drained()
    assert ids(database) == list(range(3000))
    refused = stockade.check(local.config.replace(f"{key} = {most}", f"{key} = {10**9}"))
    assert refused.returncode != 0 and key in refused.stderr and str(most) in refused.stderr


def remote_drain(queue_url, origin):
    return f"""
        [backends.app]
        url = "{origin.url}"
        [[drains]]
        queue = "{queue_url}/123456789012/events"
        backend = "app"
        path = "/sink"
        """


@pytest.mark.parametrize("padding, problem", [
    ("head -c 65000 /dev/zero | tr '\\0' ' '", ""), ("yes", "printed too much"),
    ("exec sleep 600", "did not finish in 30s")], ids=["large", "endless", "stuck"])
def test_the_output_and_time_of_a_credential_process(stockade, origin, tmp_path, padding, problem):
    keys = json.dumps({"Version": 1, "AccessKeyId": "consumer", "SecretAccessKey": "s3cret"})
    (tmp_path / "config").write_text(f"[default]\ncredential_process = echo '{keys}'; {padding}\n")
    origin.on("*", Reply("{}"))
    server = stockade(remote_drain(origin.url, origin),
                      env={"AWS_ACCESS_KEY_ID": "", "AWS_CONFIG_FILE": str(tmp_path / "config")}).cap_memory()
    if problem:
        server.wait_for_log(f"credential_process {problem}")
    else:
        assert "consumer/" in wait_until(lambda: origin.requests)[0].headers["Authorization"]


def test_a_stuck_credential_process_ends_with_the_server(stockade, origin, tmp_path):
    (tmp_path / "config").write_text("[default]\ncredential_process = touch started; exec sleep 600\n")
    server = stockade(remote_drain(origin.url, origin),
                      env={"AWS_ACCESS_KEY_ID": "", "AWS_CONFIG_FILE": str(tmp_path / "config")})
    wait_until((server.folder / "started").exists)
    server.terminate()
    assert server.process.wait(timeout=20) == 0, "well inside the process's own 30 s"


@pytest.mark.parametrize("length", [1900, 100_000])
def test_the_cause_that_goes_with_a_remote_dead_letter(remote, database, length):
    database.execute(f"""
        create table events (id int);
        create function refuse() returns trigger language plpgsql
            as $$ begin raise check_violation using message = repeat('x', {length}); end $$;
        create trigger refuse before insert on events for each row execute function refuse()""")
    remote.start(database.url, 'table = "events"\nmax_retry_age = "1ms"', backlog=[{"id": 1}]).wait_until_drained()
    [cause] = remote.dead_letters().values()
    assert cause.startswith("x" * min(length, 2048)) and len(cause) <= 2048


@pytest.mark.parametrize("size, most", [(200_000, 64 * MIB // 200_000), (1, 20_000)])
def test_what_is_held_of_an_endless_remote_queue(stockade, database, backends, size, most):
    receives = []

    def endless(request):
        if not request.headers["X-Amz-Target"].endswith("ReceiveMessage"):
            return Reply('{"Attributes": {"VisibilityTimeout": "3"}}')
        receives.append(request)
        return Reply(json.dumps({"Messages": [
            {"MessageId": f"{id(request)}-{n}", "ReceiptHandle": "h", "Body": json.dumps({"typo": "x" * size})}
            for n in range(10)]}))

    def renewals():
        return sum("ChangeMessageVisibility" in each.headers["X-Amz-Target"] for each in queue.requests)

    queue = backends.enter_context(Origin())
    queue.on("*", endless)
    database.execute("create table events (id int)")
    stockade(f"""
        [backends.db]
        url = "{database.url}"
        [[drains]]
        queue = "{queue.url}/123456789012/events"
        backend = "db"
        table = "events"
        batch_size = 10000
        """).cap_memory()
    wait_until(lambda: len(receives) * 10 >= most)
    goal = renewals() + len(receives)
    wait_until(lambda: renewals() >= goal, "every lease to be renewed")
    assert len(receives) * 10 < most * 1.125
