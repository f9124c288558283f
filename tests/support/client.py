import json
import socket
import ssl
import struct
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlsplit

from support.message import Fields, Headers, read_body, read_head, to_bytes
from support.waiting import PATIENCE


@dataclass
class Response:
    status: int
    headers: Headers
    body: bytes = b""

    @property
    def text(self) -> str:
        return self.body.decode()

    def json(self) -> Any:
        return json.loads(self.body)


_to_json = json.dumps


def encode_request(method: str, target: str, headers: Fields = (), body: bytes | str | None = None,
                   json: Any = None, host: str = "localhost") -> bytes:
    fields = Headers(headers)
    fields.add_default("Host", host)
    if json is not None:
        body = _to_json(json)
        fields.add_default("Content-Type", "application/json")
    content = to_bytes(body or b"")
    if body is not None and "Transfer-Encoding" not in fields:
        fields.add_default("Content-Length", len(content))
    return fields.encode(f"{method} {target} HTTP/1.1") + content


class Endpoint:
    """An HTTP server's address. Each request takes a new connection."""

    def __init__(self, url: str, tls: ssl.SSLContext | None = None) -> None:
        parts = urlsplit(url)
        assert parts.hostname and parts.port, f"{url} needs a host and a port"
        self.url, self.address, self.host, self.port = url, parts.netloc, parts.hostname, parts.port
        self.secure = parts.scheme == "https"
        self.tls = tls

    def __str__(self) -> str:
        return self.url

    def connect(self, source: str | None = None) -> "Connection":
        """`source` is another loopback address, such as 127.0.0.2, to come from."""
        return Connection(self, source)

    def request(self, method: str, target: str, headers: Fields = (), body: bytes | str | None = None,
                json: Any = None) -> Response:
        with self.connect() as connection:
            return connection.request(method, target, headers, body, json)

    def get(self, target: str, headers: Fields = ()) -> Response:
        return self.request("GET", target, headers)

    def post(self, target: str, body: bytes | str = b"", headers: Fields = (), json: Any = None) -> Response:
        return self.request("POST", target, headers, body, json)


class Connection:
    """One socket, for whole requests or for raw bytes."""

    def __init__(self, endpoint: Endpoint, source: str | None = None) -> None:
        self._host = endpoint.address
        self.socket = socket.create_connection((endpoint.host, endpoint.port), PATIENCE,
                                               (source, 0) if source else None)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if endpoint.secure:
            context = endpoint.tls or ssl.create_default_context()
            self.socket = context.wrap_socket(self.socket, server_hostname=endpoint.host)
        self.stream = self.socket.makefile("rb")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def send(self, raw: bytes | str) -> None:
        self.socket.sendall(to_bytes(raw))

    def send_request(self, method: str, target: str, headers: Fields = (), body: bytes | str | None = None,
                     json: Any = None) -> None:
        self.send(encode_request(method, target, headers, body, json, self._host))

    def request(self, method: str, target: str, headers: Fields = (), body: bytes | str | None = None,
                json: Any = None) -> Response:
        self.send_request(method, target, headers, body, json)
        return self.read_response(head_only=method == "HEAD")

    def read_response(self, head_only: bool = False) -> Response:
        """The next response, which may be a 1xx. After `head_only`, `read_body` can stream the rest."""
        status_line, headers = read_head(self.stream)
        response = Response(int(status_line.split()[1]), headers)
        if not head_only and response.status >= 200 and response.status not in (204, 304):
            response.body = b"".join(self.read_body(response))
        return response

    def read_body(self, response: Response) -> Iterator[bytes]:
        return read_body(self.stream, response.headers, until_close=True)

    def read_until_closed(self) -> bytes:
        """All that is left, once the server has closed or reset the connection."""
        received = b""
        try:
            while piece := self.stream.read1():
                received += piece
        except ConnectionResetError:
            pass
        return received

    def close(self) -> None:
        self.stream.close()
        self.socket.close()

    def reset(self) -> None:
        """Hangs up abruptly, which also leaves no port in TIME_WAIT."""
        if self.socket.fileno() >= 0:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()


class Herd:
    """A connection for each request: all are opened, and then all the requests are sent.

    A request is a path to GET, or bytes from `encode_request`. Answers wait in the kernel until `responses`
    reads them, so 10,000 clients need no threads, and a test can look at the server while they wait.
    """

    def __init__(self, endpoint: Endpoint, requests: Iterable[str | bytes]) -> None:
        self._requests = [encode_request("GET", each, host=endpoint.address) if isinstance(each, str) else each
                          for each in requests]
        self.connections = [endpoint.connect() for _ in self._requests]
        self.send()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def send(self) -> None:
        """Call it again after `responses` for another wave on the same connections."""
        for connection, request in zip(self.connections, self._requests):
            connection.send(request)

    def responses(self) -> list[Response]:
        return [connection.read_response() for connection in self.connections]

    def close(self) -> None:
        for connection in self.connections:
            connection.reset()


def herd(endpoint: Endpoint, requests: Iterable[str | bytes]) -> list[Response]:
    with Herd(endpoint, requests) as clients:
        return clients.responses()


def statuses(responses: Iterable[Response]) -> Counter[int]:
    return Counter(response.status for response in responses)
