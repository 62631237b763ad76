"""The rows in which a worker's way of fetching and settling decides, and CPU does not.

`ackwise run` supplies the load for both sides, and watches the Go workers from outside.
"""

import math
from collections.abc import Sequence
from contextlib import ExitStack

from harness import PEERS, Json, Lab, finish_run, print_table, spread

WORKER = str(PEERS / "worker")
# How near a drain comes to the ceiling depends on its last few jobs, so it takes many seeds to tell.
LONG_TAIL_SEEDS = 25
# More runs than this at once slow each other's round trips.
AT_ONCE = 5


def external(*flags: str) -> Json:
    return {"workers.client": "external", "workers.command": [WORKER, *flags]}


def metrics(lab: Lab, keys: Json, throwaway: bool = False) -> Json:
    with lab.start_run(keys, throwaway) as process:
        found: Json = finish_run(process)[0]["metrics"]
        return found


def column(runs: Sequence[Json], name: str, scale: float = 1) -> str:
    return spread([run[name] * scale for run in runs])


def ratio(tops: Sequence[Json], bottoms: Sequence[Json], name: str) -> str:
    return spread([top[name] / bottom[name] for top, bottom in zip(tops, bottoms)])


def long_tail(lab: Lab, rounds: int) -> None:
    """Several rounds run at once, on streams of their own: the workers sleep, and the peer needs a minute."""
    median, p99, workers = 0.05, 0.512, 16  # A log-normal time with sigma 1.
    ceiling = workers / (median * math.exp(0.5))
    shared = {
        "load.rate": 0,
        "load.backlog": 3000,
        "load.drain": "4m",
        "consumer.ack_wait": "2s",
        "workers.count": workers,
    }
    own = {
        "workers.concurrency": 1,
        "handler.time.p50": f"{median}s",
        "handler.time.p99": f"{p99}s",
        "handler.varies_by": "attempt",
    }

    def at_once(keys: Json, seeds: range) -> list[Json]:
        with ExitStack() as stack:
            scenarios = (shared | keys | {"seed": seed + 1} for seed in seeds)
            started = [stack.enter_context(lab.start_run(scenario)) for scenario in scenarios]
            return [finish_run(process)[0]["metrics"] for process in started]

    def side(keys: Json, runs: int) -> list[Json]:
        groups = (range(first, min(first + AT_ONCE, runs)) for first in range(0, runs, AT_ONCE))
        return [found for seeds in groups for found in at_once(keys, seeds)]

    ours = side(own, max(rounds, LONG_TAIL_SEEDS))
    theirs = side(external("-time", f"{median}s", "-p99", f"{p99}s"), rounds)
    print_table(
        [
            "Long-tailed handler",
            "Goodput a second",
            "% of the ceiling",
            "Duplicate effects",
            "Ours, ×",
        ],
        [
            # With no duplicates, the slots' busy share is the ceiling's for the times really drawn.
            ["**Ackwise**", column(ours, "goodput"), column(ours, "worker_use", 100)]
            + [column(ours, "duplicate_effects"), ""],
            [
                "nats.go `Consume`",
                column(theirs, "goodput"),
                column(theirs, "goodput", 100 / ceiling),
            ]
            + [column(theirs, "duplicate_acks"), ratio(ours, theirs, "goodput")],
        ],
    )


def round_trip(lab: Lab, rounds: int) -> None:
    """On throwaway servers of the same binary, since only those can have a round trip added."""
    shared = {"load.rate": 0, "load.backlog": 1500, "network.round_trip": "5ms", "workers.count": 1}
    ours, theirs = [], []
    for _ in range(rounds):
        ours.append(metrics(lab, shared | {"workers.concurrency": 1, "handler.time": "1ms"}, True))
        theirs.append(metrics(lab, shared | external("-time", "1ms", "-one-at-a-time"), True))
    print_table(
        ["1 ms handler, 5 ms round trip", "Goodput a second", "% of the ceiling", "Ours, ×"],
        [
            ["**Ackwise**", column(ours, "goodput"), column(ours, "goodput", 0.1), ""],
            ["nats.go `Next`", column(theirs, "goodput"), column(theirs, "goodput", 0.1)]
            + [ratio(ours, theirs, "goodput")],
        ],
    )


def traced_lateness(trace: str, delay_ms: int) -> float:
    """The 99th percentile of how much later than asked the Go workers got their retries."""
    lines = (map(int, line.split()) for line in trace.splitlines())
    attempts = {(sequence, attempt): (start, end) for sequence, attempt, start, end in lines}
    late = sorted(
        (start - attempts[sequence, attempt - 1][1]) / 1e6 - delay_ms
        for (sequence, attempt), (start, _) in attempts.items()
        if attempt > 1
    )
    return late[math.ceil(0.99 * len(late)) - 1]


def delayed_naks(lab: Lab, rounds: int) -> None:
    """One attempt in eleven fails, so that new messages keep 1,000 NAKs a second coming."""
    delay_ms, share, lateness = 200, 1 / 11, "retry_lateness_p99_ms"
    shared = {
        "load.rate": 10_000,
        "load.warmup": 0,
        "load.duration": "4s",
        "load.payload": "128B",
        "workers.count": 4,
    }
    own = {
        "handler.time": 0,
        "failures.transient": share,
        "workers.retry_delays": [f"{delay_ms}ms"],
        "workers.jitter": 0,
        "workers.max_attempts": 100,
    }
    ours, theirs = [], []
    for seed in range(rounds):
        ours.append(metrics(lab, shared | own | {"seed": seed + 1}))
        trace = lab.scratch() / "trace"
        flags = external("-fail", str(share), "-nak-delay", f"{delay_ms}ms", "-trace", str(trace))
        seen = metrics(lab, shared | flags | {"seed": seed + 1})
        theirs.append(seen | {lateness: traced_lateness(trace.read_text(), delay_ms)})
    print_table(
        ["1,000 delayed NAKs a second", "p99 retry lateness, ms", "Times ours"],
        [
            ["**Ackwise**", column(ours, lateness), ""],
            ["nats.go `NakWithDelay`", column(theirs, lateness), ratio(theirs, ours, lateness)],
        ],
    )
