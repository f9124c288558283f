"""From a POST to a row."""

import pytest

from e2e.drain.rig import ids
from support import encode_request, herd, statuses, wait_until

TABLE = 'table = "events"'
ROUTE = '[[routes]]\nmethod = "POST"\npath = "/events"\nqueue = "events"\n'


def test_a_herd_of_posts_with_five_bad_ones(local, database):
    database.execute("create table events (id int check (id % 400 <> 0))")
    local.start(database.url, TABLE, more=ROUTE)
    answers = herd(local.server.gateway, [encode_request("POST", "/events", json={"id": n}) for n in range(2000)])
    assert statuses(answers) == {202: 2000}
    local.wait_until_drained()
    assert (len(ids(database)), len(set(ids(database))), local.depth("dead")) == (1995, 1995, 5)


def test_a_retry_with_the_same_idempotency_key_makes_no_second_row(local, database):
    database.execute("create table events (id int)")
    local.start(database.url, TABLE, more=ROUTE)

    def post(key):
        return local.server.gateway.post("/events", json={"id": 1}, headers={"Idempotency-Key": key})

    first = post("a")
    local.wait_until_drained()
    local.server.kill()
    local.server.restart()
    again = post("a")
    assert (again.status, again.json()["id"]) == (202, first.json()["id"])
    assert post("b").json()["id"] != first.json()["id"]
    local.wait_until_drained()
    assert ids(database) == [1, 1]


def test_a_fifo_route_takes_its_group_from_a_parameter(local, database):
    database.execute("create table events (id int, tenant text, arrival serial)")
    local.start(database.url, 'sql = "insert into events values ($1, $2)"\nparams = ["id", "message.group"]',
                queue="events.fifo", more="""
                [[routes]]
                method = "POST"
                path = "/tenants/{tenant}/events"
                queue = "events.fifo"
                group = "tenant"
                """)
    for n in range(20):
        assert local.server.gateway.post(f"/tenants/t{n % 2}/events", json={"id": n}).status == 202
    local.wait_until_drained()
    assert database.execute("select tenant, array_agg(id order by arrival) from events group by 1 order by 1") \
        == [("t0", list(range(0, 20, 2))), ("t1", list(range(1, 20, 2)))]


def test_a_commit_invalidates_the_reads_that_its_messages_name(local, database):
    database.execute("create table events (id int)")
    local.start(database.url, TABLE + '\ninvalidates = ["/counts/{id}"]', more=ROUTE + """
        [[routes]]
        path = "/counts/{id}"
        backend = "sink"
        sql = "select count(*) as n from events where id = $1"
        params = ["id"]
        returns = "one"
        ttl = "1h"
        """)

    def count(number):
        return local.server.gateway.get(f"/counts/{number}").json()["n"]

    assert (count(1), count(2)) == (0, 0)
    database.execute("insert into events values (2)")
    local.server.gateway.post("/events", json={"id": 1})
    wait_until(lambda: count(1) == 1)
    assert count(2) == 0


ORDERS = '[[routes]]\nmethod = "POST"\npath = "/orders/*"\nqueue = "orders"\n[queues.orders]\n'


def count_orders(server):
    return server.admin.get("/api/queues?queue=orders").json()["queues"][0]["available"]


def test_an_idempotency_key_with_a_different_body_is_refused(stockade):
    server = stockade(ORDERS)

    def post(amount):
        return server.gateway.post("/orders/1", json={"amount": amount}, headers={"Idempotency-Key": "a"})

    assert (post(1).status, post(2).status) == (202, 422)
    server.kill()
    server.restart()
    assert "different body" in post(2).text and post(1).headers["Idempotent-Replayed"] == "true"
    assert count_orders(server) == 1


@pytest.mark.parametrize("header", ["Authorization", "Cookie", "X-Api-Key", "X-Auth-Token"])
@pytest.mark.parametrize("key, setting", [
    ({"Idempotency-Key": "a"}, ""), ({}, "content_based_deduplication = true")], ids=["key", "content"])
def test_equal_requests_of_different_users_are_different_messages(stockade, header, key, setting):
    server = stockade(ORDERS + setting)
    for user in "session=ada", "session=bob", "session=ada":
        assert server.gateway.post("/orders/1", json={}, headers={header: user, **key}).status == 202
    assert count_orders(server) == 2


def test_a_retry_is_recognised_although_its_analytics_cookies_and_signature_have_changed(stockade):
    server = stockade(ORDERS)
    for attempt in range(2):
        server.gateway.post("/orders/1", json={}, headers={
            "Idempotency-Key": "a", "Cookie": f"session=ada; _ga_X1={attempt}", "Webhook-Signature": str(attempt)})
    assert count_orders(server) == 1


def test_a_retry_is_recognised_although_its_credentials_are_in_another_order(stockade):
    server = stockade(ORDERS)
    headers = [("Idempotency-Key", "a"), ("Authorization", "Bearer ada"), ("X-Tenant", "shop")]
    for ordered in [*headers, ("Cookie", "a=1; b=2")], [("Cookie", "b=2; a=1"), *reversed(headers)]:
        assert server.gateway.post("/orders/1", json={}, headers=dict(ordered)).status == 202
    assert count_orders(server) == 1


def test_content_based_deduplication_tells_targets_apart(stockade):
    server = stockade(ORDERS + "content_based_deduplication = true")
    for target in "/orders/1", "/orders/2", "/orders/2?at=3", "/orders/1":
        assert server.gateway.post(target, json={"state": "paid"}).status == 202
    assert count_orders(server) == 3
