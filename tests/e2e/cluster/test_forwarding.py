"""The port on which nodes take each other's calls to queues."""

from e2e.cluster.nodes import Cable
from e2e.cluster.queues import call_head, call_target, first_answer, queue_node, queue_owned_by
from e2e.sqs.helpers import bodies
from support import wait_until
from support.process import free_port


def test_a_call_is_judged_before_its_body_is_read(stockade, database):
    node = queue_node(stockade, database)
    target, size = call_target(database), 50 << 20
    heads = [(call_head(target, size, secret="another secret"), 403),
             (call_head(target, size, signed_length=40), 403),
             (call_head(target, size).replace("Authorization", "Other"), 403),
             (call_head(target.replace("/queues/2/", "/queues/1/"), size), 404),
             (call_head("/queues/2/2/1/1/0", size), 421),
             (call_head(target, size), 100),
             (call_head(target, size), 409)]
    assert [first_answer(node, head).status for head, _ in heads] == [status for _, status in heads]


def test_a_body_that_is_not_sealed_is_refused(stockade, database):
    node = queue_node(stockade, database)
    for serial, body in enumerate(["", "x" * 40], 1):
        head = call_head(call_target(database, serial), len(body)).replace("Expect", "Other")
        assert first_answer(node, head + body).status == 403


def test_the_network_sees_no_message_and_cannot_repeat_a_call(stockade, database, backends):
    port = free_port()
    cable = backends.enter_context(Cable(port))
    owner = queue_node(stockade, database, port, f'advertise = "{cable.address}"')
    queue = queue_owned_by(cable.address, queue_node(stockade, database), database)
    for carried in cable.carried:
        carried.clear()
    queue.send("hush " * 20)
    [call] = [bytes(carried) for carried in cable.carried if carried.startswith(b"POST")]
    assert first_answer(owner, call).status == 409
    assert bodies(queue.receive()) == ["hush " * 20]
    traffic = b"".join(cable.carried)
    assert b"hush" not in traffic and queue.name.encode() not in traffic


def test_a_list_that_a_node_refuses_names_the_cause(stockade, database):
    queues = "".join(f"[queues.q{index}]\n" for index in range(30))
    first, _ = (stockade(f'[store]\nurl = "{database.url}"\n{queues}'
                         f'[cluster]\nlisten = "127.0.0.1:{free_port()}"\nsecret = "{secret}"')
                for secret in ("the first secret", "the second secret"))
    wait_until(lambda: "secret differs" in first.admin.get("/api/queues").text)
