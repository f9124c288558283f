"""Results as a Markdown table, padded so that it reads in a terminal too."""

import operator
import statistics
from collections.abc import Iterable, Iterator

from bench.row import SUBJECT
from bench.runner import Result

_COLUMNS = ["Row", "Contender", "Median", "Range", "Lead", "Target", "Notes"]


def figure(value: float) -> str:
    """Three significant digits."""
    return f"{float(f'{value:.3g}'):,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def lead(result: Result, other: str) -> float | None:
    """How many times better Stockade was in the median round. A shared machine changes speed from one second to
    the next, which cancels within a round."""
    if other == SUBJECT or SUBJECT not in result["figures"]:
        return None
    ours, theirs = result["figures"][SUBJECT]["samples"], result["figures"][other]["samples"]
    above, below = (theirs, ours) if result["lower_is_better"] else (ours, theirs)
    return statistics.median(map(operator.truediv, above, below)) if min(below) > 0 else None


def _verdict(result: Result, name: str) -> str:
    if name == SUBJECT and (bound := result["bound"]) is not None:
        median = result["figures"][name]["median"]
        target = f"{'≤' if result['lower_is_better'] else '≥'} {figure(bound)}"
        met = median <= bound if result["lower_is_better"] else median >= bound
    elif name in result["targets"] and (ratio := lead(result, name)) is not None:
        target, met = f"{result['targets'][name]:g}×", ratio >= result["targets"][name]
    else:
        return ""
    return f"{target}: {'met' if met else '**missed**'}"


def _contender_lines(result: Result) -> Iterator[list[str]]:
    for name, figures in result["figures"].items():
        ratio = lead(result, name)
        notes = (f"{figure(value)} " + note.replace("_", " ") for note, value in figures["notes"].items())
        yield [name, figure(figures["median"]),
               f"{figure(min(figures['samples']))}–{figure(max(figures['samples']))}",
               "" if ratio is None else f"{figure(ratio)}×", _verdict(result, name), "; ".join(notes)]
    for name, reason in result["not_run"].items():
        yield [name, "", "", "", "", f"not run: {reason}"]
    if "error" in result:
        yield ["", "", "", "", "**failed**", ""]


def markdown_table(results: Iterable[Result]) -> str:
    lines = [_COLUMNS]
    for result in results:
        label = f"{result['title']} ({result['unit']})"
        for cells in _contender_lines(result):
            lines.append([label, *cells])
            label = ""
    widths = [max(map(len, column)) for column in zip(*lines)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, cells, widths))} |" for cells in lines)
