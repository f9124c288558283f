import json
import os
from pathlib import Path

import pytest

from e2e.gateway.helpers import cached, numbered, shield_config, wait_for_stat
from support import Herd, Reply, wait_until


def bodies(server, *paths, headers=()):
    return [server.gateway.get(path, headers).text for path in paths]


def test_a_silent_origin_is_stored_only_under_a_ttl(stockade, origin):
    long_unchanged = {"Last-Modified": "Mon, 01 Jan 2001 00:00:00 GMT"}
    origin.on("*", lambda _: Reply(str(origin.count()), headers=long_unchanged))
    server = stockade(shield_config(origin, rest='[[routes]]\npath = "/ttl"\nbackend = "app"\nttl = "1m"'))
    assert bodies(server, "/", "/", "/ttl", "/ttl") == ["1", "2", "3", "3"]
    assert bodies(server, "/ttl", headers={"User-Agent": "other", "traceparent": "00-1-2-01"}) == ["3"]
    assert bodies(server, "/ttl", "/ttl", headers={"X-Tenant": "a"}) == ["4", "4"]
    assert bodies(server, "/ttl", headers={"Host": "other.example"}) == ["5"]


def test_a_hit_says_so_and_carries_its_own_request_id(stockade, origin):
    origin.on("*", lambda request: cached(Age="10", X_Request_Id=request.headers["X-Request-Id"]))
    server = stockade(shield_config(origin))
    first, second = (server.gateway.get("/", {"X-Request-Id": name}).headers for name in ("one", "two"))
    assert (first["Cache-Status"], first["X-Request-Id"]) == ("Stockade; fwd=miss; stored", "one")
    assert (second["Cache-Status"], second["X-Request-Id"]) == ("Stockade; hit", "two")
    assert int(second["Age"]) >= 10


def test_conditions_ranges_and_head_are_answered_from_one_fetch(stockade, origin):
    origin.on("*", cached("0123456789", ETag='"v1"'))
    server = stockade(shield_config(origin))
    part = server.gateway.get("/", {"Range": "bytes=2-4"})
    assert (part.status, part.text, part.headers["Content-Range"]) == (206, "234", "bytes 2-4/10")
    assert server.gateway.get("/", {"Range": "bytes=10-"}).status == 416
    assert server.gateway.get("/", {"Range": "bytes=2-4", "If-Range": '"v0"'}).text == "0123456789"
    assert server.gateway.get("/", {"If-None-Match": 'W/"v1"'}).status == 304
    assert server.gateway.request("HEAD", "/").headers["Content-Length"] == "10"
    assert origin.count() == 1


def test_a_head_is_stored_apart_and_never_answers_a_get(stockade, origin):
    origin.on("*", cached("body"))
    server = stockade(shield_config(origin))
    assert [server.gateway.request("HEAD", "/").headers["Content-Length"] for _ in range(2)] == ["4", "4"]
    assert bodies(server, "/") == ["body"]
    assert [request.method for request in origin.requests] == ["HEAD", "GET"]


@pytest.mark.parametrize("whole", [lambda: cached("x" * 100, "private"), lambda: cached("x" * 5_000),
                                   lambda: cached(iter([b"x" * 900] * 5))])
def test_a_range_of_what_cannot_be_stored_comes_from_the_origin(stockade, origin, whole):
    origin.on("*", lambda request: Reply("part", 206) if "Range" in request.headers else whole())
    server = stockade(shield_config(origin, 'max_object_size = "1KiB"'))
    assert bodies(server, "/", "/", headers={"Range": "bytes=0-3"}) == ["part", "part"]
    assert origin.count() == 3
    assert set(bodies(server, "/")[0]) == {"x"}


def test_stale_while_revalidate_answers_at_once_and_refreshes_once(stockade, origin):
    origin.on("*", cached("old", "max-age=1, stale-while-revalidate=600", Age="5"))
    server = stockade(shield_config(origin))
    bodies(server, "/")
    gate = origin.gate(then=cached("new"))
    assert bodies(server, "/", "/", "/") == ["old"] * 3
    gate.open()
    wait_until(lambda: bodies(server, "/") == ["new"], "the refresh")
    assert origin.count() == 2


@pytest.mark.parametrize("failure", [None, Reply("down", 503)])
@pytest.mark.parametrize("control, stands_in", [("max-age=1", True), ("max-age=1, must-revalidate", False)])
def test_stale_if_error(stockade, origin, failure, control, stands_in):
    origin.on("*", cached("old", control, Age="5", ETag='"a"'))
    server = stockade(shield_config(origin, 'stale_if_error = "10m"'))
    bodies(server, "/")
    origin.on("*", failure)
    assert [body == "old" for body in bodies(server, "/", "/")] == [stands_in] * 2


def test_a_write_invalidates_its_url_and_what_the_route_names(stockade, origin):
    origin.on("*", numbered(origin))
    server = stockade(shield_config(origin, rest="""
        [[routes]]
        method = "PUT"
        path = "/users/{id}"
        backend = "app"
        invalidates = ["/profiles/{id}", "/lists/*"]
    """))
    paths = "/users/7", "/profiles/7?full", "/lists/a", "/users/7?x", "/profiles/8"
    before = bodies(server, *paths)
    server.gateway.request("PUT", "/users/7", body="{}")
    assert [old != new for old, new in zip(before, bodies(server, *paths))] == [True, True, True, False, False]


