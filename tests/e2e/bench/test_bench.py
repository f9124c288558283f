"""A benchmark must notice wrong answers, and must report a loss as a loss."""

import subprocess
from xml.etree import ElementTree

import pytest

from bench.chart import svg_chart
from bench.loads import http_load, queue_load
from bench.row import SUBJECT, Bench, Row, Sample, Unavailable
from bench.rows.sql_reads import seconds_to_recover
from bench.runner import all_rows, run_row
from bench.servers import floor_server
from bench.table import markdown_table
from support import Reply, sqs_client
from support.process import ROOT
from support.stockade import binary


def giving(*values):
    def contender(bench):
        remaining = iter(values)
        yield lambda: Sample(next(remaining))
    return contender


def absent(bench):
    raise Unavailable("too old")
    yield


def test_rows_have_distinct_names_and_targets_that_exist():
    rows = all_rows()
    assert len({row.name for row in rows}) == len(rows)
    for row in rows:
        assert {SUBJECT, *row.targets} <= set(row.contenders), row.name


def test_medians_are_compared_with_targets(tmp_path):
    contenders = {SUBJECT: giving(2, 90, 1), "slow": giving(8, 8, 8), "<fast>": giving(1, 1, 1), "old": absent}
    row = Row("row", "Row", "ms", contenders, lower_is_better=True, targets={"slow": 4, "<fast>": 1}, bound=1)
    result = run_row(row, list(contenders), 3, 1, tmp_path)
    lines = [[cell.strip() for cell in line.split("|")[2:-1]] for line in markdown_table([result]).split("\n")]
    assert lines[2:] == [
        [SUBJECT, "2", "1–90", "", "≤ 1: **missed**", ""],
        ["slow", "8", "8–8", "4×", "4×: met", ""],
        ["<fast>", "1", "1–1", "0.5×", "1×: **missed**", ""],
        ["old", "", "", "", "", "not run: too old"],
    ]
    bars = ElementTree.fromstring(svg_chart([result])).iterfind("{*}rect")
    assert [bar.get("class") for bar in bars] == ["page", "ahead", "behind"]


def test_a_row_that_fails_has_no_figures(tmp_path):
    row = Row("row", "Row", "ms", {SUBJECT: giving(1)})
    result = run_row(row, [SUBJECT], 2, 1, tmp_path)
    assert result["figures"] == {} and result["error"].startswith(SUBJECT)


def test_a_server_that_falls_silent_has_not_recovered():
    assert seconds_to_recover([10] * 40, offered=100) == 0
    assert seconds_to_recover([0] * 10 + [10] * 30, offered=100) == 1
    assert seconds_to_recover([], offered=100) > 3


def test_http_load_checks_bodies_and_statuses(origin):
    origin.on("*", lambda request: Reply(request.path, 503 if request.path == "/9" else 200))
    options = {"connections": 2, "target": "/{key}", "count": 10, "seconds": 60}
    result = http_load(origin.port, expect="/{key}", **options)
    assert result.statuses == {"200": 9, "503": 1}
    with pytest.raises(AssertionError, match="expected status 200"):
        result.rate()
    with pytest.raises(AssertionError, match="a body lacks"):
        http_load(origin.port, expect="/1", **options)


@pytest.mark.parametrize("protocol, quotes", [("json", False), ("json", True), ("query", False)])
@pytest.mark.parametrize("batch", [1, 10])
def test_queue_load_leaves_the_queue_empty(stockade, protocol, quotes, batch):
    server = stockade("[queues.bench]")
    result = queue_load(server.sqs.port, 4, protocol=protocol, quotes=quotes, batch=batch, count=95, seconds=60)
    counts = sqs_client(server.sqs).get_queue_attributes(QueueUrl=f"{server.sqs}/000000000000/bench",
                                                         AttributeNames=["All"])["Attributes"]
    assert result.messages == 95
    assert counts["ApproximateNumberOfMessages"] == counts["ApproximateNumberOfMessagesNotVisible"] == "0"


def test_the_floor_of_reads_gives_each_client_its_own_row(database, tmp_path):
    sql = "select n, 'row ' || n from generate_series(1, 20) n where n = any($1::int[])"
    with floor_server(Bench(tmp_path, 1), "reads", url=database.url, sql=sql, connections=2, batch=8) as floor:
        result = http_load(floor.port, target="/{key}", expect='"row {key}"', keys=20, order="uniform", count=500,
                           seconds=60)
    assert result.statuses == {"200": 500}


def test_the_training_of_a_guided_build_runs_to_its_end():
    trained = subprocess.run([ROOT / "tools/train.sh", binary(), "200"], capture_output=True, text=True)
    assert (trained.returncode, trained.stderr) == (0, "")


def test_queue_load_notices_a_message_that_comes_twice(redis):
    redis.command("xgroup", "create", "bench", "g", "$", "mkstream")
    options = {"protocol": "redis", "count": 10, "seconds": 60}
    queue_load(redis.port, 1, only="send", **options)
    queue_load(redis.port, 1, only="send", **options)
    with pytest.raises(AssertionError, match="came twice"):
        queue_load(redis.port, 1, only="consume", **{**options, "count": 20})
