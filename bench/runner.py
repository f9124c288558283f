"""Finds the rows, and runs one."""

import importlib
import pkgutil
import statistics
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NotRequired, TypedDict

from bench import rows
from bench.row import Bench, Row, Sample, Unavailable


class Figures(TypedDict):
    median: float
    samples: list[float]
    notes: dict[str, float]


class Result(TypedDict):
    """A row's outcome, as it is stored in JSON."""

    title: str
    unit: str
    lower_is_better: bool
    targets: dict[str, float]
    bound: float | None
    figures: dict[str, Figures]
    not_run: dict[str, str]
    error: NotRequired[str]


def all_rows() -> list[Row]:
    modules = (importlib.import_module(f"{rows.__name__}.{each.name}")
               for each in pkgutil.iter_modules(rows.__path__))
    return [row for module in modules for row in module.ROWS]


def _summarise(samples: list[Sample]) -> Figures:
    values = [sample.value for sample in samples]
    notes = {name: statistics.median(sample.notes[name] for sample in samples) for name in samples[0].notes}
    return {"median": statistics.median(values), "samples": values, "notes": notes}


def run_row(row: Row, names: list[str], rounds: int, seconds: float, scratch: Path) -> Result:
    """Measures the contenders in `names`. Each round starts with the next, so that none always goes first."""
    result: Result = {"title": row.title, "unit": row.unit, "lower_is_better": row.lower_is_better,
                      "targets": dict(row.targets), "bound": row.bound, "figures": {}, "not_run": {}}
    name = ""
    try:
        with ExitStack() as stack:
            measures = {}
            for name in names:
                bench = Bench(Path(stack.enter_context(TemporaryDirectory(dir=scratch))),
                              seconds / row.repeats if row.short_rounds else seconds)
                try:
                    measures[name] = stack.enter_context(contextmanager(row.contenders[name])(bench))
                except Unavailable as reason:
                    result["not_run"][name] = str(reason)
            samples: dict[str, list[Sample]] = {name: [] for name in measures}
            turns = list(measures)
            for _ in range(min(rounds * row.repeats, row.max_rounds)):
                for name in turns:
                    samples[name].append(measures[name]())
                turns = turns[1:] + turns[:1]
            name = "cleaning up"
        result["figures"] = {name: _summarise(each) for name, each in samples.items()}
    except Exception as error:
        result["error"] = f"{name}: {type(error).__name__}: {error}"
    return result
