"""Other tests are only as good as these helpers' ability to count, and to fail."""

import tomllib

import psycopg2
import pytest

from support import Herd, Origin, Reply, Stockade, statuses


def test_origin_counts_requests_and_their_overlap(origin):
    gate = origin.gate("/held", Reply("late", 201))
    with Herd(origin, ["/held"] * 20) as clients:
        gate.wait_for_arrivals(20)
        gate.open()
        assert statuses(clients.responses()) == {201: 20}
    assert origin.get("/other").text == "ok"
    assert (origin.count(), origin.count("/held"), origin.peak, origin.active) == (21, 20, 20, 0)


def test_a_body_that_is_cut_short_is_an_error(origin):
    origin.on("/", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort")
    with pytest.raises(ConnectionError):
        origin.get("/")


def test_origin_restarts_on_its_port(certificate):
    with Origin(certificate) as origin:
        origin.on("/", lambda request: Reply(iter([request.body, b"!"])))
        origin.stop()
        with pytest.raises(ConnectionRefusedError):
            origin.get("/")
        origin.start()
        assert origin.post("/", "hello").text == "hello!"


def test_postgres_keeps_its_rows_through_a_crash(private_postgres):
    database = private_postgres.create_database()
    database.execute("create table t as select 7 as n")
    private_postgres.crash()
    with pytest.raises(psycopg2.OperationalError):
        database.connect()
    private_postgres.start()
    assert database.value("select n from t") == 7


def test_pooler_and_redis_answer(database, pgbouncer, redis):
    assert pgbouncer.database.value("select current_database()") == database.name
    assert redis.command("ping") == "PONG"


def test_listeners_get_lasting_ports(tmp_path):
    server = Stockade(tmp_path, '[gateway]\nthreads = 1\n[admin]\nlisten = "[::1]:0"')
    first = tomllib.loads(server.config_file.read_text())
    server.configure('[sqs]\nlisten = "127.0.0.1:20"')
    second = tomllib.loads(server.config_file.read_text())
    assert first["gateway"] == {"threads": 1, **second["gateway"]}
    assert first["admin"]["listen"] == second["admin"]["listen"].replace("127.0.0.1", "[::1]")
    assert second["sqs"]["listen"] == "127.0.0.1:20"


@pytest.mark.parametrize("on_sigterm", ["exit 3", "kill -KILL $$", "echo ERROR: LeakSanitizer; exit 0"])
def test_a_bad_ending_fails_the_test(tmp_path, on_sigterm):
    stand_in = f"trap '{on_sigterm}' TERM; echo ready; while sleep 0.01; do :; done"
    server = Stockade(tmp_path, prefix=["sh", "-c", stand_in]).start()
    with pytest.raises(AssertionError):
        server.close()
