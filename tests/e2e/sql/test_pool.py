import time
from dataclasses import replace

from e2e.sql.helpers import Relay, active_queries, advisory_lock, backend_stats, config, route
from support import Herd, Postgres, herd, in_background, make_certificate, statuses, wait_until

ECHO = route("/echo/{n}", "select $1::int n", "n", returns="one")
PID = route("/pid", "select pg_backend_pid() pid", returns="one")


def test_b1_limit_falls_when_everything_times_out(stockade, database):
    server = stockade(config(database.url, timeout="100ms"))
    assert statuses(herd(server.gateway, [f"/hold/{n}" for n in range(3)])) == {200: 3}
    with advisory_lock(database):
        assert set(statuses(herd(server.gateway, [f"/hold/{n}" for n in range(30)]))) == {504}
    stats = backend_stats(server)
    assert stats["limit"] <= 4 and not stats["circuit_open"]


def test_b4_timed_out_queries_really_stop(stockade, database):
    server = stockade(config(database.url, route("/slow/{n}", "select pg_sleep(30), $1::int", "n"),
                             max_concurrency=4, timeout="200ms", max_wait="1m", adaptive=False))
    answers = in_background(herd, server.gateway, [f"/slow/{n}" for n in range(20)])
    peak = 0
    while not answers.done():
        peak = max(peak, active_queries(database, "pg_sleep"))
    assert statuses(answers.result()) == {504: 20}
    assert 1 <= peak <= 4
    wait_until(lambda: active_queries(database, "pg_sleep") == 0, timeout=15)


def test_a_query_that_shrugs_off_its_timeout_is_cancelled(stockade, database):
    database.execute("""create function stubborn() returns void language plpgsql as
        $$begin begin perform pg_sleep(50); exception when query_canceled then perform pg_sleep(50); end; end$$""")
    server = stockade(config(database.url, route("/stubborn", "select stubborn()"), timeout="200ms"))
    assert server.gateway.get("/stubborn").status == 504
    wait_until(lambda: active_queries(database, "stubborn") == 0, timeout=20)


def test_b5_a_late_cancel_spares_the_next_query(stockade, database, backends):
    relay = backends.enter_context(Relay(database))
    server = stockade(config(relay.url, ECHO, max_concurrency=1))
    assert server.gateway.get("/echo/1").status == 200

    server.reload(config(relay.url, ECHO, max_concurrency=1, timeout="100ms"))
    relay.answers_flow.clear()
    relay.cancels_flow.clear()
    assert server.gateway.get("/echo/2").status == 504
    wait_until(lambda: relay.cancels_seen)
    assert backend_stats(server)["in_use"] == 1, "the permit is held until the server is done"
    relay.answers_flow.set()

    server.reload(config(relay.url, ECHO, max_concurrency=1, timeout="1m"))
    with advisory_lock(database):
        following = in_background(server.gateway.get, "/hold/1")
        wait_until(lambda: database.value("select count(*) from pg_locks where not granted"))
        relay.cancels_flow.set()
        wait_until(lambda: relay.cancels_delivered == relay.cancels_seen)
    assert following.result().status == 200


def test_b6_a_restart_is_met_with_single_probes(stockade, private_postgres):
    server = stockade(config(private_postgres.admin.url, route("/n/{n}", "select $1::int, pg_sleep(0.02)", "n")))

    def wave():
        return statuses(herd(server.gateway, [f"/n/{n}" for n in range(40)]))

    assert wave() == {200: 40}
    during = in_background(wave)
    private_postgres.stop()
    assert set(during.result()) <= {200, 503}
    wait_until(lambda: wave() == {503: 40} and backend_stats(server)["circuit_open"])

    before, started, refused = backend_stats(server)["connects"], time.monotonic(), 0
    while time.monotonic() < started + 1.5:
        refused += wave()[503]
    # Probes are at least 100 ms apart.
    assert backend_stats(server)["connects"] - before <= 1 + 10 * (time.monotonic() - started) < refused
    assert "Retry-After" in server.gateway.get("/n/1").headers

    private_postgres.start()
    wait_until(lambda: wave() == {200: 40})
    assert backend_stats(server)["peak_in_use"] <= 10


def test_reads_and_writes_wait_for_a_restart(stockade, private_postgres):
    private_postgres.admin.execute("create table events (id int)")
    write = route("/events/{id}", "insert into events values ($1)", "id", method="POST")
    server = stockade(config(private_postgres.admin.url, ECHO, write, max_wait="1m"))
    assert server.gateway.get("/echo/0").status == 200
    private_postgres.stop()
    wait_until(lambda: backend_stats(server)["connections"] == 0)
    waiting = [in_background(server.gateway.get, f"/echo/{n}") for n in range(20)]
    waiting += [in_background(server.gateway.post, f"/events/{n}") for n in range(20)]
    wait_until(lambda: backend_stats(server)["circuit_open"])
    private_postgres.start()
    assert statuses(each.result() for each in waiting) == {200: 20, 204: 20}
    assert private_postgres.admin.value("select count(*) from events") == 20


