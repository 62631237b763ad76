#!/usr/bin/env bash
# Runs the reference system on nine hosts, cuts three of them off, and accounts for every message.
# docs/deploy.md explains it.
#
#   scripts/across-machines.sh
#
# Needs Linux, ip, unshare, jq, the nats CLI and nats-server (or NATS_SERVER_BIN). ACKWISE names the
# binary; without it, one is built. The exit code is 0 only if every check holds.
set -euo pipefail

readonly ORDERS=3000 RATE=60 PARTITION_SECONDS=20 REFUNDS_EACH_TIME=50
readonly STREAMS=(ORDERS ACKWISE_DLQ_ORDERS ACKWISE_ADVISORIES_billing@ORDERS)

find_program() {
    command -v "$1" || { echo "$1 is needed and was not found" >&2 && exit 2; }
}

# The hosts are network namespaces inside a user, mount and PID namespace of this run's own. So
# nothing touches the real network, and when the run ends the kernel removes all that it made.
if [[ ${1:-} != --inside ]]; then
    for program in ip unshare jq nats; do find_program $program >/dev/null; done
    if [[ -z ${ACKWISE:-} ]]; then
        root=$(dirname "$0")/..
        cargo build --release --manifest-path "$root/Cargo.toml"
        ACKWISE=${CARGO_TARGET_DIR:-$root/target}/release/ackwise
    fi
    ackwise=$(find_program "$ACKWISE")
    server=$(find_program "${NATS_SERVER_BIN:-nats-server}")
    folder=$(mktemp -d)
    env -i PATH="$PATH" HOME="$folder" \
        unshare --map-root-user --net --pid --mount-proc --kill-child \
        bash "$0" --inside "$(realpath "$ackwise")" "$(realpath "$server")" &
    run=$!
    trap 'kill -KILL $run 2>/dev/null || true; rmdir "$folder"' EXIT
    wait $run
    trap 'rmdir "$folder"' EXIT
    exit
fi
readonly ackwise=$2 server=$3
mount -t tmpfs none /run
mount -t tmpfs none "$HOME"
cd "$HOME"
trap '[[ $? == 0 ]] || tail -n 6 ./*.log >&2' EXIT

say() { printf '%3d s  %s\n' $SECONDS "$*"; }

# await WHAT COMMAND...: repeats it until it succeeds, and leaves its output in the file `answer`.
await() {
    local deadline=$((SECONDS + 120))
    until "${@:2}" >answer 2>/dev/null; do
        ((SECONDS < deadline)) || { say "waited in vain for $1" && exit 1; }
        sleep 0.5
    done
}

on() { ip netns exec "$@"; }
url() { echo "nats://10.0.0.${1#nats}:4222"; }
readonly ALL="nats://10.0.0.1:4222,nats://10.0.0.2:4222,nats://10.0.0.3:4222"
# The node through which this script looks, which is never the one cut off.
export NATS_URL=$ALL

leader() { nats stream info "$1" --json | jq -er .cluster.leader; }
has_other_leader() { local now && now=$(leader "$1") && [[ $now != "$2" ]]; }
is_whole() { nats stream info "$1" --json | jq -e '[.cluster.replicas[].current] == [true, true]'; }
is_drained() {
    nats consumer info ORDERS "$1" --json | jq -e '.num_pending + .num_ack_pending == 0'
}
entries() { "$ackwise" dlq list ORDERS --consumer "$1" --json; }
has_entries() { entries "$1" | jq -e "length >= $2"; }

start_network() {
    for bridge in main island; do ip link add name $bridge up type bridge; done
    ip address add 10.0.0.254/24 dev main
    local number=0
    for host in nats{1,2,3} publisher worker{1,2,3} dlq{1,2}; do
        ip netns add $host
        ip link add name $host up master main type veth peer name eth0 netns $host
        ip -n $host address add "10.0.0.$((++number))/24" dev eth0
        ip -n $host link set eth0 up
        ip -n $host link set lo up
    done
}

start_cluster() {
    for host in nats{1,2,3}; do
        on $host "$server" --jetstream --store_dir $host --name $host --cluster_name demo \
            --cluster "nats://10.0.0.${host#nats}:6222" --routes "${ALL//4222/6222}" &>$host.log &
    done
    await "the cluster" nats stream add ORDERS --subjects 'orders.>' --replicas 3 --defaults
    await "a consumer" nats consumer add ORDERS billing --pull --filter orders.refund \
        --wait 10s --defaults
}

