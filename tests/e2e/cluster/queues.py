import hmac

from e2e.sqs.helpers import JsonClient, Queue
from support import Endpoint, wait_until
from support.process import free_port

SECRET = "the-cluster-secret"


def queue_node(stockade, database, port=None, cluster="", store="", secret=SECRET):
    port = port or free_port()
    node = stockade(f"""
        [store]
        url = "{database.url}"
        {store}
        [cluster]
        listen = "127.0.0.1:{port}"
        secret = "{secret}"
        queue_lease = "20s"
        {cluster}
    """)
    node.cluster = Endpoint(f"http://127.0.0.1:{port}")
    return node


def queue_owned_by(address, through, database):
    """A new queue, whose calls `through` has to forward to `address`."""
    wait_until(lambda: through.stats()["queue_cluster"]["nodes"] == 2)

    def attempt():
        queue = Queue.create(JsonClient(through))
        owner = database.value("select address from stockade_queues.queues join stockade_queues.nodes"
                               " on id = owner where name = %s", [queue.name])
        return queue if owner == address else None

    return wait_until(attempt)


def call_head(target, length, secret=SECRET, signed_length=None):
    key = hmac.digest(secret.encode(), b"stockade queues: names", "sha256")
    digest = hmac.digest(key, f"{target} {signed_length or length}".encode(), "sha256")[:16].hex()
    return (f"POST {target} HTTP/1.1\r\nHost: node\r\nAuthorization: Stockade {digest}\r\n"
            f"Content-Length: {length}\r\nExpect: 100-continue\r\n\r\n")


def call_target(database, serial=1):
    """Of a call to the only node."""
    return f"/queues/2/{database.value('select id from stockade_queues.nodes') % 2**64}/1/{serial}/0"


def first_answer(node, request):
    with node.cluster.connect() as connection:
        connection.send(request)
        return connection.read_response()
