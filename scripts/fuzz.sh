#!/usr/bin/env bash
# Fuzzes our parsers, each for SECONDS (60 by default). No input may cause a panic or an overflow,
# or take 10 s or 2 GiB. Each target also checks what fuzz/src states for it:
#
#   scenario    TOML and --set, through to cases that can be stored and opened again
#   value       durations, sizes, shares, rates and expectations survive being written
#   timings     a CSV file gives times in range, whatever its line ends
#   messages    a file of messages gives only subjects and headers that can be sent
#   saved       every saved form, through to a diagnosis with no control character
#   evidence    the doctor's folder, through to the same and the check of a recovery
#   result      result.json, through to reports and comparisons in which text stays text
#   histogram   the same, from a damaged histogram
#   ack         ack subjects and replies survive being written
#   envelope    a dead letter that opens can be sealed and opened again
#
#   scripts/fuzz.sh [SECONDS] [TARGET...]
#
# Needs jq and a C++ compiler. If cargo-fuzz is missing, it is installed into target/tools. The exit
# code is 1 if an input fails. It is kept in fuzz/artifacts, and this runs it again:
#
#   cargo fuzz run --dev --sanitizer none TARGET FILE
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=60
if [[ ${1:-} =~ ^[1-9][0-9]*$ ]]; then seconds=$1 && shift; fi
[ $# -gt 0 ] || set -- $(basename -s .rs fuzz/src/bin/*.rs)
for target in "$@"; do
    [ -f "fuzz/src/bin/$target.rs" ] || { echo "usage: $0 [SECONDS] [TARGET...]" >&2 && exit 2; }
done

export PATH="$PATH:$PWD/target/tools/bin"
command -v cargo-fuzz >/dev/null || cargo install cargo-fuzz --locked --debug --root target/tools
# The versions that ship are the ones to fuzz.
cp Cargo.lock fuzz/

# Makes a file in $corpus of each line of standard input, in which \n starts a new line.
each_line() {
    local number=0 line
    while IFS= read -r line; do printf %b "$line" >"$corpus/seed-$((++number))"; done
}

# Prints the string literals that match a pattern, in the given source files.
literals() { grep -rhoP -- "\"\\K$1(?=\")" "${@:2}" | sort -u; }

seed() {
    case $1 in
        scenario)
            cp bench-scenarios/*.toml "$corpus"
            grep -rhoP -- "--set '?[^ \`']+" docs | tr -d "'" | each_line
            awk -v to="$corpus/docs-" '/^```/ { inside = /toml/; n++; next } inside { print >(to n) }' docs/*.md
            ;;
        value) literals '[<>=]* ?[0-9][^"]*' bench-scenarios | each_line ;;
        timings | messages) literals '(\\.|[^"])*\\n(\\.|[^"])*' crates/experiment/tests/it/inputs.rs | each_line ;;&
        messages) grep -ohP 'r#"\K.*(?="#)' crates/experiment/tests/it/inputs.rs | split -l 1 - "$corpus/json-" ;;
        saved)
            for file in $(find crates/snapshot/tests/it/inputs -type f); do cp "$file" "$corpus/${file//\//-}"; done
            jq -sc add crates/doctor/tests/it/format-1/{before,after}.json >"$corpus/twice"
            ;;
        evidence) jq -sc . crates/doctor/tests/it/format-1/{before,after,survey,diagnosis}.json >"$corpus/frozen" ;;
        result)
            for file in results/*/result.json crates/experiment/tests/frozen/*.json; do
                jq -c '.cases |= .[:2] | .cases[].runs |= .[:2] | .cases[].runs[].timeline |= .[:3]' "$file" \
                    >"$corpus/${file//\//-}"
            done
            ;;
        histogram)
            jq -r '.cases[0].runs[0].histograms.latency' results/tour/result.json | base64 -d >"$corpus/stored"
            # The same format uncompressed: three digits, up to 2048, and one value.
            printf '\x1c\x84\x93\x13%b%b%b%b%b%b\x13\x02' '\0\0\0\x02' '\0\0\0\0' '\0\0\0\x03' \
                '\0\0\0\0\0\0\0\x01' '\0\0\0\0\0\0\x08\0' '\x3f\xf0\0\0\0\0\0\0' >"$corpus/plain"
            ;;
        ack) literals '(\$JS\.ACK\.|-NAK|\+[A-Z])[^"]*' crates/delivery | each_line ;;
        envelope) jq -r '.[].headers | join("\\n")' crates/dlq/tests/samples/entries-1.json | each_line ;;
    esac
}

# No code of ours is unsafe, and without a sanitizer the stable compiler will do.
fuzz() { cargo fuzz "$1" --dev --sanitizer none "${@:2}"; }

fuzz build
mkdir -p fuzz/corpus
# The keys and words that the docs name, and numbers at the edges of their types.
{
    grep -ohP '`\K[a-z][a-z_.0-9-]+(?=`)' docs/*.md | sort -u
    printf '%s\n' -1 4294967295 9223372036854775807 1e308 1e-320 inf nan 1ns 168h 19998y 100%
} | sed 's/.*/"&"/' >fuzz/corpus/words
# Some targets write files for each input.
[ ! -w /dev/shm ] || export TMPDIR=/dev/shm
status=0
for target in "$@"; do
    corpus=fuzz/corpus/$target
    mkdir -p "$corpus"
    seed "$target"
    fuzz run "$target" -- -dict=fuzz/corpus/words \
        -max_total_time="$seconds" -timeout=10 -rss_limit_mb=2048 -print_final_stats=1 || status=1
done
exit $status