# One order in fifty can never succeed, and one in twenty fails once.
readonly HANDLER='
    [ $((ACKWISE_KEY % 50)) != 0 ] || exit 65
    [ $((ACKWISE_KEY % 20)) != 1 ] || [ "$ACKWISE_ATTEMPT" != 1 ] || exit 1
    echo "$ACKWISE_KEY" >>"$0.done"'

# start HOST NODE ARGUMENTS...: a process that begins on NODE, and learns of the others from it.
start() {
    NATS_URL=$(url "$2") on "$1" "$ackwise" "${@:3}" >"$1.out" 2>"$1.log" &
    await "$1" grep -q "Ctrl-C stops" "$1.log"
}

start_worker() {
    start "$1" "$2" work ORDERS shipping --create --filter orders.new --ack-wait 10s \
        --key-json /id --retry-delays 200ms -- sh -c "$HANDLER" "$1"
}

# A worker that is not ours terminates some refunds, which only the dlq service can park.
refunds=0
terminate_refunds() {
    refunds=$((refunds + REFUNDS_EACH_TIME))
    seq $REFUNDS_EACH_TIME | "$ackwise" publish orders.refund >/dev/null
    terminate_rest() {
        nats consumer next ORDERS billing --term --count $REFUNDS_EACH_TIME --timeout 1s
        is_drained billing
    }
    await "the refunds" terminate_rest
    await "their entries" has_entries billing $refunds
    say "$refunds refunds are terminated and parked"
}

failed=0
# check WHAT FOUND WANTED
check() {
    if [[ $2 == "$3" ]]; then echo "ok      $1: $2"; else echo "FAILED  $1: $2, not $3" && failed=1; fi
}

account() {
    sort -n worker?.done >runs
    uniq runs >completed
    await "the dead letters" entries shipping
    jq -r '.[].key' answer | sort -n >parked
    check "orders confirmed" "$(jq .published publisher.out)" $ORDERS
    await "the stream" nats stream info ORDERS --json
    check "messages stored" "$(jq .state.messages answer)" $((ORDERS + refunds))
    check "orders completed" "$(wc -l <completed)" $((ORDERS - ORDERS / 50))
    check "orders parked" "$(wc -l <parked)" $((ORDERS / 50))
    check "orders neither completed nor parked" "$(seq $ORDERS | grep -cvxFf completed -f parked)" 0
    await "the dead letters" entries billing
    check "refund entries" "$(jq length answer)" $refunds
    check "distinct refunds with their payload" \
        "$(jq 'map(select(.size > 0).sequence) | unique | length' answer)" $refunds
    echo "        orders completed more than once: $(uniq -d runs | wc -l)"
}

start_network
start_cluster
await "a leader" leader ORDERS
cut=$(<answer)
mapfile -t others < <(printf '%s\n' nats{1,2,3} | grep -vx "$cut")
NATS_URL=$(url "${others[0]}")
start dlq1 "$cut" dlq serve ORDERS billing
start dlq2 "${others[1]}" dlq serve ORDERS billing
start_worker worker1 "$cut"
start_worker worker2 "${others[0]}"
start_worker worker3 "${others[1]}"
seq -f '{"id":%g}' $ORDERS | on publisher "$ackwise" publish orders.new --id-pointer /id \
    --rate $RATE --json --server "$(url "$cut")" >publisher.out 2>publisher.log &
publisher=$!
say "publishing $ORDERS orders through $cut, which leads the stream"
terminate_refunds
await "work on the first host" test -s worker1.done

for host in "$cut" worker1 dlq1; do ip link set "$host" master island; done
heal_at=$((SECONDS + PARTITION_SECONDS))
say "cut off: $cut, worker1 and dlq1"
for stream in "${STREAMS[@]}"; do
    await "a leader of $stream" has_other_leader "$stream" "$cut"
done
say "$(leader ORDERS) leads the stream"
terminate_refunds
while ((SECONDS < heal_at)); do sleep 0.5; done

for host in "$cut" worker1 dlq1; do ip link set "$host" master main; done
say "healed"
before=$(wc -l <worker1.done)
wait $publisher || say "the publisher failed"
await "the workers" is_drained shipping
for stream in "${STREAMS[@]}"; do await "all replicas of $stream" is_whole "$stream"; done
terminate_refunds

account
check "worker1 worked again after the partition" "$(($(wc -l <worker1.done) > before))" 1
exit $failed
