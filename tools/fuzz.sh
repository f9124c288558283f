#!/bin/bash
# fuzz.sh FUZZER SECONDS [TARGET...]: runs each target for that long, by default all of them.
# Each keeps its corpus and its log under build/fuzz, beside any input that failed.
set -euo pipefail
fuzzer=$(readlink -f "$1")
seconds=$2
shift 2
if [[ ! $seconds =~ ^[1-9][0-9]*$ ]]; then
  echo "Usage: ./dev fuzz [SECONDS [TARGET...]]" >&2
  exit 2
fi
if (($# == 0)); then
  mapfile -t targets < <("$fuzzer")
  set -- "${targets[@]}"
fi
mkdir -p build/fuzz
cd build/fuzz

status=0
for target; do
  # The environment is emptied because a configuration can name its variables.
  if env -i FUZZ_TARGET="$target" UBSAN_OPTIONS=print_stacktrace=1 "$fuzzer" "$target" -max_total_time="$seconds" \
    -max_len=4096 -timeout=20 -rss_limit_mb=2048 -artifact_prefix="$target-" >"$target.log" 2>&1; then
    echo "$target: ok, $(tail -n 1 "$target.log")"
  else
    grep -v '^#[0-9]' "$target.log" | tail -n 40
    echo "$target: FAILED; see build/fuzz/$target.log"
    status=1
  fi
done
exit $status
