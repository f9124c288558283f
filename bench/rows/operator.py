"""How long an operator waits for a command or the dashboard, at one size and at a tenth of it."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from bench.row import Bench, Contender, Measure, Row, Sample
from bench.rows.wide import growth
from support import Postgres, Stockade
from support.browser import open_browser
from support.stockade import run_command

# Resolves, in milliseconds since the page was asked for, once a frame with queues in it has been drawn.
FIRST_FIGURES = """
    const done = arguments[0];
    const look = () => document.querySelector("main:not([hidden]) #queue-rows td")
        ? setTimeout(() => done(performance.now())) : requestAnimationFrame(look);
    requestAnimationFrame(look);
"""


def per_unit(seconds: float, units: int) -> Sample:
    return Sample(1e6 * seconds / units, ms_in_all=1e3 * seconds)


def timed(action: Callable[[], None], units: int) -> Sample:
    start = time.perf_counter()
    action()
    return per_unit(time.perf_counter() - start, units)


def expect_output(expected: str, folder: Path, *args: object) -> None:
    done = run_command(folder, *args)
    assert done.returncode == 0 and expected in done.stdout, done.stderr or done.stdout[-200:]


def check(count: int, bench: Bench) -> Iterator[Measure]:
    """Half of the routes feed a queue, and half are statements for PostgreSQL to examine."""
    with Postgres() as postgres:
        postgres.admin.execute("create table users (id int primary key, name text)")
        tables = [f'[backends.db]\nurl = "{postgres.admin.url}"']
        for number in range(count):
            sql = f"select name, {number} as n from users where id = $1"
            action = (f'method = "POST"\nqueue = "q{number}"' if number % 2 else
                      f'backend = "db"\nsql = "{sql}"\nparams = "id"')
            tables += [f'[[routes]]\npath = "/r{number}/{{id}}"\n{action}', f"[queues.q{number}]"]
        (bench.folder / "stockade.toml").write_text("\n".join(tables))
        yield lambda: timed(lambda: expect_output(f"GET /r{count - 2}/", bench.folder, "check"), count)


def send(count: int, bench: Bench) -> Iterator[Measure]:
    with (bench.folder / "events.jsonl").open("w") as file:
        file.writelines(f'{{"id":{number},"kind":"click","note":"{"x" * 160}"}}\n' for number in range(count))
    with Stockade(bench.folder, "[queues.events]") as server:
        def command(expected: str, *args: str) -> None:
            expect_output(expected, bench.folder, "queue", *args, "-c", server.config_file)

        def one_round() -> Sample:
            sample = timed(lambda: command(f"sent {count:,} ", "send", "events", "events.jsonl"), count)
            command(f"purged {count:,}", "purge", "events", "--yes")
            return sample
        yield one_round


@contextmanager
def server_with_queues(count: int, bench: Bench) -> Iterator[Stockade]:
    """The queues are q00001 and up, and the last one holds a message."""
    with Stockade(bench.folder, "".join(f"[queues.q{number:05}]\n" for number in range(1, count + 1))) as server:
        assert server.admin.post(f"/api/queues/send?queue=q{count:05}", json=[{"body": "x"}]).json()["sent"] == 1
        yield server


def queue_list(count: int, bench: Bench) -> Iterator[Measure]:
    with server_with_queues(count, bench) as server:
        arguments = ("queue", "list", "--admin", server.admin.url)
        yield lambda: timed(lambda: expect_output(f"q{count:05}", bench.folder, *arguments), count)


def page(path: str, expected: str, count: int, bench: Bench) -> Iterator[Measure]:
    with server_with_queues(count, bench) as server:
        def fetch() -> None:
            response = server.admin.get(path)
            assert response.status == 200 and expected.format(f"q{count:05}").encode() in response.body
        yield lambda: timed(fetch, count)


def dashboard(count: int, bench: Bench) -> Iterator[Measure]:
    with server_with_queues(count, bench) as server, open_browser() as browser:
        def one_round() -> Sample:
            browser.get(server.admin.url)
            milliseconds = browser.execute_async_script(FIRST_FIGURES)
            assert f"q{count:05}" in browser.page_source
            browser.get("about:blank")
            return per_unit(milliseconds / 1e3, count)
        one_round()
        yield one_round


def wait(name: str, title: str, unit: str, measure: Callable[[int, Bench], Iterator[Measure]], size: int) -> Row:
    def at_size(count: int) -> Contender:
        return partial(measure, count)
    row = growth(name, title, f"µs a {unit}", at_size, size)
    return replace(row, name=f"operator-{name}", lower_is_better=True)


ROWS = [
    wait("check", "`check` of 1,000 routes and queues", "route", check, 1000),
    wait("send", "`queue send` of 200,000 lines", "line", send, 200_000),
    wait("list", "`queue list` of 10,000 queues", "queue", queue_list, 10_000),
    wait("stats", "`/stats` with 10,000 queues", "queue", partial(page, "/stats", '"{}":{{"depth":1,'), 10_000),
    wait("metrics", "`/metrics` with 10,000 queues, of which it lists 1,000", "queue",
         partial(page, "/metrics", 'queue_depth{{queue="{}"}} 1'), 10_000),
    wait("dashboard", "The dashboard's first figures with 10,000 queues", "queue", dashboard, 10_000),
]
