"""Runs every linter over the files under a folder. All of them run, even after one has failed."""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build/lint"
TIDY = "clang-tidy-22"


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def passes(*command: str | Path) -> bool:
    return subprocess.run(command).returncode == 0


class Unit:
    """What clang-tidy reads in one go: a folder's unity file, or a source file that stands alone."""

    def __init__(self, entry: dict[str, str]) -> None:
        self.file = Path(entry["file"])
        self.command = entry["command"]
        self.sources = [self.file]
        if self.file.parent.name == "Unity":
            self.sources = [Path(name) for name in re.findall(r'#include "(.+)"', self.file.read_text())]

    def fingerprint(self) -> str:
        """Covers all that the verdict depends on: the linter, its checks, the flags and each file read."""
        words = shlex.split(self.command)
        rule = subprocess.run([*words[:words.index("-o")], "-M", self.file], capture_output=True, text=True)
        digest = hashlib.sha256((output_of(TIDY, "--version") + self.command + rule.stderr).encode())
        for name in [".clang-tidy", *shlex.split(rule.stdout.replace("\\\n", " "))[1:]]:
            digest.update(Path(name).read_bytes())
        return digest.hexdigest()

    def tidy(self) -> bool:
        passed_before = BUILD / "passed" / self.fingerprint()
        if passed_before.exists():
            return True
        done = subprocess.run([TIDY, "-p", BUILD, "--config-file=.clang-tidy", "--quiet", self.file],
                              capture_output=True, text=True)
        if done.returncode != 0:
            print(done.stdout or done.stderr, flush=True)
            return False
        passed_before.parent.mkdir(exist_ok=True)
        passed_before.touch()
        return True


def clang_tidy(files: Sequence[Path]) -> bool:
    output_of("cmake", "--preset", "lint", "--log-level=WARNING")
    folders = {ROOT / file.parent for file in files}
    units = [unit for unit in map(Unit, json.loads((BUILD / "compile_commands.json").read_text()))
             if any(source.parent in folders for source in unit.sources)]
    units.sort(key=lambda unit: len(unit.sources), reverse=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(Unit.tidy, units)))


def on_files(*command: str) -> Callable[[Sequence[Path]], bool]:
    return lambda files: passes(*command, *files)


CPP = r".*\.(cpp|h)"
# Name, the paths that it covers, and how it is run.
LINTERS: list[tuple[str, str, Callable[[Sequence[Path]], bool]]] = [
    ("clang-format", CPP, on_files("clang-format-22", "--dry-run", "--Werror")),
    ("shellcheck", r".*\.sh|dev|\.ci/run|.*/(pre|post)(inst|rm)", on_files("shellcheck", "--external-sources")),
    ("flake8", r".*\.py", on_files(sys.executable, "-m", "flake8")),
    ("mypy", r"(?!tests/e2e/).*\.py", on_files(sys.executable, "-m", "mypy", "--no-error-summary")),
    ("eslint", r".*\.[cm]?js", on_files("node_modules/.bin/eslint", "--max-warnings=0")),
    ("tsc", r"(?!tests/).*\.([cm]?js|ts)", lambda _: passes("node_modules/.bin/tsc")),
    ("clang-tidy", CPP, clang_tidy),
]


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev lint", description=__doc__)
    parser.add_argument("folders", nargs="*", default=["."], metavar="FOLDER")
    folders = parser.parse_args().folders
    os.chdir(ROOT)
    listed = output_of("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *folders)
    files = [path for path in map(Path, listed.split("\0")) if path.is_file()]
    if not files:
        parser.error(f"there are no files under {' '.join(folders)}")
    failed = False
    for name, pattern, run in LINTERS:
        if covered := [file for file in files if re.fullmatch(pattern, str(file))]:
            start = time.monotonic()
            passed = run(covered)
            print(f"{name}: {'ok' if passed else 'FAILED'} ({len(covered)} files, "
                  f"{time.monotonic() - start:.0f} s)", flush=True)
            failed |= not passed
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
