import json
import signal
import subprocess
import time

import pytest

from support import Reply, free_port, in_background, wait_until
from support.stockade import binary


def storm(stockade, *args):
    done = stockade.run("storm", "--json", *args)
    assert done.returncode == 0, done
    return json.loads(done.stdout)


def test_a_burst_is_all_in_progress_at_once(stockade, origin):
    gate = origin.gate()
    result = in_background(storm, stockade, origin.url, "--clients", 100, "--threads", 3)
    gate.wait_for_arrivals(100)
    gate.open()
    assert result.result()["answered"] == origin.count("/") == 100


def test_clients_keep_their_connections_and_cycle_through_keys(stockade, origin):
    storm(stockade, f"{origin.url}/a b/{{key}}", "-c", 4, "-n", 60, "--keys", 3, "-H", "X-Key: {key}",
          "-H", "Host: shop.test", "--body", '{"id":{key}}')
    seen = [(r.method, r.target, r.headers["X-Key"], r.headers["Host"], r.json()) for r in origin.requests]
    for key in 1, 2, 3:
        assert seen.count(("POST", f"/a%20b/{key}", str(key), "shop.test", {"id": key})) == 20
    assert origin.connections == 4


def test_browsers_differ_in_cookies_headers_and_campaign_parameters(stockade, origin):
    storm(stockade, f"{origin.url}/?page=1", "-c", 30, "--browsers", "-H", "Cookie: theme=dark",
          "-H", "accept: text/plain")
    cookies = {request.headers["Cookie"] for request in origin.requests}
    assert len(cookies) == 30 and all("_ga=" in cookie and cookie.endswith("; theme=dark") for cookie in cookies)
    assert sum(request.target.startswith("/?page=1&utm_source=") for request in origin.requests) == 15
    assert len({request.headers["Accept-Encoding"] for request in origin.requests}) == 3
    assert {request.headers["Accept"] for request in origin.requests} == {"text/plain"}


def test_a_storm_of_browsers_on_default_settings_makes_a_few_fetches(stockade, origin):
    origin.on("*", Reply("page", headers={"Cache-Control": "max-age=60", "Vary": "Accept-Encoding, Cookie"}))
    server = stockade(None, args=["--origin", origin.url, "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"])
    assert storm(stockade, server.gateway.url, "-c", 2_000, "--browsers")["answered"] == 2_000
    assert origin.count() <= 4


def test_an_open_loop_sends_whether_or_not_it_is_answered(stockade, origin):
    gate = origin.gate()
    result = in_background(storm, stockade, origin.url, "--rate", "200/s", "--duration", "200ms")
    gate.wait_for_arrivals(40)
    gate.open()
    assert (result.result()["sent"], result.result()["answered"]) == (40, 40)


def test_requests_that_find_every_client_busy_are_counted(stockade, origin):
    gate = origin.gate()
    done = stockade.run("storm", origin.url, "--rate", "1000000/s", "-n", 20, "-c", 5, "--timeout", "300ms",
                        "--json")
    gate.open()
    result = json.loads(done.stdout)
    assert (result["sent"], result["skipped"]) == (5, 15)


def test_outcomes_are_told_apart(stockade, origin):
    for key, answer in enumerate([Reply("ok"), Reply("", 429), Reply("", 503), Reply("", 500), None], 1):
        origin.on(f"/{key}", answer)
    result = storm(stockade, f"{origin.url}/{{key}}", "-c", 5)
    assert [result[name] for name in ("answered", "rejected", "errors", "failed")] == [1, 2, 1, 1]
    text = stockade.run("storm", f"{origin.url}/{{key}}", "-c", 5).stdout
    assert "status 500 (1)" in text and "Latency of answers" in text and "\x1b" not in text


def test_an_endless_answer_times_out(stockade, origin):
    def endless():
        while True:
            time.sleep(0.01)
            yield b"more"

    origin.on("*", lambda _: Reply(endless()))
    done = stockade.run("storm", origin.url, "-c", 1, "--timeout", "200ms", "--json")
    assert (done.returncode, json.loads(done.stdout)["failures"]) == (1, {"timed out": 1})


def test_an_interrupted_storm_reports_what_it_has(origin):
    with subprocess.Popen([binary(), "storm", origin.url, "-r", "100/s", "-d", "60s", "--json"],
                          stdout=subprocess.PIPE) as process:
        wait_until(lambda: origin.count() >= 3)
        process.send_signal(signal.SIGINT)
        assert 3 <= json.loads(process.communicate()[0])["sent"] < 6000


def test_a_closed_port_is_a_failure_with_its_cause(stockade):
    done = stockade.run("storm", f"127.0.0.1:{free_port()}", "-c", 3)
    assert done.returncode == 1 and "refused" in done.stdout


@pytest.mark.parametrize("args, advice", [
    (["--keys", 5], "write {key}"),
    (["--duration", "2h"], "at most 1h"),
    (["--rate", "fast"], '"50/s"'),
    (["--clients", 0], "--clients"),
    (["-H", "no colon"], "Name: value"),
])
def test_bad_arguments_send_nothing(stockade, origin, args, advice):
    done = stockade.run("storm", origin.url, *args)
    assert (done.returncode, origin.connections) == (2, 0) and advice in done.stderr
