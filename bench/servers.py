"""Starts the servers that rows of any kind use."""

from collections.abc import Mapping, Sequence

from bench.loads import program
from bench.row import Bench
from support import Process, free_port
from support.process import ROOT


class Server(Process):
    """A process that listens on a port of 127.0.0.1. Use it in a `with`."""

    def __init__(self, bench: Bench, command: Sequence[object], port: int,
                 env: Mapping[str, str] | None = None) -> None:
        super().__init__([str(word) for word in command], bench.new_folder() / "log", env)
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self.wait_for_port(port)


def floor_server(bench: Bench, mode: str, prefix: Sequence[str] = (), **options: object) -> Server:
    """floor/main.cpp lists the modes and their options."""
    port = free_port()
    return Server(bench, [*prefix, *program("bench_floor", mode, port=port, **options)], port)


def node_server(bench: Bench, script: str, env: Mapping[str, str] = {}) -> Server:
    """Runs a script in peers/, which listens on $PORT."""
    port = free_port()
    return Server(bench, ["node", ROOT / "bench/peers" / script], port,
                  {"PORT": str(port), "NODE_ENV": "production", **env})
