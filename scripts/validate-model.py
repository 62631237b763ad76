#!/usr/bin/env python3
"""Draws random scenarios, runs each on a real server and on the model, and reports the errors.

    scripts/validate-model.py [--seed N] [--count N] [--out DIR] [--only N ...]

ACKWISE names the binary; by default the release build is made and used. It needs a quiet machine.
The exit code is 0 if at least 90% of the scenarios agree. docs/predicting.md explains it.
"""

import argparse
import json
import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Keys = dict[str, Any]
Metrics = dict[str, float]

ROOT = Path(__file__).resolve().parent.parent
REQUIRED_SHARE = 0.9
# Each metric, with the relative and the absolute error of which it may have the larger.
TOLERANCES = {
    "goodput": (0.05, 0.0),
    "redelivery_overhead": (0.10, 0.02),
    "latency_p50_ms": (0.15, 3.0),
    "latency_p99_ms": (0.15, 3.0),
}
Z_99 = statistics.NormalDist().inv_cdf(0.99)


def ms(millis: float) -> str:
    return f"{max(1, round(millis))}ms"


class Draw(random.Random):
    """One scenario: a common base, which a regime then pushes towards its own limit."""

    def __init__(self, seed: int, number: int) -> None:
        super().__init__(f"{seed}/{number}")
        client = self.choice(["ackwise", "buffered", "batch"])
        self.workers = self.randint(2, 6)
        self.slots = self.workers * self.choice([2, 4, 8])
        # Slots turn over 500 to 1,500 times a second: enough messages for a p99 in a short run.
        self.capacity = self.uniform(500, 1500)
        self.mean = 1000 * self.slots / self.capacity
        self.keys: Keys = {
            "seed": self.randrange(1_000_000),
            "load.warmup": "500ms",
            "load.duration": "3s",
            "load.drain": "1500ms",
            "consumer.max_deliver": self.choice([3, 5, 10]),
            "workers.client": client,
            "workers.count": self.workers,
            "workers.concurrency": self.slots // self.workers,
            "workers.on_failure": self.choice(["delay", "delay", "nak"]),
            "workers.retry_delays": [ms(self.uniform(50, 250)), ms(self.uniform(200, 400))],
            "handler.time": self.handler_time(self.choice(["fixed", "exponential", "log-normal"])),
            "handler.varies_by": self.choice(["message", "attempt"]),
            "failures.transient": self.choice([0, 0, 0.03, 0.1]),
            "failures.poison": self.choice([0, 0.005]),
            "failures.permanent": self.choice([0, 0.005]),
        }
        if client != "ackwise":
            per_worker = self.slots // self.workers
            self.keys["workers.prefetch"] = per_worker * self.choice([2, 5, 20])

    def handler_time(self, shape: str) -> Any:
        if shape == "fixed":
            return ms(self.mean)
        if shape == "exponential":
            return {"mean": ms(self.mean)}
        sigma = self.uniform(0.5, 1.1)
        median = self.mean / math.exp(sigma**2 / 2)
        return {"p50": ms(median), "p99": ms(median * math.exp(Z_99 * sigma))}

    def load(self, low: float, high: float) -> float:
        """Sets the rate, as a share of what the handlers could do."""
        self.keys["load.rate"] = rate = round(self.capacity * self.uniform(low, high))
        return rate

    def healthy(self) -> None:
        self.load(0.25, 0.6)
        self.keys["network.round_trip"] = self.choice(["0s", "0s", "4ms"])

    def window_bound(self) -> None:
        busy = self.load(0.5, 0.8) * self.mean / 1000
        self.keys["consumer.max_ack_pending"] = max(2, round(busy * self.uniform(0.6, 1.0)))

    def deadline_bound(self) -> None:
        self.load(0.3, 0.6)
        # One missed deadline causes the next, so it takes more messages for two runs to agree.
        self.keys["load.duration"] = "9s"
        self.keys["handler.time"] = self.handler_time("log-normal")
        self.keys["workers.heartbeats"] = False
        deadline = self.mean * self.uniform(1.5, 4)
        if self.random() < 0.5:
            self.keys["consumer.ack_wait"] = ms(deadline)
        else:
            self.keys["consumer.backoff"] = [ms(deadline), ms(3 * deadline)]

    def overloaded(self) -> None:
        self.load(1.15, 1.6)
        self.keys["consumer.ack_wait"] = self.choice(["30s", "600ms"])
        if self.random() < 0.4:
            self.keys["downstream.capacity"] = max(1, round(0.75 * self.slots))

    def incident(self) -> None:
        self.load(0.25, 0.5)
        self.keys["consumer.ack_wait"] = ms(self.uniform(500, 1000))
        kind = self.choice(["outage", "slowdown", "kill-workers"])
        at, lasts = self.uniform(300, 800), self.uniform(300, 900)
        self.keys["incident"] = [{"kind": kind, "at": ms(at), "lasts": ms(lasts)}]


