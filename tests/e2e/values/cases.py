"""Values in the spellings that programs produce, and what must be stored for each."""

import base64
import email.utils
import json
import os
import subprocess
from datetime import UTC, datetime, timedelta, timezone
from typing import NamedTuple

INSTANT = "2025-03-04 08:00:00+00"
BYTES = r"\x00ff10fb"


class Stored(NamedTuple):
    column: str
    value: object
    expected: str  # A literal of the column's type.


class Refused(NamedTuple):
    column: str
    value: object
    cause: str


COLUMNS = {
    "at": "timestamptz", "local": "timestamp", "day": "date", "clock": "timetz", "span": "interval",
    "raw": "bytea", "price": "money", "amount": "numeric(6,2)", "count": "int", "tags": "hstore",
    "visit": "visit", "visits": "visit[]", "deadline": "deadline", "deadlines": "deadline[]", "raws": "bytea[]",
    "period": "tstzrange", "route": "route"}
SCHEMA = f"""
    create extension hstore;
    create domain deadline as timestamptz;
    create type visit as (note varchar(9), at deadline, spans interval[], raw bytea, doc jsonb);
    create type leg as (first visit, tags hstore);
    create domain route as leg;
    create table events (id int, {", ".join(f"{name} {type}" for name, type in COLUMNS.items())})"""

JAVASCRIPT = """
    const at = new Date(Date.UTC(2025, 2, 4, 8)), bytes = Buffer.from([0, 255, 16, 251]);
    console.log(JSON.stringify({
      at: [at, String(at), at.toUTCString(),
           at.toLocaleString('en-US', {dateStyle: 'full', timeStyle: 'long'}),
           at.toLocaleString('sv-SE', {timeZoneName: 'shortOffset'}),
           at.toTemporalInstant().toZonedDateTimeISO('Asia/Kolkata')],
      day: [at.toDateString()], clock: [at.toTimeString()],
      span: [Temporal.Duration.from({hours: -25, minutes: -30, milliseconds: -500})],
      raw: [bytes, new Uint8Array(bytes), [...bytes], bytes.toString('base64')]}))"""
JAVASCRIPT_EXPECTED = {
    "at": INSTANT, "day": "2025-03-04", "clock": "09:00+01", "span": "-25:30:00.5", "raw": BYTES}


def generate_javascript_cases():
    output = subprocess.check_output(["node", "-e", JAVASCRIPT], env=os.environ | {"TZ": "Europe/Paris"})
    return [Stored(column, value, JAVASCRIPT_EXPECTED[column])
            for column, values in json.loads(output).items() for value in values]


def generate_python_cases():
    at = datetime(2025, 3, 4, 8, tzinfo=UTC).astimezone(timezone(timedelta(hours=1)))
    data = b"\x00\xff\x10\xfb"
    return [
        *(Stored("at", text, INSTANT) for text in (
            str(at), at.isoformat(), email.utils.format_datetime(at), at.strftime("%Y-%m-%d %H:%M:%S %Z"))),
        Stored("local", at.ctime(), "2025-03-04 09:00"),
        Stored("local", "2025-03-04 09:00:00,123", "2025-03-04 09:00:00.123"),  # logging's asctime.
        Stored("span", str(timedelta(hours=-25.5, seconds=-0.5)), "-25:30:00.5"),
        Stored("span", str(timedelta(hours=25)), "25:00"),
        *(Stored("raw", value, BYTES) for value in (str(data), list(data), base64.encodebytes(data).decode())),
        Stored("raw", str(b"it's\n\\"), r"\x697427730a5c"),
        Refused("raw", b"\xde\xad\xbe\xef".hex(), "ambiguous"),
        Refused("span", timedelta(hours=1).total_seconds(), "needs a unit")]


# The output of java.time, java.util.Date, java.sql.Timestamp, DateFormat and Base64, in Paris.
JAVA_CASES = [
    *(Stored("at", text, INSTANT) for text in (
        "2025-03-04T09:00+01:00[Europe/Paris]", "2025-03-04T09:00+01:00", "Tue Mar 04 09:00:00 CET 2025",
        "2025-03-04T08:00Z[UTC]", "2025-03-04T10:00+02:00[GMT+02:00]", "Tue, 4 Mar 2025 09:00:00 +0100")),
    *(Stored("local", text, "2025-03-04 09:00") for text in (
        "2025-03-04T09:00", "2025-03-04 09:00:00.0", "Mar 4, 2025, 9:00:00 AM")),
    Stored("day", "20250304", "2025-03-04"), Stored("clock", "09:00+01:00", "09:00+01"),
    Stored("span", "PT-25H-30M-0.5S", "-25:30:00.5"),
    Stored("raw", "AP8Q+w==", BYTES), Stored("raw", "AP8Q-w==", BYTES)]

