import os
import re
import signal
import ssl
import subprocess
import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from support.client import Endpoint
from support.process import ROOT, Process, free_port
from support.waiting import PATIENCE

_LISTENING = re.compile(r"(\w+) listening on (https?://[\w.:\[\]]+)")
_READY = re.compile(r"\bready\"?}?$", re.MULTILINE)
_RELOAD_OUTCOME = re.compile(r"^.*(?:reloaded|reload (?:failed|refused)).*$", re.MULTILINE | re.IGNORECASE)
_SANITIZER_REPORT = re.compile(r"(?:ERROR|WARNING|SUMMARY): \w+Sanitizer|: runtime error: ")


def binary() -> Path:
    return (ROOT / os.environ.get("STOCKADE_BIN", "build/release/stockade")).resolve()


class Stockade:
    """One `stockade serve`, in a folder of its own. It keeps its ports and its store through restarts.

    `config` is TOML, or None to run on `args` alone. `prefix` is a command that execs the server, such as
    prlimit. `tls` is what clients trust on an https listener.
    """

    gateway: Endpoint
    sqs: Endpoint
    admin: Endpoint

    def __init__(self, folder: Path, config: str | None = "", args: Sequence[str] = (),
                 env: Mapping[str, str] | None = None, prefix: Sequence[str] = (),
                 tls: ssl.SSLContext | None = None) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.config_file = folder / "stockade.toml"
        self.env = dict(env or {})
        self._tls = tls
        self._ports: dict[str, int] = defaultdict(free_port)
        self._command = [*prefix, str(binary()), "serve", *args]
        self._running = False
        if config is not None:
            self.configure(config)
            self._command += ["-c", str(self.config_file)]

    def __enter__(self) -> Self:
        return self if self._running else self.start()

    def __exit__(self, *_: object) -> None:
        self.close()

    def configure(self, config: str) -> None:
        """Writes the file, giving a port to each listener that has no `listen`, or has port 0."""
        text = textwrap.dedent(config) + "\n"
        for name in "gateway", "sqs", "admin":
            header = rf"^[ \t]*\[{name}\].*\n"
            if not re.search(header, text, re.MULTILINE):
                text += f"[{name}]\n"
            up_to_listen = rf"{header}(?:(?![ \t]*\[).*\n)*?[ \t]*listen\s*="
            if not re.search(up_to_listen, text, re.MULTILINE):
                text = re.sub(header, r'\g<0>listen = "127.0.0.1:0"\n', text, flags=re.MULTILINE)
            text = re.sub(rf'({up_to_listen}\s*".*:)0"', rf'\g<1>{self._ports[name]}"', text, flags=re.MULTILINE)
        self.config_file.write_text(text)

    def start(self) -> Self:
        self.process = Process(self._command, self.folder / "stockade.log", self.env)
        self.pid = self.process.pid
        self.process.wait_for(lambda: _READY.search(self.process.log()), "to be ready")
        self._running = True
        for name, url in _LISTENING.findall(self.process.log()):
            on_loopback = url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
            setattr(self, name, Endpoint(on_loopback, self._tls))
        return self

    def send_signal(self, number: int) -> None:
        self.process.send_signal(number)

    def kill(self) -> None:
        self.process.send_signal(signal.SIGKILL)
        self.wait(-signal.SIGKILL)

    def terminate(self) -> None:
        """Sends SIGTERM and returns at once. Follow it with `wait`."""
        self.process.send_signal(signal.SIGTERM)

    def wait(self, expected: int = 0) -> None:
        self._running = False
        code = self.process.wait()
        assert code == expected, f"stockade exited with {code}, not {expected}:\n{self.process.log()[-8000:]}"

    def stop(self) -> None:
        self.terminate()
        self.process.resume()
        self.wait()

    def restart(self, config: str | None = None) -> Self:
        """Stops it gracefully, unless it has been stopped or killed already, and starts it again."""
        if self._running:
            self.stop()
        if config is not None:
            self.configure(config)
        return self.start()

    def reload(self, config: str | None = None) -> str:
        """Sends SIGHUP, and returns the log's line about the outcome."""
        if config is not None:
            self.configure(config)
        start = len(self.log())
        self.process.send_signal(signal.SIGHUP)
        self.process.wait_for(lambda: _RELOAD_OUTCOME.search(self.log(), start), "to reload")
        return str(_RELOAD_OUTCOME.findall(self.log(), start)[0])

    def log(self) -> str:
        """Standard output and error, over all restarts."""
        log_file = self.folder / "stockade.log"
        return log_file.read_text(errors="replace") if log_file.exists() else ""

    def wait_for_log(self, pattern: str) -> None:
        self.process.wait_for(lambda: re.search(pattern, self.process.log()), f"to log {pattern!r}")

    def stats(self) -> Any:
        response = self.admin.get("/stats")
        assert response.status == 200, response
        return response.json()

    def rss(self) -> int:
        return self.process.rss()

    def cap_memory(self, mib: int = 256) -> Self:
        """Taking more than this, from now on, crashes the server and so fails the test."""
        self.process.cap_memory(mib << 20)
        return self

    def descriptors(self) -> int:
        return self.process.descriptors()

    def run(self, *args: object, **options: Any) -> subprocess.CompletedProcess[str]:
        """Another command, in this server's folder and environment."""
        options.setdefault("env", self.env)
        return run_command(self.folder, *args, **options)

    def close(self) -> None:
        """Fails on a crash, an unclean exit or a sanitizer's report."""
        if self._running:
            self.stop()
        assert not _SANITIZER_REPORT.search(self.log()), self.log()


def run_command(folder: Path, *args: object, input: str = "", env: Mapping[str, str] | None = None,
                timeout: float = PATIENCE) -> subprocess.CompletedProcess[str]:
    """Any exit code is returned, but a crash or a sanitizer's report fails."""
    done = subprocess.run([binary(), *map(str, args)], cwd=folder, env={**os.environ, **(env or {})},
                          input=input, capture_output=True, text=True, timeout=timeout)
    assert done.returncode >= 0 and not _SANITIZER_REPORT.search(done.stderr), done
    return done


class Launcher:
    """Starts any number of servers, and runs other commands, under one folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.servers: list[Stockade] = []

    def __call__(self, config: str | None = "", **options: Any) -> Stockade:
        return self.prepare(config, **options).start()

    def prepare(self, config: str | None = "", **options: Any) -> Stockade:
        """A server whose folder and file exist, and which has not been started."""
        self.servers.append(Stockade(self.folder / f"server{len(self.servers) + 1}", config, **options))
        return self.servers[-1]

    def run(self, *args: object, **options: Any) -> subprocess.CompletedProcess[str]:
        return run_command(self.folder, *args, **options)

    def check(self, config: str, **options: Any) -> subprocess.CompletedProcess[str]:
        """`stockade check` on exactly this text."""
        (self.folder / "stockade.toml").write_text(textwrap.dedent(config))
        return self.run("check", "-c", "stockade.toml", **options)
