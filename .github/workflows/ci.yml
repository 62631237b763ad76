name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  CARGO_INCREMENTAL: 0

jobs:
  tests:
    runs-on: ubuntu-24.04
    # Debian's chromium and nats-server packages, and the oldest Rust that the crates claim.
    container: rust:1.95-bookworm
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: scripts/peers/go.mod
          cache-dependency-path: scripts/peers/go.sum
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run

  benches:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
      - run: rustup update --no-self-update stable
      - name: Compare with the branch that this merges into
        shell: bash
        run: scripts/perf/compare_benches.py HEAD^1 | tee -a "$GITHUB_STEP_SUMMARY"

  gate:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - run: rustup update --no-self-update stable
      - name: The proposed setting must meet the scenario's expectations
        shell: bash
        run: |
          cargo run --release --locked -- run bench-scenarios/rollout-gate.toml --out gate --markdown |
            tee -a "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: gate
          path: gate

  install:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - run: rustup update --no-self-update stable
      - run: scripts/check-install.sh
      - run: scripts/audit.sh --advisories
