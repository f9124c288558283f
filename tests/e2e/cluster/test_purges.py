import pytest

from e2e.cluster.nodes import get, purge, start_nodes, stat, total, wait_until_joined
from e2e.gateway.helpers import cached, shield_config
from support import Reply, in_background, wait_until


class Page:
    """An origin's script: it shows `text`, and takes writes."""

    def __init__(self, text="old"):
        self.text = text

    def __call__(self, request):
        return cached(self.text, Surrogate_Key="pages") if request.method == "GET" else Reply()


@pytest.fixture
def page(origin):
    origin.on("*", script := Page())
    return script


def texts(nodes, target="/pages/1"):
    return [get(node, target).text for node in nodes]


def write(node, target="/pages/1"):
    assert node.gateway.post(target, headers={"Host": "localhost"}).status == 200


def test_every_kind_of_purge_reaches_every_node(stockade, redis, origin, page):
    nodes = start_nodes(stockade, [redis.url] * 3, shield_config(origin))
    ways = [write, lambda node: purge(node, "--prefix", "/pages"), lambda node: purge(node, "--tag", "pages"),
            lambda node: purge(node, "--route", "/*")]
    assert texts(nodes) == ["old"] * 3
    for number, way in enumerate(ways, 1):
        page.text = f"version {number}"
        way(nodes[0])
        assert texts(nodes[:1]) == [page.text]
        wait_until(lambda: total(nodes, "purges_received") == 2 * number)
        assert texts(nodes) == [page.text] * 3
    assert origin.count() == 2 + len(ways)


def test_r6_a_write_is_answered_once_every_node_has_purged(stockade, redis, origin, page, cable):
    near, far = start_nodes(stockade, [redis.url, cable.url], shield_config(origin))
    assert texts([near, far]) == ["old"] * 2
    cable.delay = 0.03
    page.text = "new"
    write(near)
    assert texts([far]) == ["new"]


def test_a_write_is_answered_whole_while_another_node_or_valkey_hangs(stockade, redis, origin):
    first, second = start_nodes(stockade, [redis.url] * 2, shield_config(origin))
    origin.on("*", lambda request: Reply(iter([b"x" * 300_000, b"y"]), 201, {"Location": "/made"}))
    for process in second.process, redis.process:
        process.pause()
        answer = first.gateway.post("/")
        assert (answer.status, answer.headers["Location"], answer.text) == (201, "/made", "x" * 300_000 + "y")


def test_new_node_warms_only_with_what_was_not_purged(stockade, redis, origin, page):
    [first] = start_nodes(stockade, [redis.url], shield_config(origin))
    assert texts([first]) + texts([first], "/pages/2") == ["old", "old"]
    page.text = "new"
    write(first)
    [late] = start_nodes(stockade, [redis.url], shield_config(origin))
    assert texts([late]) + texts([late], "/pages/2") == ["new", "old"]


@pytest.mark.parametrize("how", [["/pages/1"], ["--tag", "pages"]], ids=["path", "tag"])
def test_fill_that_began_before_a_purge_is_not_shared_after_it(stockade, redis, origin, how):
    nodes = start_nodes(stockade, [redis.url] * 3, shield_config(origin))
    gate = origin.gate(then=Page("old"))
    slow = in_background(get, nodes[0], "/pages/1")
    gate.wait_for_arrivals(1)
    origin.on("*", Page("new"))
    purge(nodes[1], *how)
    wait_until(lambda: total(nodes, "purges_received") == 2)
    later = in_background(get, nodes[2], "/pages/1")
    wait_until(lambda: later.done() or stat(nodes[2], "fills_waiting"))
    gate.open()
    assert (slow.result().text, later.result().text) == ("old", "new")
    assert texts(nodes) == ["new"] * 3


def test_cut_off_node_stops_trusting_its_cache(stockade, redis, origin, page, cable):
    near, far = start_nodes(stockade, [redis.url, cable.url], shield_config(origin))
    assert texts([near, far]) == ["old"] * 2
    cable.cut()
    for page.text in "new", "newer":
        write(near)
        wait_until(lambda: texts([far]) == [page.text])
    assert stat(far, "hears_purges") == 0


def test_purges_cross_in_both_directions_once_a_cut_is_mended(stockade, redis, origin, page, cable):
    nodes = near, far = start_nodes(stockade, [redis.url, cable.url], shield_config(origin))
    assert texts(nodes) + texts(nodes, "/pages/2") == ["old"] * 4
    cable.cut()
    page.text = "new"
    write(near)
    write(far, "/pages/2")
    cable.mend()
    wait_until(lambda: texts(nodes) + texts(nodes, "/pages/2") == ["new"] * 4)


