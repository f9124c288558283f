import json
import socket
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from http.client import responses as reasons
from typing import IO, Any, Self

from support.client import Endpoint
from support.message import Fields, Headers, read_body, read_head, to_bytes
from support.process import free_port
from support.tls import Certificate
from support.waiting import PATIENCE, wait_until


@dataclass
class Request:
    method: str
    target: str
    headers: Headers
    body: bytes
    # For a handler that takes the connection over.
    socket: socket.socket
    stream: IO[bytes]

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    def json(self) -> Any:
        return json.loads(self.body)


@dataclass
class Reply:
    """An iterator as `body` is sent piece by piece: chunked, unless `headers` has a Content-Length."""

    body: bytes | str | Iterator[bytes] = b""
    status: int = 200
    headers: Fields = ()


# Bytes go out as they are and None sends nothing; either then closes the connection.
Answer = Reply | bytes | None
Script = Answer | Callable[[Request], Answer]


class Gate:
    """A script that holds each request until the test opens it, and then follows `then`."""

    def __init__(self, then: Script = Reply("ok")) -> None:
        self.then = then
        self.arrived = 0
        self._passes = 0.0
        self._changed = threading.Condition()

    def __call__(self, request: Request) -> Answer:
        self.wait()
        return self.then(request) if callable(self.then) else self.then

    def wait(self) -> None:
        """For use inside a handler or a body's generator."""
        with self._changed:
            self.arrived += 1
            turn = self.arrived
            self._changed.wait_for(lambda: self._passes >= turn, 2 * PATIENCE)

    def wait_for_arrivals(self, count: int = 1) -> None:
        wait_until(lambda: self.arrived >= count, f"{count} requests at the gate")

    def open(self, count: float = float("inf")) -> None:
        """Lets `count` more through, in order of arrival; by default, all from now on."""
        with self._changed:
            self._passes += count
            self._changed.notify_all()


class Origin(Endpoint):
    """An HTTP server that follows scripts, with a thread for each connection, so handlers may block.

    A request counts towards `active` and `peak` from its arrival until just before the last of its reply
    goes out, so a client that waits for replies is never seen to overlap them.
    """

    def __init__(self, certificate: Certificate | None = None) -> None:
        super().__init__(f"{'https' if certificate else 'http'}://127.0.0.1:{free_port()}",
                         certificate.client_context() if certificate else None)
        self.requests: list[Request] = []
        self.errors: list[str] = []
        self.connections = self.active = self.peak = 0
        self._server_tls = certificate.server_context() if certificate else None
        self._scripts: dict[str, Script] = {"*": Reply("ok")}
        self._sockets: set[socket.socket] = set()
        self._lock = threading.Lock()
        self.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        assert not self.errors, f"a handler of the origin failed:\n{self.errors[0]}"

    def on(self, path: str, script: Script) -> None:
        """Sets the script for a path, or with "*" for all the others."""
        self._scripts[path] = script

    def gate(self, path: str = "*", then: Script = Reply("ok")) -> Gate:
        gate = self._scripts[path] = Gate(then)
        return gate

    def count(self, path: str | None = None) -> int:
        return sum(path in (None, request.path) for request in self.requests)

    def start(self) -> None:
        listener = socket.create_server((self.host, self.port), backlog=4096)
        self._sockets.add(listener)
        threading.Thread(target=self._accept, args=(listener,), daemon=True).start()

    def stop(self) -> None:
        """Refuses new connections and breaks the open ones. `start` resumes on the same port."""
        for each in list(self._sockets):
            with suppress(OSError):
                socket.socket.shutdown(each, socket.SHUT_RDWR)

    def _accept(self, listener: socket.socket) -> None:
        with listener, suppress(OSError):
            while True:
                peer, _ = listener.accept()
                self.connections += 1
                peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if self._server_tls:
                    peer = self._server_tls.wrap_socket(peer, server_side=True, do_handshake_on_connect=False)
                self._sockets.add(peer)
                threading.Thread(target=self._serve, args=(peer,), daemon=True).start()

    def _serve(self, peer: socket.socket) -> None:
        with peer, peer.makefile("rb") as stream:
            try:
                while self._exchange(peer, stream):
                    pass
            except OSError:
                pass
            except Exception:
                self.errors.append(traceback.format_exc())
        self._sockets.discard(peer)

    def _exchange(self, peer: socket.socket, stream: IO[bytes]) -> bool:
        request_line, headers = read_head(stream)
        method, target, _ = request_line.split(" ")
        body = b"".join(read_body(stream, headers, until_close=False))
        request = Request(method, target, headers, body, peer, stream)
        with self._lock:
            self.requests.append(request)
            self.active += 1
            self.peak = max(self.peak, self.active)
        try:
            script = self._scripts.get(request.path, self._scripts["*"])
            answer = script(request) if callable(script) else script
            ending = _send_all_but_ending(request, answer) if isinstance(answer, Reply) else answer or b""
        finally:
            with self._lock:
                self.active -= 1
        peer.sendall(ending)
        return isinstance(answer, Reply) and "close" not in Headers(answer.headers).get("Connection", "")


def _send_all_but_ending(request: Request, reply: Reply) -> bytes:
    headers = Headers(reply.headers)
    status_line = f"HTTP/1.1 {reply.status} {reasons.get(reply.status, 'Unknown')}"
    if reply.status in (204, 304):
        return headers.encode(status_line)
    if isinstance(reply.body, bytes | str):
        body = to_bytes(reply.body)
        headers.add_default("Content-Length", len(body))
        return headers.encode(status_line) + (b"" if request.method == "HEAD" else body)
    if chunked := "Content-Length" not in headers:
        headers.add_default("Transfer-Encoding", "chunked")
    if request.method == "HEAD":
        return headers.encode(status_line)
    request.socket.sendall(headers.encode(status_line))
    for piece in filter(None, reply.body):
        request.socket.sendall(b"%x\r\n%b\r\n" % (len(piece), piece) if chunked else piece)
    return b"0\r\n\r\n" if chunked else b""
