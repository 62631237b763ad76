#!/usr/bin/env python3
"""Measures Ackwise beside `nats bench` and plain nats.go programs, and prints Markdown tables.

Needs Linux, cargo, go, and nats-server 2.14 or later (on the PATH or in NATS_SERVER_BIN).

Examples:
  scripts/perf/side_by_side.py
  scripts/perf/side_by_side.py publish consume --rounds 3
  scripts/perf/side_by_side.py publish --search
"""

import itertools
import os
import re
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import goodput
import throughput as work
from harness import Lab, arguments, figure, laboratory, note, print_table, spread
from throughput import Sample

Step = Callable[[Lab, str], Sample]


@dataclass(frozen=True)
class Side:
    """Its steps share streams, and each gives a sample to a table of its own."""

    program: str
    words: str
    steps: Sequence[Step]

    def __str__(self) -> str:
        return f"`{self.program} {self.words}`".replace(" `", "`")


def bench(words: str, step: Step) -> Side:
    return Side("nats bench js", words, [step])


# The titles of a row's tables, then our side, then the peers at the best flags of --search.
THROUGHPUT: dict[str, tuple[Sequence[str], Sequence[Side]]] = {
    "publish": (
        ["Publish, no ids"],
        [
            Side("ackwise publish", "--no-ids", [work.our_publish]),
            bench("pub async --batch 2000 --clients 4", work.peer_publish),
            bench("pub fast --batch 2000 --clients 4 --max-outstanding-acks 2", work.peer_publish),
        ],
    ),
    "publish-ids": (
        ["Publish, with ids"],
        [
            Side("ackwise publish", "", [work.our_publish]),
            bench("pub async --dedup --batch 2000 --clients 4", work.peer_publish),
        ],
    ),
    "consume": (
        ["Consume and ack"],
        [
            Side("ackwise run", "", [work.our_consume]),
            bench("consume --batch 4000 --clients 4", work.peer_consume),
            bench("fetch --batch 2000 --clients 2", work.peer_consume),
        ],
    ),
    "both": (
        ["Publish and consume"],
        [
            Side("ackwise run", "", [work.our_both]),
            bench(
                "pub async --batch 2000 --clients 4 + consume --batch 2000 --clients 4",
                work.peer_both,
            ),
        ],
    ),
    "dead-letters": (
        ["Park", "Replay"],
        [
            Side("ackwise dlq", "", [work.our_park, work.our_replay]),
            Side("deadletters", "", [work.peer_park, work.peer_replay]),
        ],
    ),
}
GOODPUT = {
    "long-tail": goodput.long_tail,
    "round-trip": goodput.round_trip,
    "delayed-naks": goodput.delayed_naks,
}


def other_flags(side: Side) -> list[Side]:
    """The side at every batch size and number of clients worth a try."""
    grid = itertools.product([100, 500, 2000, 4000], [1, 2, 4])
    batched = ((re.sub(r"--batch \d+", f"--batch {b}", side.words), c) for b, c in grid)
    words = (re.sub(r"--clients \d+", f"--clients {clients}", text) for text, clients in batched)
    return [replace(side, words=text) for text in dict.fromkeys(words)]


def race(lab: Lab, titles: Sequence[str], sides: Sequence[Side], rounds: int) -> None:
    samples: dict[tuple[str, str], list[Sample]] = {}
    for number in range(rounds):
        # Every other round goes backwards, so that a machine that drifts favours no side.
        for side in sides[:: -1 if number % 2 else 1]:
            for title, step in zip(titles, side.steps):
                samples.setdefault((title, str(side)), []).append(step(lab, side.words))
            lab.clear()
    header = [
        "Messages a second",
        "Client CPU, µs",
        "Server CPU, µs",
        "Our rate, ×",
        "Ours per client CPU second, ×",
    ]
    for title in titles:
        ours = samples[title, str(sides[0])]
        peers = [[str(side), *cells(samples[title, str(side)], ours)] for side in sides[1:]]
        print_table([title, *header], [[f"**{sides[0]}**", *cells(ours, ours)[:3], "", ""], *peers])


def cells(side: Sequence[Sample], ours: Sequence[Sample]) -> list[str]:
    return [
        spread([sample.rate for sample in side]),
        spread([sample.client for sample in side]),
        figure(statistics.median(sample.server for sample in side)),
        spread([our.rate / their.rate for our, their in zip(ours, side)]),
        spread([their.client / our.client for our, their in zip(ours, side)]),
    ]


def main() -> None:
    parser = arguments(__doc__, [*THROUGHPUT, *GOODPUT])
    parser.add_argument("--rounds", type=int, default=5, help="runs of each side (default: 5)")
    parser.add_argument("--search", action="store_true", help="try `nats bench` at many flags")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds is at least 1")
    load = os.getloadavg()[0]
    with laboratory(args.ackwise) as lab:
        print(f"{lab.describe()}; load average {load:.2f} at the start.")
        print(f"Medians of {args.rounds} rounds, with the lowest and highest.\n", flush=True)
        for row in args.rows:
            note(f"Measuring {row}")
            if row in GOODPUT:
                GOODPUT[row](lab, args.rounds)
                continue
            titles, sides = THROUGHPUT[row]
            if args.search:
                sides = [tried for side in sides for tried in other_flags(side)]
            race(lab, titles, sides, args.rounds)


if __name__ == "__main__":
    main()
