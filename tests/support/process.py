import ctypes
import os
import random
import resource
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Self

from support.waiting import PATIENCE, wait_until

ROOT = Path(__file__).resolve().parents[2]

# PostgreSQL and PgBouncer refuse to run as root.
_AS_NOBODY = ["--reuid=nobody", "--regid=nogroup", "--clear-groups"] if os.geteuid() == 0 else []

# The kernel signals a child when the thread that started it ends, so one lasting thread starts them all.
_parent_thread = ThreadPoolExecutor(1)
_port_claims: list[socket.socket] = []


def raise_descriptor_limit() -> None:
    _, ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (ceiling, ceiling))


def free_port() -> int:
    """A port that stays ours while its server restarts: it lies below those that the kernel hands out, and
    a named socket claims it against parallel runs."""
    while True:
        port = random.SystemRandom().randrange(12000, 32000)
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0stockade-test-port-{port}")
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            claim.close()
            continue
        _port_claims.append(claim)
        return port


def accepts_connections(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def unprivileged_folder() -> Path:
    """A new folder for an `unprivileged` process. The caller removes it."""
    folder = Path(tempfile.mkdtemp(prefix="stockade-"))
    if _AS_NOBODY:
        shutil.chown(folder, "nobody")
    return folder


def _stat_fields(stat: Path) -> list[str]:
    """Those after the name: the state, the parent, and so on."""
    return stat.read_text().rpartition(")")[2].split()


class Process:
    """A child that writes to a log file, and does not outlive us."""

    def __init__(self, command: Sequence[str | Path], log_file: Path, env: Mapping[str, str] | None = None,
                 unprivileged: bool = False) -> None:
        self.name = Path(command[0]).name
        self._log_file = log_file
        wrapped = ["setpriv", *(_AS_NOBODY if unprivileged else []), "--pdeathsig=TERM", *map(str, command)]
        with log_file.open("ab") as log:
            self._log_start = log.tell()
            self._child = _parent_thread.submit(lambda: subprocess.Popen(
                wrapped, cwd=log_file.parent, env={**os.environ, **(env or {})}, stdin=subprocess.DEVNULL,
                stdout=log, stderr=log)).result()
        self.pid = self._child.pid

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def log(self) -> str:
        return self._log_file.read_bytes()[self._log_start:].decode(errors="replace")

    def exit_code(self) -> int | None:
        """None while it runs; negative for a signal."""
        return self._child.poll()

    def wait_for(self, condition: Callable[[], object], what: str) -> None:
        """Like wait_until, but fails at once, with the log, if the process ends."""
        wait_until(lambda: self.exit_code() is not None or condition(), f"{self.name} {what}")
        assert self.exit_code() is None or condition(), \
            f"{self.name} exited with {self.exit_code()}; expected it {what}:\n{self.log()}"

    def wait_for_port(self, port: int) -> Self:
        self.wait_for(lambda: accepts_connections(port), f"to listen on port {port}")
        return self

    def send_signal(self, number: int) -> None:
        self._child.send_signal(number)

    def pause(self) -> None:
        """Returns once every thread has stopped, which on a busy machine is well after the signal."""
        def is_stopped() -> bool:
            with suppress(FileNotFoundError, ProcessLookupError):
                return all(_stat_fields(stat)[0] == "T" for stat in Path(f"/proc/{self.pid}/task").glob("*/stat"))
            return False

        self.send_signal(signal.SIGSTOP)
        self.wait_for(is_stopped, "to pause")

    def resume(self) -> None:
        self.send_signal(signal.SIGCONT)

    def wait(self, timeout: float = PATIENCE) -> int:
        """Kills it if it has not ended in time."""
        try:
            return self._child.wait(timeout)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.wait()
            raise AssertionError(f"{self.name} did not end in {timeout:g} s:\n{self.log()}") from None

    def stop(self, number: int = signal.SIGTERM) -> int:
        self.send_signal(number)
        self.resume()
        return self.wait()

    def family(self) -> list[int]:
        """Its id, and those of its descendants."""
        parents = {}
        for stat in Path("/proc").glob("[0-9]*/stat"):
            try:
                parents[int(stat.parent.name)] = int(_stat_fields(stat)[1])
            except OSError:
                continue
        members = [self.pid]
        for member in members:
            members.extend(pid for pid, parent in parents.items() if parent == member)
        return members

    def cpu_seconds(self) -> float:
        """User and system time of every thread, over the family."""
        total = 0.0
        for pid in self.family():
            clock = ctypes.c_int()
            if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0:
                total += time.clock_gettime(clock.value)
        return total

    def rss(self) -> int:
        """Resident bytes, over the family."""
        return self._memory("VmRSS:")

    def peak_rss(self) -> int:
        return self._memory("VmHWM:")

    def cap_memory(self, more: int) -> None:
        """From now on the kernel refuses it memory beyond `more` bytes over what it has mapped."""
        limit = self._memory("VmData:") + more
        resource.prlimit(self.pid, resource.RLIMIT_DATA, (limit, limit))

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def _memory(self, field: str) -> int:
        lines = Path(f"/proc/{self.pid}/status").read_text().split("\n")
        for pid in self.family()[1:]:
            # A descendant may end at any moment.
            with suppress(FileNotFoundError, ProcessLookupError):
                lines += Path(f"/proc/{pid}/status").read_text().split("\n")
        return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))
