import itertools
import shutil
import signal
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import psycopg2

from support.process import Process, free_port, unprivileged_folder
from support.tls import Certificate


def postgres_program(name: str) -> Path:
    return max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), key=lambda path: float(path.parts[4]))


@dataclass(frozen=True)
class Database:
    """Every role is trusted, so `dataclasses.replace(database, user=...)` logs in as another."""

    port: int
    name: str
    user: str = "postgres"

    @property
    def url(self) -> str:
        return f"postgres://{self.user}@127.0.0.1:{self.port}/{self.name}"

    def connect(self) -> Any:
        """A psycopg2 connection in autocommit mode."""
        connection = psycopg2.connect(self.url)
        connection.autocommit = True
        return connection

    def execute(self, sql: str, params: Sequence[object] | None = None) -> list[tuple[Any, ...]]:
        """Runs on a new connection, and returns the last statement's rows."""
        with closing(self.connect()) as connection, connection.cursor() as cursor:
            cursor.execute(sql, params)
            return list(cursor) if cursor.description else []

    def value(self, sql: str, params: Sequence[object] | None = None) -> Any:
        return self.execute(sql, params)[0][0]


class Postgres:
    """A throwaway cluster. Keyword arguments are server settings; fsync is off unless they say otherwise."""

    def __init__(self, certificate: Certificate | None = None, **settings: object) -> None:
        self.port = free_port()
        self.folder = unprivileged_folder()
        self.admin = Database(self.port, "postgres")
        self.settings = {"port": self.port, "listen_addresses": "127.0.0.1", "unix_socket_directories": "",
                         "fsync": "off", "max_connections": 200, **settings}
        self._numbers = itertools.count(1)
        initdb = Process([postgres_program("initdb"), "--pgdata=data", "--username=postgres", "--auth=trust",
                          "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync"], self.folder / "log",
                         env={"TZ": "UTC"}, unprivileged=True)
        assert initdb.wait() == 0, initdb.log()
        if certificate:
            for source, name in (certificate.file, "server.crt"), (certificate.key_file, "server.key"):
                shutil.chown(shutil.copy(source, self.folder / "data" / name), self.folder.stat().st_uid)
            self.settings["ssl"] = "on"
        self.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.crash()
        shutil.rmtree(self.folder)

    def start(self) -> None:
        options = [f"--{name}={value}" for name, value in self.settings.items()]
        self.process = Process([postgres_program("postgres"), "-D", "data", *options], self.folder / "log",
                               unprivileged=True)
        self.process.wait_for(lambda: "ready to accept" in self.process.log(), "to accept connections")

    def stop(self) -> None:
        """A fast shutdown: sessions are ended with an error."""
        self.process.stop(signal.SIGINT)

    def crash(self) -> None:
        """An immediate shutdown: the next start recovers from the WAL."""
        self.process.stop(signal.SIGQUIT)

    def restart(self) -> None:
        self.stop()
        self.start()

    def create_database(self) -> Database:
        database = Database(self.port, f"test_{next(self._numbers)}")
        self.admin.execute(f"create database {database.name}")
        return database

    def drop_database(self, database: Database) -> None:
        self.admin.execute(f"drop database if exists {database.name} with (force)")


class PgBouncer:
    """In transaction mode, in front of one database. Keyword arguments are its settings."""

    def __init__(self, behind: Database, **settings: object) -> None:
        self.database = Database(free_port(), behind.name)
        self.url = self.database.url
        self.folder = unprivileged_folder()
        settings = {"listen_addr": "127.0.0.1", "listen_port": self.database.port, "unix_socket_dir": "",
                    "auth_type": "any", "pool_mode": "transaction", **settings}
        (self.folder / "pgbouncer.ini").write_text("\n".join([
            "[databases]", f"{behind.name} = host=127.0.0.1 port={behind.port} user={behind.user}",
            "[pgbouncer]", *(f"{name} = {value}" for name, value in settings.items()), ""]))
        self.process = Process(["/usr/sbin/pgbouncer", "pgbouncer.ini"], self.folder / "log",
                               unprivileged=True).wait_for_port(self.database.port)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.stop(signal.SIGKILL)
        shutil.rmtree(self.folder)
