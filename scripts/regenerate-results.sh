#!/usr/bin/env bash
# Measures the shipped scenarios again, into results/. Run it on an idle machine.
#
#   scripts/regenerate-results.sh [SCENARIO...]
set -euo pipefail
cd "$(dirname "$0")/.."
if [ -z "${ACKWISE:-}" ]; then
    cargo build --release --locked
    ACKWISE=target/release/ackwise
fi
[ $# -gt 0 ] || set -- $(basename -s .toml bench-scenarios/*.toml | grep -vx tune-me)

for name in "$@"; do
    scratch=$(mktemp -d)
    "$ACKWISE" run "bench-scenarios/$name.toml" --out "$scratch/run" --markdown >"$scratch/README.md"
    rm -rf "results/$name"
    mkdir -p "results/$name"
    # `ackwise report` draws the rest again from result.json.
    mv "$scratch/run/result.json" "$scratch/README.md" "results/$name/"
    rm -rf "$scratch"
done
