#!/usr/bin/env bash
# Measures the shipped scenarios again, into results/, and draws the pictures of docs/tuning.md
# from them. It takes about eight minutes, and needs an idle machine.
#
#   scripts/regenerate-results.sh [SCENARIO...]
set -euo pipefail
cd "$(dirname "$0")/.."
if [ -z "${ACKWISE:-}" ]; then
    cargo build --release --locked
    ACKWISE=${CARGO_TARGET_DIR:-target}/release/ackwise
fi
[ $# -gt 0 ] || set -- $(basename -s .toml bench-scenarios/*.toml)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

for name in "$@"; do
    # This one takes minutes of real time, and is meant to fail its expectations.
    command=run expected=0
    [ "$name" != tune-me ] || command=predict expected=1
    status=0
    "$ACKWISE" $command "bench-scenarios/$name.toml" --out "$scratch/$name" --markdown \
        >"$scratch/README.md" || status=$?
    [ $status = $expected ] || { cat "$scratch/README.md" >&2; exit 1; }

    rm -rf "results/$name"
    mkdir -p "results/$name"
    # `ackwise report` draws everything else again from result.json.
    cp "$scratch/$name/result.json" "$scratch/README.md" "results/$name/"
    "$ACKWISE" report "$scratch/$name" --svg "$scratch/$name" >/dev/null 2>&1
    for picture in $(grep -oh "results/$name/[a-z_0-9-]*\.svg" docs/tuning.md README.md | sort -u); do
        cp "$scratch/$name/$(basename "$picture")" "$picture"
    done
done
