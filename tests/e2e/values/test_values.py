"""Drains and SQL routes store a value as its producer meant it, or refuse it with the cause."""

import json
import sqlite3
import zoneinfo
from collections import defaultdict
from contextlib import closing
from datetime import datetime

import pytest

from e2e.drain.rig import Rig
from e2e.sql.helpers import all_waiting, config, route
from e2e.values import cases
from e2e.values.cases import COLUMNS, SCHEMA, Refused, Stored


@pytest.fixture(scope="module")
def all_cases():
    return [*cases.generate_javascript_cases(), *cases.generate_python_cases(), *cases.JAVA_CASES, *cases.GO_CASES,
            *cases.DOTNET_CASES, *cases.RUBY_CASES, *cases.OTHER_CASES]


@pytest.fixture
def typed_database(database):
    """With the settings under which the server would misread the most."""
    database.execute(f"""{SCHEMA}; alter database {database.name} set intervalstyle = 'sql_standard';
        alter database {database.name} set datestyle = 'ISO, DMY';
        alter database {database.name} set timezone = 'America/Lima'""")
    return database


def assert_outcomes(database, all_cases, causes):
    """`causes` has the cause of each refusal, by the index of its case."""
    def get_outcome(index, case):
        if index in causes:
            return "ok" if isinstance(case, Refused) and case.cause in causes[index] else causes[index]
        return database.value(
            f"select case when {case.column} = %s::{COLUMNS[case.column]} then 'ok' else {case.column}::text end "
            "from events where id = %s", [case.expected if isinstance(case, Stored) else None, index])

    outcomes = [(case, get_outcome(index, case)) for index, case in enumerate(all_cases)]
    assert [each for each in outcomes if each[1] != "ok"] == []


@pytest.mark.parametrize("sink", ["table", "sql"])
def test_a_drain_stores_each_spelling_as_meant_or_refuses_it(stockade, typed_database, all_cases, sink):
    placeholders = ", ".join(f"${number + 1}" for number in range(len(COLUMNS) + 1))
    settings = {"table": 'table = "events"',
                "sql": f'sql = "insert into events values ({placeholders})"\nparams = {["id", *COLUMNS]}'}[sink]
    messages = [dict.fromkeys(COLUMNS) | {"id": index, case.column: case.value}
                for index, case in enumerate(all_cases)]
    rig = Rig(stockade, remote=False).start(typed_database.url, settings, backlog=messages)
    rig.wait_until_drained()
    causes = {json.loads(body)["id"]: cause for body, cause in rig.dead_letters().items()}
    assert_outcomes(typed_database, all_cases, causes)


def test_a_route_stores_each_spelling_as_meant_or_refuses_it(stockade, typed_database, all_cases):
    routes = [route(f"/{column}", f"insert into events (id, {column}) values ($1, $2)", "id", "value",
                    method="POST") for column in COLUMNS]
    server = stockade(config(typed_database.url, *routes))
    responses = [server.gateway.post(f"/{case.column}", json={"id": index, "value": case.value})
                 for index, case in enumerate(all_cases)]
    causes = {index: each.json()["error"] for index, each in enumerate(responses) if each.status == 400}
    assert_outcomes(typed_database, all_cases, causes)


def test_batched_reads_convert_values_from_the_url(stockade, database):
    database.execute(f"create table events as select 1 id, timestamptz '{cases.INSTANT}' at")
    server = stockade(config(database.url, route("/at/{at}", "select id from events where at = $1", "at",
                                                 returns="one"), max_concurrency=1))
    assert server.gateway.get("/at/2025-03-04T08:00Z").status == 200
    zones = {"GMT+2": 200, "GMT-2": 404, "IST": 400, "EET": 200}
    responses = all_waiting(server, database, [f"/at/2025-03-04%2010:00%20{zone}" for zone in zones])
    assert [each.status for each in responses] == [*zones.values()]


def test_no_time_zone_abbreviation_is_read_as_another_zones(stockade, database):
    offsets = defaultdict(set)
    for name in zoneinfo.available_timezones():
        for month in 1, 7:
            local = datetime(2025, month, 15, tzinfo=zoneinfo.ZoneInfo(name))
            offsets[local.tzname()].add(local.utcoffset().total_seconds())
    sql = "select extract(timezone from $1::timetz)::int as seconds"
    server = stockade(config(database.url, route("/offset/{time}", sql, "time", returns="one")))
    responses = {name: server.gateway.get(f"/offset/10:00%20{name}") for name in offsets}
    accepted = {name: {each.json()["seconds"]} for name, each in responses.items() if each.status == 200}
    assert accepted == {name: offsets[name] for name in accepted} and {"CET", "EST", "+0545"} <= accepted.keys()


def test_a_drain_follows_a_change_to_a_composite_type(stockade, database):
    database.execute("create type pair as (a int, b int); create table events (id int, pair pair)")
    rig = Rig(stockade, remote=False)
    rig.start(database.url, 'table = "events"', backlog=[{"id": 1, "pair": {"a": 1}}])
    rig.wait_until_drained()
    database.execute("alter type pair drop attribute a, add attribute a int")
    rig.send([{"id": 2, "pair": {"a": 1, "b": 2}}])
    rig.wait_until_drained()
    assert database.value("select to_jsonb(pair) from events where id = 2") == {"a": 1, "b": 2}


def test_sqlite_stores_binary_data_as_blobs_and_loses_no_digits(stockade, tmp_path):
    binary = [[0, 255], "AP8=", r"\x00ff", {"type": "Buffer", "data": [0, 255]}]
    too_large = {"count": str(2**64)}
    ambiguous = {"raw": "userName"}
    with closing(sqlite3.connect(tmp_path / "app.db")) as connection:
        connection.execute("create table events (raw blob, at datetime, count integer)")
        messages = [*({"raw": each} for each in binary),
                    {"raw": "a text", "at": "2025-03-04 10:00 GMT+2"}, too_large, ambiguous]
        rig = Rig(stockade, remote=False).start(f"sqlite:{tmp_path}/app.db", 'table = "events"', backlog=messages)
        rig.wait_until_drained()
        assert connection.execute("select raw, at from events order by rowid").fetchall() == [
            *[(b"\0\xff", None)] * len(binary), ("a text", "2025-03-04 10:00 GMT+2")]
    assert "would be rounded" in rig.dead_letters()[json.dumps(too_large)]
    assert "ambiguous" in rig.dead_letters()[json.dumps(ambiguous)]