REGIMES: list[Callable[[Draw], None]] = [
    Draw.healthy,
    Draw.window_bound,
    Draw.deadline_bound,
    Draw.overloaded,
    Draw.incident,
]


def toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value)


@dataclass
class Pair:
    regime: str
    measured: Metrics
    predicted: Metrics
    valid: bool

    def error(self, metric: str) -> float:
        return abs(self.predicted[metric] - self.measured[metric])

    def within(self, metric: str) -> bool:
        relative, absolute = TOLERANCES[metric]
        return self.error(metric) <= max(relative * self.measured[metric], absolute)

    def agrees(self) -> bool:
        return self.valid and all(map(self.within, TOLERANCES))


def engine(binary: str, command: str, scenario: Path) -> dict[str, Any]:
    out = scenario.with_name(f"{scenario.stem}-{command}")
    arguments = [binary, command, str(scenario), "--json", "--out", str(out)]
    ran = subprocess.run(arguments, capture_output=True, text=True, check=False)
    if not ran.stdout:
        sys.exit(f"{' '.join(arguments)} failed:\n{ran.stderr}")
    case: dict[str, Any] = json.loads(ran.stdout)["cases"][0]
    return case


def compare(binary: str, seed: int, number: int, folder: Path) -> Pair:
    draw, regime = Draw(seed, number), REGIMES[(number - 1) % len(REGIMES)]
    regime(draw)
    scenario = folder / f"{number}.toml"
    scenario.write_text("".join(f"{key} = {toml(value)}\n" for key, value in draw.keys.items()))
    live = engine(binary, "run", scenario)
    if not live["valid"]:
        # The tool itself ran late, which says nothing about the model. Twice counts as a miss.
        live = engine(binary, "run", scenario)
    predicted = engine(binary, "predict", scenario)["metrics"]
    pair = Pair(regime.__name__.replace("_", "-"), live["metrics"], predicted, live["valid"])
    cells = [
        f"{pair.measured[m]:.5g} / {predicted[m]:.5g}{'' if pair.within(m) else ' **miss**'}"
        for m in TOLERANCES
    ]
    note = "" if pair.valid else " (invalid run)"
    row(str(number), pair.regime + note, draw.keys["workers.client"], *cells)
    return pair


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def head(*titles: str) -> None:
    row(*titles)
    row(*["---"] * len(titles))


def summarise(pairs: list[Pair]) -> None:
    print()
    head("Metric", "Within tolerance", "Median error", "Largest error")
    for metric in TOLERANCES:
        if metric == "redelivery_overhead":
            errors, unit = [100 * pair.error(metric) for pair in pairs], " points"
        else:
            errors, unit = [100 * p.error(metric) / p.measured[metric] for p in pairs], "%"
        within = f"{sum(pair.within(metric) for pair in pairs)} of {len(pairs)}"
        row(metric, within, f"{statistics.median(errors):.1f}{unit}", f"{max(errors):.1f}{unit}")
    agreeing, invalid = sum(p.agrees() for p in pairs), sum(not p.valid for p in pairs)
    print(f"\n{agreeing} of {len(pairs)} scenarios agree on all four; {invalid} had no valid run.")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    parser.add_argument("--count", type=int, default=40)
    parser.add_argument("--only", type=int, nargs="+", help="run these numbers of the draw")
    parser.add_argument("--out", type=Path, help="keep the scenarios and results here")
    args = parser.parse_args()
    if args.count < 1:
        parser.error("--count must be at least 1")
    binary = os.environ.get("ACKWISE")
    if not binary:
        subprocess.run(["cargo", "build", "--release", "--quiet"], cwd=ROOT, check=True)
        binary = str(ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release" / "ackwise")

    print(f"Seed {args.seed}. Each cell is measured / predicted.\n")
    head("#", "Regime", "Client", *TOLERANCES)
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.out or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        numbers = args.only or range(1, args.count + 1)
        pairs = [compare(binary, args.seed, number, folder) for number in numbers]
    summarise(pairs)
    return 0 if sum(pair.agrees() for pair in pairs) >= REQUIRED_SHARE * len(pairs) else 1


if __name__ == "__main__":
    sys.exit(main())