def test_r6_r7_a_fetch_from_before_a_write_is_neither_joined_nor_stored(stockade, origin):
    server = stockade(shield_config(origin))
    gate = origin.gate(then=cached("version 1"))
    with Herd(server.gateway, ["/k"]) as stalled:
        gate.wait_for_arrivals(1)
        origin.on("*", cached("version 2"))
        server.gateway.post("/k")
        assert bodies(server, "/k") == ["version 2"]
        gate.open()
        assert stalled.responses()[0].text == "version 1"
    assert bodies(server, "/k") == ["version 2"]


def test_r7_a_fetch_past_its_deadline_does_not_replace_a_later_one(stockade, origin):
    server = stockade(shield_config(origin, 'error_hold = "0s"', 'timeout = "1s"\nadaptive = false'))
    gate = origin.gate(then=cached("A"))
    assert server.gateway.get("/k").status == 504
    origin.on("*", cached("B"))
    assert bodies(server, "/k") == ["B"]
    gate.open()
    wait_until(lambda: server.stats()["backends"]["app"]["in_use"] == 0, "A to return")
    assert bodies(server, "/k") == ["B"]


def purge_tag(server, tag):
    done = server.run("cache", "purge", "--tag", tag, "-c", server.config_file)
    assert done.returncode == 0, done


def test_a_tag_purges_stored_responses_and_fetches_in_progress(stockade, origin):
    origin.on("*", lambda request: cached(str(origin.count()), Surrogate_Key=f"all {request.path[1:]}"))
    server = stockade(shield_config(origin))
    assert "Surrogate-Key" not in server.gateway.get("/a").headers
    assert bodies(server, "/b") == ["2"]
    purge_tag(server, "a")
    assert bodies(server, "/a", "/b") == ["3", "2"]

    gate = origin.gate(then=cached("old", Surrogate_Key="all"))
    with Herd(server.gateway, ["/c"]):
        gate.wait_for_arrivals(1)
        purge_tag(server, "all")
        origin.on("*", cached("new"))
        with Herd(server.gateway, ["/c"]) as later:
            wait_for_stat(server, "waiters", 1)
            gate.open()
            assert later.responses()[0].text == "new"


def test_the_cache_is_bounded_and_a_scan_leaves_the_hot_keys(stockade, origin):
    origin.on("*", cached("x" * 4_000))
    server = stockade(shield_config(origin, rest='[gateway]\ncache_size = "1MiB"'))
    hot = [f"/hot{n}" for n in range(10)]
    with server.gateway.connect() as client:
        for path in hot * 3 + [f"/scan{n}" for n in range(1_000)] + hot:
            client.request("GET", path)
    assert origin.count() == 1_010
    assert 900_000 < server.stats()["cache_bytes"] <= 1 << 20


def test_hot_large_bodies_arrive_intact_through_ranges_slow_readers_and_changes(stockade, origin):
    server = stockade(shield_config(origin, rest="[gateway]\nthreads = 1"))
    for size in 500_000, 3_000_000, 500_000:
        body = os.urandom(size)
        origin.on("*", cached(body))
        server.gateway.post("/")
        with server.gateway.connect() as client:
            assert all(client.request("GET", "/").body == body for _ in range(40))
            descriptors = Path(f"/proc/{server.pid}/fd").iterdir()
            assert any(each.is_file() and each.stat().st_size == len(body) for each in descriptors)
            for _ in range(20):
                client.send_request("GET", "/")
            assert all(client.read_response().body == body for _ in range(20))
            for first, last in [(0, 99_999), (7, 100_006)] * 20:
                assert client.request("GET", "/", {"Range": f"bytes={first}-{last}"}).body == body[first:last + 1]
            for _ in range(20):
                client.send_request("GET", "/")
            client.reset()
    assert server.gateway.get("/").body == body


def test_the_access_log_has_a_line_a_request_and_no_secrets(stockade, origin):
    origin.on("*", cached())
    server = stockade(shield_config(origin, rest='[log]\naccess = "access.log"'))
    bodies(server, "/a?token=hush", "/a?token=hush", headers={"User-Agent": 'a"b', "Cookie": "hush"})
    server.stop()
    text = (server.folder / "access.log").read_text()
    lines = [json.loads(line) for line in text.splitlines()]
    assert [(line["path"], line["status"], line["user_agent"]) for line in lines] == [("/a", 200, 'a"b')] * 2
    assert "hit" in {line["cache"] for line in lines} and "hush" not in text


def test_a_write_that_timed_out_purges_again_when_it_ends(stockade, origin):
    server = stockade(shield_config(origin, backend='timeout = "1s"\nadaptive = false'))
    gate = origin.gate()
    assert server.gateway.post("/k").status == 504
    origin.on("*", cached("old"))
    assert bodies(server, "/k") == ["old"]
    origin.on("*", cached("new"))
    gate.open()
    wait_until(lambda: bodies(server, "/k") == ["new"], "the second purge")


def test_a_trusted_proxy_keys_by_site_and_not_by_client(stockade, origin):
    origin.on("*", lambda _: Reply(str(origin.count())))
    server = stockade(shield_config(origin, 'ttl = "1m"', rest='[gateway]\ntrusted_proxies = "127.0.0.1"'))
    forwarded = ["for=10.0.0.1;host=a", "For=10.0.0.2;host=a", "for=10.0.0.1;host=b"]
    assert [server.gateway.get("/", {"Forwarded": each}).text for each in forwarded] == ["1", "1", "2"]
