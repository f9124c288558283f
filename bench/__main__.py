import argparse
import sys
import time

from bench.chart import svg_chart
from bench.publish import publish, save
from bench.row import Row
from bench.runner import Result, all_rows, run_row
from bench.table import markdown_table
from support.aws import isolate_environment
from support.process import ROOT, raise_descriptor_limit

OUTPUT = ROOT / "build/bench"


def parse_arguments(rows: list[Row]) -> tuple[argparse.Namespace, list[Row]]:
    listing = (f"  {row.name:24}{row.title}{' (slow)' if row.slow else ''}" for row in rows)
    parser = argparse.ArgumentParser(prog="./dev bench", description="Measures Stockade beside its peers.",
                                     epilog="\n".join(["rows:", *listing]),
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="a row, or the first word of several")
    parser.add_argument("--all", action="store_true", help="with no NAME, run the slow rows too")
    parser.add_argument("--rounds", type=int, default=5, help="samples of each contender (default: 5)")
    parser.add_argument("--seconds", type=float, default=1,
                        help="length of a timed round, which the quick HTTP rows split in five (default: 1)")
    parser.add_argument("--only", action="append", metavar="CONTENDER",
                        help="run only contenders whose name starts so; may be repeated")
    parser.add_argument("--publish", action="store_true", help="write the results into docs/")
    arguments = parser.parse_args()
    if arguments.rounds < 1 or arguments.seconds <= 0:
        parser.error("--rounds and --seconds must be above zero")
    if arguments.publish and arguments.only:
        parser.error("a published row needs all of its contenders")
    chosen = [] if arguments.names else [row for row in rows if arguments.all or not row.slow]
    for name in arguments.names:
        matches = ([row for row in rows if row.name == name]
                   or [row for row in rows if row.name.startswith(f"{name}-")])
        if not matches:
            parser.error(f"there is no row named {name}; --help lists them")
        chosen += matches
    return arguments, chosen


def main() -> int:
    arguments, rows = parse_arguments(all_rows())
    isolate_environment()
    raise_descriptor_limit()
    OUTPUT.mkdir(parents=True, exist_ok=True)
    wanted = tuple(name.lower() for name in arguments.only or [""])
    results: dict[str, Result] = {}
    for number, row in enumerate(rows, 1):
        print(f"[{number}/{len(rows)}] {row.name}", end=" ", file=sys.stderr, flush=True)
        start = time.monotonic()
        names = [name for name in row.contenders if name.lower().startswith(wanted)]
        results[row.name] = run_row(row, names, arguments.rounds, arguments.seconds, OUTPUT)
        print(f"({time.monotonic() - start:.0f} s)", results[row.name].get("error", ""), file=sys.stderr)
        save(OUTPUT / "results.json", results)
    (OUTPUT / "results.svg").write_text(svg_chart(results.values()))
    print(markdown_table(results.values()))
    print(f"\nSamples and a chart: {OUTPUT.relative_to(ROOT)}/results.json and results.svg", file=sys.stderr)
    if arguments.publish:
        if incomplete := [name for name, result in results.items() if "error" in result or result["not_run"]]:
            sys.exit(f"Nothing was published, as these rows lack a contender: {', '.join(incomplete)}")
        publish(results)
    return int(any("error" in result for result in results.values()))


if __name__ == "__main__":
    sys.exit(main())
