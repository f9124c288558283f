import pytest

from e2e.gateway.helpers import wait_for_stat
from support import Herd, wait_until


@pytest.fixture
def server(stockade, database):
    database.execute("create table users (id int primary key, name text)")
    database.execute("insert into users values (7, 'old'), (8, 'old')")
    return stockade(f"""
        [backends.db]
        url = "{database.url}"
        [[routes]]
        path = "/users/{{id}}"
        backend = "db"
        sql = "select name from users where id = $1"
        params = ["id"]
        returns = "one"
        ttl = "10m"
        [[routes]]
        method = ["PUT", "patch"]
        path = "/users/{{id}}"
        backend = "db"
        sql = "update users set name = $2 where id = $1"
        params = ["id", "name"]
        invalidates = ["/stalled/{{id}}"]
        [[routes]]
        path = "/stalled/{{id}}"
        backend = "db"
        sql = "select name from users, pg_advisory_xact_lock_shared(1) where id = $1"
        params = ["id"]
        returns = "one"
        ttl = "10m"
        [[routes]]
        path = "/echo"
        backend = "db"
        sql = "select $1::text as q, $2::text as tenant"
        params = ["q", "header.x-tenant"]
        returns = "one"
        ttl = "10m"
        [[routes]]
        path = "/live/{{id}}"
        backend = "db"
        sql = "select name from users where id = $1"
        params = ["id"]
        returns = "one"
        ttl = "10m"
        invalidated_by = "users"
    """)


def name_at(server, path):
    return server.gateway.get(path).json()["name"]


def is_hit(server, path):
    return server.gateway.get(path).headers["Cache-Status"] == "Stockade; hit"


def test_spellings_of_one_value_share_an_entry_and_a_write_purges_them_all(server):
    assert [name_at(server, "/users/8"), name_at(server, "/users/7")] == ["old", "old"]
    assert is_hit(server, "/users/007?ignored") and is_hit(server, "/users/%2B7")
    assert server.gateway.request("PATCH", "/users/+07", json={"name": "new", "id": 8}).status == 204
    assert name_at(server, "/users/7") == "new"
    assert is_hit(server, "/users/8")


def test_every_bound_value_is_in_the_key(server):
    for q, tenant in [("ab", "c"), ("a", "bc"), ("ab", "d"), ("a b'; --", "c")]:
        answer = server.gateway.get(f"/echo?q={q.replace(' ', '+')}", {"X-Tenant": tenant})
        assert answer.json() == {"q": q, "tenant": tenant}


def test_bad_requests_name_their_cause(server):
    tenant = {"X-Tenant": "a"}
    for answer, status, cause in [
        (server.gateway.get("/echo", tenant), 400, "parameter q is missing"),
        (server.gateway.get("/echo?q=1"), 400, "header.x-tenant is missing"),
        (server.gateway.get("/echo?q=1&q=2", tenant), 400, "given twice"),
        (server.gateway.get("/echo?q=%ff", tenant), 400, "not UTF-8"),
        (server.gateway.get("/echo?q=%f", tenant), 400, "malformed"),
        (server.gateway.request("PUT", "/users/7", body="name=x"), 400, "not a JSON object"),
        (server.gateway.request("PUT", "/users/7", {"Sec-Fetch-Site": "cross-site"}), 403, "another site"),
        (server.gateway.request("DELETE", "/users/7"), 405, "method"),
        (server.gateway.get("/users/7/"), 404, "no route"),
    ]:
        assert answer.status == status and cause in answer.json()["error"], answer


def test_r6_a_read_after_a_write_does_not_join_a_read_from_before_it(server, database):
    with database.connect() as blocker, blocker.cursor() as cursor:
        cursor.execute("select pg_advisory_lock(1)")
        with Herd(server.gateway, ["/stalled/7"] * 2) as early:
            wait_for_stat(server, "waiters", 1)
            wait_until(lambda: database.value("select count(*) from pg_locks where not granted"), "the stall")
            assert server.gateway.request("PUT", "/users/7", json={"name": "new"}).status == 204
            with Herd(server.gateway, ["/stalled/7"]) as late:
                wait_for_stat(server, "requests", 4)
                cursor.execute("select pg_advisory_unlock(1)")
                assert late.responses()[0].json() == {"name": "new"}
            assert early.responses()[1].json() == {"name": "old"}
    assert name_at(server, "/stalled/7") == "new"


@pytest.mark.parametrize("payload, spares_others", [("7", True), ("/live/7", True), ("", False)])
def test_notify_purges(server, database, payload, spares_others):
    wait_until(lambda: is_hit(server, "/live/7") and is_hit(server, "/live/8"), "LISTEN to be proven")
    database.execute(f"update users set name = 'new'; notify users, '{payload}'")
    wait_until(lambda: name_at(server, "/live/7") == "new", "the purge")
    assert name_at(server, "/live/8") == ("old" if spares_others else "new")


def test_what_a_lost_listen_guarded_is_not_trusted(server, database):
    wait_until(lambda: is_hit(server, "/live/7"), "LISTEN to be proven")
    database.execute("update users set name = 'new'")
    database.execute("select pg_terminate_backend(pid) from pg_stat_activity "
                     "where datname = current_database() and pid <> pg_backend_pid()")
    wait_until(lambda: server.gateway.get("/live/7").json() == {"name": "new"}, "the entry to be dropped")
    wait_until(lambda: is_hit(server, "/live/7"), "LISTEN to be proven again")