def test_it_starts_while_the_database_is_down(stockade, private_postgres):
    private_postgres.stop()
    server = stockade(config(private_postgres.admin.url.replace("@", ":hunter2@"), ECHO))
    refused = server.gateway.get("/echo/1")
    assert refused.status == 503 and str(private_postgres.port) not in refused.text
    private_postgres.start()
    wait_until(lambda: server.gateway.get("/echo/1").status == 200)
    assert "hunter2" not in server.log()


def test_a_read_survives_the_loss_of_its_connection_and_a_write_is_not_repeated(stockade, database):
    database.execute("create sequence attempts")
    write = route("/write", "select nextval('attempts'), pg_advisory_xact_lock_shared(1)", method="POST")
    server = stockade(config(database.url, write))
    with advisory_lock(database):
        read, written = in_background(server.gateway.get, "/hold/1"), in_background(server.gateway.post, "/write")
        blocked = "from pg_locks where not granted"
        wait_until(lambda: database.value(f"select count(*) {blocked}") == 2)
        database.execute(f"select pg_terminate_backend(pid, 10000) {blocked}")
    assert (read.result().status, written.result().status) == (200, 503)
    assert database.value("select last_value from attempts") == 1


def test_fewer_slots_than_permits_refuse_nobody(stockade, database):
    limited = replace(database, user=f"limited_{database.name}")
    database.execute(f"create role {limited.user} login connection limit 2")
    server = stockade(config(limited.url, route("/n/{n}", "select $1::int, pg_sleep(0.02)", "n")))
    assert statuses(herd(server.gateway, [f"/n/{n}" for n in range(40)])) == {200: 40}


def test_writes_resume_when_the_database_is_writable_again(stockade, database, postgres):
    database.execute("create table t (n int)")
    postgres.admin.execute(f"alter database {database.name} set default_transaction_read_only = on")
    server = stockade(config(database.url, route("/t", "insert into t values (1)", method="POST")))
    assert server.gateway.post("/t").status == 503
    postgres.admin.execute(f"alter database {database.name} reset default_transaction_read_only")
    # Each connection that was opened meanwhile fails once, and is retired.
    assert any(server.gateway.post("/t").status == 204 for _ in range(4))


def test_connections_are_retired(stockade, database):
    server = stockade(config(database.url, PID, connection_lifetime="1s"))
    first = server.gateway.get("/pid").json()
    wait_until(lambda: backend_stats(server)["connections"] == 0)
    assert server.gateway.get("/pid").json() != first


def test_waiting_work_is_dropped_when_its_clients_leave(stockade, database):
    server = stockade(config(database.url, ECHO, max_concurrency=1, max_wait="1m"))
    with advisory_lock(database):
        holder = in_background(server.gateway.get, "/hold/1")
        wait_until(lambda: backend_stats(server)["in_use"])
        with Herd(server.gateway, [f"/echo/{n}" for n in range(20)]):
            wait_until(lambda: backend_stats(server)["waiting"] == 20)
        wait_until(lambda: backend_stats(server)["withdrawn"] == 20)
    assert holder.result().status == 200
    assert backend_stats(server)["operations"] == 1


def test_tls_proves_the_servers_name(stockade, certificate, backends, tmp_path):
    url = backends.enter_context(Postgres(certificate)).admin.url
    sql = "select ssl, repeat('x', $1) padding from pg_stat_ssl where pid = pg_backend_pid()"
    tls = route("/tls/{n}", sql, "n", returns="one")
    trusting = stockade(config(url, tls, ca_file=str(certificate.file)))
    for size in 0, 1_000_000:
        assert trusting.gateway.get(f"/tls/{size}").json() == {"ssl": True, "padding": "x" * size}

    doubting = stockade(config(url, tls, ca_file=str(make_certificate(tmp_path).file)))
    assert doubting.gateway.get("/tls/0").status == 503
    assert "certificate" in doubting.log()

    lax = stockade(config(f"{url}?sslmode=disable", tls, ca_file=str(certificate.file)))
    assert lax.gateway.get("/tls/0").json()["ssl"], "ca_file has the last word"


def test_the_budget_holds_while_a_reload_changes_the_password(stockade, database):
    server = stockade(config(database.url, max_concurrency=2, max_wait="1m"))
    with advisory_lock(database):
        early = Herd(server.gateway, ["/hold/1", "/hold/2"])
        wait_until(lambda: active_queries(database, "pg_advisory") == 2)
        changed = config(database.url.replace("@", ":new@"), max_concurrency=2, max_wait="1m")
        assert "reloaded" in server.reload(changed)
        late = Herd(server.gateway, ["/hold/3", "/hold/4"])
        wait_until(lambda: backend_stats(server)["waiting"] == 2 or active_queries(database, "pg_advisory") > 2)
        assert active_queries(database, "pg_advisory") == 2
    with early, late:
        assert statuses(early.responses() + late.responses()) == {200: 4}
