#!/usr/bin/env bash
# Checks, from outside the checkout, that what is committed can be installed and depended on:
#
#   1. `cargo install --git` gives an ackwise that lists and runs a built-in scenario;
#   2. so do the packages of `cargo package --workspace`, each with its licence and README;
#   3. a new project on the three libraries builds the documented worker, and nothing of the tool.
#
#   scripts/check-install.sh [--release]
#
# Builds are unoptimised unless --release is given, and share CARGO_TARGET_DIR (by default
# target/check-install). NATS_SERVER_BIN chooses the server.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
case "${1:-}" in
    "") profile=dev ;;
    --release) profile=release ;;
    *) echo "usage: $0 [--release]" >&2 && exit 2 ;;
esac
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$checkout/target/check-install}"
# A package leaves the workspace's profile behind, and another profile would rebuild everything.
export CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=false
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

step() { printf '\n== %s (at %ds)\n' "$1" "$SECONDS"; }
fail() { echo "error: $1" >&2 && exit 1; }

# Lists and runs a scenario with the binary under $1, in an empty folder.
try_installed() (
    cd "$(mktemp -d "$work/empty.XXXX")"
    "$1/bin/ackwise" scenarios >list
    for file in "$work"/clone/bench-scenarios/*.toml; do
        grep -q "^$(basename "$file" .toml) " list || fail "$(basename "$file") is not built in"
    done
    # On a busy machine the tool may call the run's timing invalid (3), which is not at issue here.
    "$1/bin/ackwise" run rollout-gate --set repeats=1 --set load.duration=1s --json >result ||
        [ $? = 3 ] || fail "the scenario did not pass"
    jq -e '.cases | length == 2 and all(.metrics.completed > 0 and .metrics.lost == 0)' result
    test -s results/*/report.html || fail "the run left no report"
)

git clone -q "$checkout" clone
# `cargo install --git` would take crates compiled from an earlier commit for current ones.
(cd clone && cargo clean -q --workspace --profile "$profile")

step "cargo install --git"
cargo install --git "file://$checkout" ackwise --locked --profile "$profile" --root from-git
try_installed "$work/from-git"

step "cargo package --workspace"
rm -rf "$CARGO_TARGET_DIR/package"
(cd clone && cargo package --workspace --locked --no-verify)
mkdir packages .cargo
# Until they are on a registry, the packages find each other through patches.
echo "[patch.crates-io]" >.cargo/config.toml
for archive in "$CARGO_TARGET_DIR"/package/*.crate; do
    name=$(basename "$archive" | sed 's/-[0-9].*//')
    mkdir "packages/$name"
    tar -xzmf "$archive" -C "packages/$name" --strip-components 1
    cmp clone/LICENSE "packages/$name/LICENSE"
    cmp clone/README.md "packages/$name/README.md"
    [ "$name" = ackwise ] || echo "$name.path = \"packages/$name\"" >>.cargo/config.toml
done
(cd packages/ackwise && cargo update --workspace)
cargo install --path packages/ackwise --locked --profile "$profile" --root from-packages
try_installed "$work/from-packages"

step "A new project on the libraries"
cargo new -q --vcs none service
cd service
cp ../packages/ackwise-worker-pool/examples/worker.rs src/main.rs
cat >>Cargo.toml <<'TOML'
ackwise-dlq = "0.1"
ackwise-publisher = "0.1"
ackwise-worker-pool = "0.1"
async-nats = "0.53"
serde_json = "1"
tokio = { version = "1", features = ["macros", "rt-multi-thread"] }
TOML
cargo build --profile "$profile"
cargo tree --edges normal,build --prefix none --format '{p}' | cut -d' ' -f1 | sort -u >used
tool='ackwise-(doctor|experiment|leftovers|loadgen|report|sandbox|snapshot)|clap|comfy-table|csv|hdrhistogram'
tool+='|indicatif|maud|prometheus-client|rayon|schemars|serde-saphyr|statrs|toml|ureq'
if grep -Ex "$tool" used; then fail "the libraries pull in these parts of the tool"; fi

step "Done: the service has $(wc -l <used) crates"
