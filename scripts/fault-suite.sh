#!/bin/sh
# The long form of the fault suite: 1,000,000 messages with the pool's defaults, half on one server
# and half on a cluster, then 180,000 more under a finite MaxDeliver. docs/guarantees.md explains it.
#
#   scripts/fault-suite.sh [SEED]
#
# NATS_SERVER_BIN chooses the server. The exit code is 0 only if every check holds.
set -eu
cd "$(dirname "$0")/.."
export FAULT_SUITE_SEED="${1:-1}"

suite() {
    FAULT_SUITE_MESSAGES=$1 cargo test --release --package ackwise --test it "faults::$2" -- \
        --nocapture --test-threads 1
}

status=0
suite 500000 defaults || status=1
suite 90000 max_deliver || status=1
exit $status