@pytest.mark.parametrize("loss", ["trimmed", "flushed", "restored"])
def test_node_empties_its_cache_when_purges_were_lost(stockade, redis, origin, page, cable, loss):
    near, far = start_nodes(stockade, [redis.url, cable.url], shield_config(origin))
    assert texts([near, far]) == ["old"] * 2
    redis.command("save")
    cable.cut()
    page.text = "new"
    write(near)
    log = wait_until(lambda: redis.command("keys", "*:purges"))
    if loss == "restored":
        redis.stop()
        redis.start()
    else:
        redis.command(*(["flushall"] if loss == "flushed" else ["xtrim", log, "maxlen", 0]))
    cable.mend()
    wait_until(lambda: stat(far, "cache_resets"))
    wait_until_joined([near, far])
    assert texts([far, near]) == ["new"] * 2


@pytest.fixture
def users(database):
    """The configuration of one route that reads them."""
    database.execute("create table users (id int primary key, name text);"
                     "insert into users select generate_series(1, 8), 'old'")
    return f"""
        [backends.db]
        url = "{database.url}"
        [[routes]]
        path = "/users/{{id}}"
        backend = "db"
        sql = "select name from users where id = $1"
        params = ["id"]
        returns = "one"
        ttl = "1h"
    """


def names(nodes, number=7):
    return [get(node, f"/users/{number}").json()["name"] for node in nodes]


def wait_until_stored(nodes):
    # A node that has yet to run the statement cannot tell how keys are spelt, and purges the whole route.
    for number, node in enumerate(nodes, 1):
        names([node], number)
    wait_until(lambda: all("hit" in get(node, f"/users/{number}").headers["Cache-Status"]
                           for node in nodes for number in (7, 8)), "every node to store both users")


def test_sql_reads_are_shared_and_purged_however_they_are_spelt(stockade, redis, users, cable):
    nodes = start_nodes(stockade, [redis.url, redis.url, cable.url], users + """
        [[routes]]
        method = "PUT"
        path = "/users/{id}"
        backend = "db"
        sql = "update users set name = $2 where id = $1"
        params = ["id", "name"]
    """)
    assert names(nodes) == ["old"] * 3
    assert [node.stats()["backend_operations"] for node in nodes] == [1, 0, 0]
    cable.delay = 0.03
    assert nodes[1].gateway.request("PUT", "/users/+7", json={"name": "new"}).status == 204
    assert names(nodes[::-1]) == ["new"] * 3


def test_notify_purges_every_node_and_what_valkey_keeps(stockade, redis, database, users):
    config = users + 'invalidated_by = ["users"]\n'
    nodes = start_nodes(stockade, [redis.url] * 2, config)
    wait_until_stored(nodes)
    database.execute("update users set name = 'new'; notify users, '7'")
    wait_until(lambda: total(nodes, "purges_received") == 2)
    assert names(nodes) + names(nodes, 8) == ["new", "new", "old", "old"]


def test_notify_that_one_node_hears_reaches_the_others(stockade, redis, database, users):
    [listener] = start_nodes(stockade, [redis.url], users + 'invalidated_by = ["users"]\n')
    [deaf] = start_nodes(stockade, [redis.url], users)
    wait_until_stored([listener, deaf])
    database.execute("update users set name = 'new'; notify users, '7'")
    wait_until(lambda: names([deaf]) == ["new"])
    assert names([deaf], 8) == ["old"]


def test_a_drains_commit_purges_every_node(stockade, redis, database, users):
    nodes = start_nodes(stockade, [redis.url] * 2, users + """
        [[routes]]
        method = "POST"
        path = "/renames"
        queue = "renames"
        [[drains]]
        queue = "renames"
        backend = "db"
        sql = "update users set name = $2 where id = $1"
        params = ["id", "name"]
        invalidates = ["/users/{id}"]
    """)
    wait_until_stored(nodes)
    database.execute("update users set name = 'unannounced' where id = 8")
    assert nodes[0].gateway.post("/renames", json={"id": 7, "name": "new"}).status == 202
    wait_until(lambda: stat(nodes[1], "purges_received"))
    assert names(nodes[::-1]) + names(nodes[1:], 8) == ["new", "new", "old"]
