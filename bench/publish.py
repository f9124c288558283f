"""Writes results into docs/."""

import json
import os
import re
import subprocess
from pathlib import Path

from bench.chart import svg_chart
from bench.runner import Result, all_rows
from bench.table import markdown_table
from support.process import ROOT

_PAGE = ROOT / "docs/benchmarks.md"
_GENERATED = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- end of results -->)", re.DOTALL)
_PEER_PACKAGES = ["haproxy", "nginx", "varnish", "redis-server", "postgresql-15"]


def describe_machine() -> str:
    # A virtual machine may give every generation of a processor the same name.
    model = re.search(r"(?s)cpu family\s*: (\d+).*?model name\s*: ([^\n]*)", Path("/proc/cpuinfo").read_text())
    processor = f"{model[2]} (family {model[1]})" if model else os.uname().machine
    versions = subprocess.run(["dpkg-query", "--show", "--showformat=${Package} ${source:Upstream-Version}\n",
                               *_PEER_PACKAGES], capture_output=True, text=True).stdout.splitlines()
    node = subprocess.check_output(["node", "--print", "process.versions.node"], text=True)
    versions.append(f"Node.js {node.strip()}")
    return (f"{len(os.sched_getaffinity(0))} cores of {processor}, "
            f"with {', '.join(version.partition('+')[0] for version in versions)}")


def save(file: Path, results: dict[str, Result]) -> None:
    file.write_text(json.dumps({"machine": describe_machine(), "rows": results}, indent=1) + "\n")


def publish(fresh: dict[str, Result]) -> None:
    """Rows that were not run keep their published figures."""
    stored = _PAGE.with_suffix(".json")
    known = {**(json.loads(stored.read_text())["rows"] if stored.exists() else {}), **fresh}
    results = {row.name: known[row.name] for row in all_rows() if row.name in known}
    save(stored, results)
    _PAGE.with_suffix(".svg").write_text(svg_chart(results.values()))
    section = (f"Measured on {describe_machine()}. Every sample is in [benchmarks.json](benchmarks.json).\n\n"
               "![Stockade's lead over each peer](benchmarks.svg)\n\n"
               f"{re.sub('---+', '---', re.sub(' +', ' ', markdown_table(results.values())))}\n")
    _PAGE.write_text(_GENERATED.sub(lambda _: section, _PAGE.read_text()))