GO_CASES = [
    *(Stored("at", text, INSTANT) for text in (
        "2025-03-04T09:00:00.000000001+01:00", "2025-03-04 09:00:00 +0100 CET m=+0.000012345",
        "2025-03-04 13:30:00 +0530 IST", "2025-03-04 13:45:00 +0545 +0545", "2025-03-04 05:00:00 -0300 -03",
        "Tue Mar  4 09:00:00 CET 2025", "Tue Mar 04 01:00:00 -0700 2025")),
    Stored("span", "-25h30m0.5s", "-25:30:00.5"), Stored("span", "300ms", "0:00:00.3"),
    Stored("span", "12µs", "0:00:00.000012"), Stored("span", "900ns", "0:00:00.000001"),
    Refused("span", 1_500_000_000, "needs a unit"),
    Refused("at", "04 Mar 25 09:00 CET", "more than one way")]

DOTNET_CASES = [
    *(Stored("at", text, INSTANT) for text in (
        "2025-03-04T09:00:00.0000000+01:00", "2025-03-04 08:00:00Z", "/Date(1741075200000)/",
        "/Date(1741075200000-0700)/")),
    Stored("at", "3/14/2025 9:00:00 PM +01:00", "2025-03-14 20:00+00"),
    Stored("local", "Tuesday, March 4, 2025 9:00:00 AM", "2025-03-04 09:00"),
    *(Stored("span", text, "-25:30:00.5") for text in ("-1.01:30:00.5000000", "-1:1:30:00.5", "-P1DT1H30M0.5S")),
    Refused("at", "3/4/2025 9:00:00 AM", "more than one way")]

RUBY_CASES = [
    *(Stored("at", text, INSTANT) for text in (
        "2025-03-04 09:00:00 +0100", "2025-03-04 08:00:00 UTC", "2025/03/04 09:00:00 +0100",
        "Tue, 04 Mar 2025 02:00:00.000000000 CST -06:00")),
    Stored("span", "P1Y2M3DT4H5M6S", "1 year 2 mons 3 days 04:05:06"),
    Stored("raw", "AP8Q+w==\n", BYTES)]

VISIT = {"note": 'a"\\,()', "AT": "2025-03-04 10:00 GMT+2", "spans": ["-1h30m", None], "raw": [1], "doc": "x"}
VISIT_LITERAL = rf'("a""\\,()","{INSTANT}","{{-1:30,NULL}}","\\x01","""x""")'

OTHER_CASES = [
    Stored("at", "2025-03-04 10:00:00 GMT+2", INSTANT),
    Stored("at", "Tue Mar 04 2025 09:00:00 GMT+0100", INSTANT),
    Refused("at", "2025-03-04 13:30:00 IST", "ambiguous"), Refused("clock", "13:30:00 IST", "ambiguous"),
    Refused("at", 1741075200, "not a date"),
    Refused("price", "12,50", "ambiguous"), Stored("price", 12.5, "12.50"), Stored("price", "-$1,250.00", "-1250"),
    Refused("raw", "userName", "ambiguous"),
    Stored("raw", [0, 255], r"\x00ff"), Stored("raw", [0, -1], r"\x00ff"),
    Stored("amount", 0.004, "0.00"), Stored("amount", 0.005, "0.01"), Stored("count", 7.0, "7"),
    Stored("tags", {'a"=>': "b,\\", "n": 1, "none": None}, r'"a\"=>"=>"b,\\", n=>1, none=>NULL'),
    Stored("visit", VISIT, VISIT_LITERAL), Stored("visit", {"note": ""}, '("",,,,)'),
    Refused("visit", {"at": "01/02/2025"}, 'field "at" that is ambiguous'),
    Stored("visits", [{"at": "2025-03-04 10:00 GMT+2"}, None], rf'{{"(,\"{INSTANT}\",,,)",NULL}}'),
    Stored("route", {"first": {"raw": "AP8="}, "tags": {"k": "v"}}, r'("(,,,\\\\x00ff,)",k=>v)'),
    Stored("deadline", "2025-03-04 10:00 GMT+2", INSTANT),
    Stored("deadlines", [["2025-03-04 10:00 GMT+2"]], f'{{{{"{INSTANT}"}}}}'),
    Stored("deadlines", '{"2025-03-04 10:00 GMT+2"}', f'{{"{INSTANT}"}}'),
    Refused("deadlines", ["2025-03-04 13:30 IST"], "ambiguous"),
    Stored("raws", [[0, 255], "AP8="], r'{"\\x00ff","\\x00ff"}'),
    Stored("period", "[2025-03-04 10:00 GMT+2,)", f"[{INSTANT},)")]
