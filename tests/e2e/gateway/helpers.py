import socket
import struct

from support import Herd, Reply, encode_request, wait_until


def shield_config(origin, route="", backend="", rest=""):
    return f"""
        {rest}
        [backends.app]
        url = "{origin.url}"
        {backend}
        [[routes]]
        path = "/*"
        backend = "app"
        {route}
    """


def cached(body="ok", control="max-age=600", status=200, **headers):
    fields = {name.replace("_", "-"): value for name, value in headers.items()}
    return Reply(body, status, {"Cache-Control": control, **fields})


def numbered(origin, **options):
    """Each reply's body is the count of requests so far."""
    return lambda request: cached(str(origin.count()), **options)


def wait_for_stat(server, name, value):
    wait_until(lambda: server.stats()[name] == value, f"{name} to be {value}")


def joined_herd(server, gate, requests):
    """Holds the first fetch until all the other clients have joined it, and returns every answer."""
    with Herd(server.gateway, requests) as clients:
        gate.wait_for_arrivals(1)
        wait_for_stat(server, "waiters", len(requests) - 1)
        gate.open()
        return clients.responses()


def get_with(header, value, path="/"):
    return encode_request("GET", path, {header: value})


def get_backend_stats(server):
    return server.stats()["backends"]["app"]


def reset_connection(request):
    request.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def one_event_until(gate):
    def events():
        yield b"data: 1\n\n"
        gate.wait()

    return lambda _: Reply(events(), headers={"Content-Type": "text/event-stream"})
