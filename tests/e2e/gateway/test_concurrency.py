"""Concurrency control must protect an origin that cannot cope, and leave alone one that can."""

import random

from e2e.gateway.helpers import shield_config
from support import Gate, Herd, Origin, Reply, encode_request, herd, in_background, statuses, wait_until
from support.traffic import ScheduledRequest, make_worker_script, schedule_evenly, send_on_schedule


def get_backend_stats(server):
    return server.stats()["backends"]["app"]


def test_an_origin_without_a_limit_serves_200_slow_requests_a_second(stockade, origin):
    origin.on("*", make_worker_script(lambda _: 0.2))
    server = stockade(shield_config(origin))
    assert statuses(send_on_schedule(server.gateway, schedule_evenly(1000, 5))) == {200: 1000}
    assert origin.peak > 32


def test_an_origin_with_eight_workers_gets_at_most_40_of_a_herd_of_distinct_keys(stockade, origin):
    """A loaded machine's delays would hide a queue of 20 ms requests, so the simulation covers that case."""
    origin.on("*", make_worker_script(lambda _: 0.15, worker_count=8))
    server = stockade(shield_config(origin, backend='max_wait = "20s"'))
    assert statuses(herd(server.gateway, [f"/items/{index}" for index in range(400)])) == {200: 400}
    assert origin.peak <= 40


def test_an_origin_that_hangs_gets_at_most_40_requests(stockade, origin):
    gate = origin.gate()
    server = stockade(shield_config(origin, backend='max_wait = "3s"'))
    words = ["".join(random.Random(index).choices("abcdefgh", k=9)) for index in range(300)]
    with Herd(server.gateway, [f"/{word}" for word in words]):
        wait_until(lambda: get_backend_stats(server)["expired"] >= 260, "the waiters to expire")
        assert gate.arrived <= 40
        gate.open()


def test_long_polls_do_not_block_pages(stockade, origin):
    gate = origin.gate("/socket.io/")
    server = stockade(shield_config(origin, backend='max_wait = "60s"'))
    with Herd(server.gateway, [f"/socket.io/?sid={index}" for index in range(150)]) as tabs:
        def get_page_and_count_polls():
            assert server.gateway.get("/page").status == 200
            return gate.arrived == 150

        wait_until(get_page_and_count_polls, "every poll to reach the origin")
        assert statuses(herd(server.gateway, [f"/page/{index}" for index in range(50)])) == {200: 50}
        gate.open()
        assert statuses(tabs.responses()) == {200: 150}
    assert server.stats()["status"] == "ok"


def test_slow_downloads_all_reach_the_origin(stockade, origin):
    gate = Gate()

    def send_body():
        gate.wait()
        yield b"file"

    origin.on("*", lambda _: Reply(send_body(), headers={"Content-Length": "4"}))
    server = stockade(shield_config(origin, backend='max_wait = "60s"'))
    with Herd(server.gateway, [f"/files/{index}" for index in range(100)]) as clients:
        gate.wait_for_arrivals(100)
        gate.open()
        assert statuses(clients.responses()) == {200: 100}


def test_health_and_the_log_name_the_path_that_fills_a_stated_ceiling(stockade, origin):
    gate = origin.gate("/socket.io/")
    server = stockade(shield_config(origin, backend='max_concurrency = 10\nmax_wait = "60s"'))
    assert server.gateway.get("/page").status == 200
    with Herd(server.gateway, [f"/socket.io/?sid=secret{index}" for index in range(30)]) as tabs:
        server.wait_for_log(r"backend app: .*GET /socket\.io hold \d+ of max_concurrency = 10")
        problems = wait_until(lambda: server.admin.get("/healthz").json()["problems"], "a problem")
        assert "GET /socket.io" in problems[0]["problem"]
        assert server.gateway.get("/page").status == 200
        gate.open()
        assert statuses(tabs.responses()) == {200: 30}
    server.wait_for_log("no longer fill max_concurrency")
    assert server.log().count("/socket.io") == 1 and "secret" not in server.log()
    assert origin.peak <= 10


def test_a_heavy_tail_under_a_stated_ceiling_refuses_nobody(stockade, origin):
    slow_paths = {f"/items/{index}" for index in random.Random(1).sample(range(560), 17)}
    origin.on("*", make_worker_script(lambda request: 3 if request.path in slow_paths else 0.01))
    server = stockade(shield_config(origin, backend="max_concurrency = 10"))
    assert statuses(send_on_schedule(server.gateway, schedule_evenly(560, 8))) == {200: 560}
    assert origin.peak <= 10


def test_the_origins_429s_to_one_bot_do_not_lower_the_limit(stockade, origin):
    serve = make_worker_script(lambda _: 0.2)
    origin.on("*", lambda request: Reply(status=429) if "User-Agent" in request.headers else serve(request))
    server = stockade(shield_config(origin, backend="max_concurrency = 10"))
    assert server.gateway.get("/items/0").status == 200
    bot = in_background(send_on_schedule, server.gateway, [
        ScheduledRequest(index / 20, f"/items/{1000 + index}", {"User-Agent": "bot"}) for index in range(60)])
    assert statuses(send_on_schedule(server.gateway, schedule_evenly(45, 3))) == {200: 45}
    assert statuses(bot.result()) == {429: 60}
    assert get_backend_stats(server)["limit"] == 10


def test_a_client_with_200_connections_takes_turns_with_the_others(stockade, origin):
    gate = origin.gate()
    server = stockade(shield_config(origin, backend='max_concurrency = 1\nmax_wait = "60s"'))
    # It gains nothing by varying its paths or its User-Agent.
    greedy = [encode_request("GET", f"/{'abcdefghij'[index % 10]}/{index}", {"User-Agent": str(index)})
              for index in range(200)]
    with Herd(server.gateway, greedy) as bot, server.gateway.connect("127.0.0.2") as user:
        wait_until(lambda: get_backend_stats(server)["waiting"] == 199)
        user.send_request("GET", "/a/1000")
        wait_until(lambda: get_backend_stats(server)["waiting"] == 200)
        gate.open()
        assert user.read_response().status == 200
        assert statuses(bot.responses()) == {200: 200}
    assert [request.path for request in origin.requests].index("/a/1000") < 25


def test_a_larger_burst_gets_no_fewer_responses(stockade, backends):
    def send_burst(server, size):
        return statuses(send_on_schedule(server.gateway, schedule_evenly(size, 4)))[200]

    results = []
    for size in 600, 760:
        origin = backends.enter_context(Origin())
        origin.on("*", make_worker_script(lambda _: 0.2))
        server = stockade(shield_config(origin, backend="max_concurrency = 10"))
        results.append(in_background(send_burst, server, size))
    assert results[0].result() == 600
    assert results[1].result() >= 600
