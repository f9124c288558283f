import signal
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self

from support.process import Process, free_port


class Redis:
    """Keyword arguments are server settings. Unless they say otherwise, it restarts empty."""

    def __init__(self, folder: Path, env: Mapping[str, str] | None = None, **settings: object) -> None:
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self._folder = folder
        self._env = env
        self._settings = {"bind": "127.0.0.1", "port": self.port, "save": "", **settings}
        self.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        options = [word for name, value in self._settings.items()
                   for word in (f"--{name.replace('_', '-')}", str(value))]
        self.process = Process(["redis-server", *options], self._folder / "redis.log", self._env)
        self.process.wait_for(lambda: "Ready to accept" in self.process.log(), "to accept connections")

    def stop(self) -> None:
        self.process.stop(signal.SIGKILL)

    def command(self, *words: object) -> str:
        return subprocess.check_output(["redis-cli", "-p", str(self.port), *map(str, words)], text=True).strip()

    def commands(self, lines: Iterable[str]) -> None:
        subprocess.run(["redis-cli", "-p", str(self.port), "--pipe"], check=True, capture_output=True,
                       text=True, input="".join(f"{line}\r\n" for line in lines))
