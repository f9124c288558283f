from contextlib import ExitStack

import pytest

from support import Launcher, Origin, PgBouncer, Postgres, Redis, make_certificate
from support.aws import isolate_environment
from support.process import raise_descriptor_limit

isolate_environment()
raise_descriptor_limit()


@pytest.fixture
def backends():
    """Holds the servers that Stockade talks to. `stockade` depends on it so that they stop last."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def stockade(tmp_path, backends):
    """`stockade(toml)` starts a server; `stockade.run(...)` and `stockade.check(toml)` run commands."""
    launcher = Launcher(tmp_path)
    yield launcher
    with ExitStack() as stack:
        for server in launcher.servers:
            stack.callback(server.close)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed and (launcher := getattr(item, "funcargs", {}).get("stockade")):
        report.sections += [(f"Log in {server.folder}", server.log()[-4000:]) for server in launcher.servers]


@pytest.fixture
def origin(backends):
    return backends.enter_context(Origin())


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="session")
def postgres():
    """Shared by this worker's tests: leave it running, and its settings alone."""
    with Postgres() as server:
        yield server


@pytest.fixture
def database(postgres, backends):
    fresh = postgres.create_database()
    backends.callback(postgres.drop_database, fresh)
    return fresh


@pytest.fixture
def private_postgres(backends):
    """For a test that stops or reconfigures the server."""
    return backends.enter_context(Postgres())


@pytest.fixture
def pgbouncer(database, backends):
    return backends.enter_context(PgBouncer(database))


@pytest.fixture
def redis(tmp_path, backends):
    return backends.enter_context(Redis(tmp_path))
