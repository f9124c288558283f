import pytest

from e2e.sql.helpers import backend_stats, config, holding, route
from support import Herd, encode_request, statuses, wait_until


@pytest.mark.parametrize("lock, method", [("lock table orders", "GET"), ("lock table orders", "PUT"),
                                          ("select from orders where id = 1 for update", "PUT")])
def test_a_route_that_waits_on_a_lock_leaves_permits_for_another(stockade, database, lock, method):
    database.execute("""create table orders as select id, 0 as total from generate_series(1, 100) id;
                        create table users as select id from generate_series(1, 100) id""")
    server = stockade(config(database.url,
                             route("/orders/{id}", "select * from orders where id = $1", "id", batch=False),
                             route("/orders/{id}", "update orders set total = $1 where id = 1", "id",
                                   method="PUT"),
                             route("/users/{id}", "select * from users where id = $1", "id"), max_wait="1m"))
    requests = [encode_request(method, f"/orders/{index}") for index in range(1, 61)]
    for index in range(1, 21):
        assert server.gateway.request(method, f"/orders/{index}").status in (200, 204)
    with holding(database, lock):
        blocked = Herd(server.gateway, requests)
        wait_until(lambda: backend_stats(server)["in_use"] >= 8 and backend_stats(server)["waiting"] >= 50)
        assert statuses(server.gateway.get(f"/users/{index}") for index in range(1, 101)) == {200: 100}
        server.wait_for_log(f"slow operations of {method} /orders/{{id}} hold")
    with blocked:
        assert set(statuses(blocked.responses())) <= {200, 204}
