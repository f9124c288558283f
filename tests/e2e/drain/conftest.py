from contextlib import closing

import pytest

from e2e.drain.rig import Rig


@pytest.fixture
def local(stockade):
    return Rig(stockade, remote=False)


@pytest.fixture
def remote(stockade):
    return Rig(stockade, remote=True)


@pytest.fixture(params=["local", "remote"])
def rig(request, stockade):
    return Rig(stockade, remote=request.param == "remote")


@pytest.fixture
def gated(database):
    """A table `events` whose inserts wait until the test calls what this gives."""
    database.execute("""
        create table events (id int, arrival serial);
        create function pass_gate() returns trigger language plpgsql
            as 'begin perform pg_advisory_xact_lock_shared(1); return new; end';
        create trigger gate before insert on events for each row execute function pass_gate()""")
    with closing(database.connect()) as connection:
        connection.cursor().execute("select pg_advisory_lock(1)")
        yield connection.close
