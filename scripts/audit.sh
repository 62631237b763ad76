#!/usr/bin/env bash
# Audits the dependencies against deny.toml: licences, banned crates and sources. That needs no
# network beyond the registry. --advisories also fetches RustSec's database, and checks against it.
#
#   scripts/audit.sh [--advisories]
#
# If cargo-deny is missing, it is installed into target/tools.
set -euo pipefail
cd "$(dirname "$0")/.."
case "${1:-}" in
    "" | --advisories) ;;
    *) echo "usage: $0 [--advisories]" >&2 && exit 2 ;;
esac
version=0.19.0
home="$PWD/target/tools/cargo-deny"
export PATH="$PATH:$home/bin"

if ! command -v cargo-deny >/dev/null; then
    if command -v micromamba >/dev/null; then
        micromamba create -qy -p "$home" -c conda-forge "cargo-deny=$version"
    else
        cargo install --locked --debug --root "$home" "cargo-deny@$version"
    fi
fi

cargo fetch --locked
cargo deny --frozen check licenses bans sources

if [ -n "${1:-}" ]; then
    cargo deny --locked check advisories
else
    echo "advisories not checked: that takes --advisories, and access to GitHub"
fi
