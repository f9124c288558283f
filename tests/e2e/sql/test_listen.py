from e2e.cluster.nodes import cluster_table, stat, wait_until_joined
from e2e.sql.helpers import Relay, config, route
from support import wait_until

COUNTER = "create table counter as select 1 id, 0 n"
READ = route("/counter/{id}", "select n from counter where id = $1", "id", returns="one", ttl="1h",
             invalidated_by='Odd "name"')


def is_cached(server):
    before = server.stats()["cache_hits"]
    server.gateway.get("/counter/1")
    return server.stats()["cache_hits"] > before


def assert_notify_invalidates(server, database):
    wait_until(lambda: is_cached(server))
    n = database.value("update counter set n = n + 1 returning n")
    assert server.gateway.get("/counter/1").json() == {"n": n - 1}
    database.execute("""select pg_notify('Odd "name"', '1')""")
    wait_until(lambda: server.gateway.get("/counter/1").json() == {"n": n})


def test_listening_resumes_after_its_connection_is_ended(stockade, database):
    database.execute(COUNTER)
    server = stockade(config(database.url, READ))
    assert_notify_invalidates(server, database)
    database.execute("""update counter set n = 10; select pg_terminate_backend(pid) from pg_stat_activity
        where datname = current_database() and query like 'listen%'""")
    wait_until(lambda: server.gateway.get("/counter/1").json() == {"n": 10})
    assert_notify_invalidates(server, database)


def test_a_silent_loss_is_noticed(stockade, database, backends):
    database.execute(COUNTER)
    relay = backends.enter_context(Relay(database))
    server = stockade(config(database.url, READ, listen_url=relay.url))
    assert_notify_invalidates(server, database)
    relay.answers_flow.clear()
    database.execute("update counter set n = 10")
    wait_until(lambda: server.gateway.get("/counter/1").json() == {"n": 10})
    assert not is_cached(server)


def test_listen_through_a_pooler_is_not_trusted_until_listen_url_goes_around_it(stockade, database, pgbouncer):
    database.execute(COUNTER)
    server = stockade(config(pgbouncer.url, READ))
    server.wait_for_log("set listen_url")
    assert not is_cached(server) and not is_cached(server)
    server.reload(config(pgbouncer.url, READ, listen_url=database.url))
    assert_notify_invalidates(server, database)


def test_a_flood_of_notifications_is_coalesced_and_leaves_other_routes_cached(stockade, database, redis):
    database.execute(COUNTER)
    flooded = [route(f"/flooded{n}/{{id}}", "select n from counter where id = $1", "id", returns="one", ttl="1h",
                     invalidated_by="flood") for n in range(20)]
    # A second node's `purges_received` counts the purges that the first one makes.
    cluster = cluster_table(redis.url, max_nodes=2)
    server, observer = stockade(cluster + config(database.url, READ, *flooded)), stockade(cluster)
    wait_until_joined([server, observer])
    wait_until(lambda: is_cached(server))
    resets = stat(observer, "cache_resets")
    assert [server.gateway.get(f"/flooded{n}/1").json() for n in range(20)] == [{"n": 0}] * 20
    database.execute("""update counter set n = 1;
        select count(pg_notify('flood', id::text)) from generate_series(300000, 1, -1) id""")
    wait_until(lambda: all(server.gateway.get(f"/flooded{n}/1").json() == {"n": 1} for n in range(20)))
    assert server.gateway.get("/counter/1").json() == {"n": 0}
    wait_until(lambda: stat(server, "purges_unsent") == 0 and stat(observer, "purges_received") > 0)
    assert stat(observer, "purges_received") < 300_000 and stat(observer, "cache_resets") == resets
