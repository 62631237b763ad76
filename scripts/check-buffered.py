#!/usr/bin/env python3
"""Measures the built-in `buffered` client beside a real nats.go worker, in three regimes.

Needs Go and an idle machine. ACKWISE names the binary; by default the release build is made and used.
The exit code is 1 if goodput differs by more than 15%, or duplicates by more than a quarter
and 2% of the messages.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
BUILT = ["cargo", "run", "--release", "--quiet", "--manifest-path", str(ROOT / "Cargo.toml"), "--"]
ACKWISE = [os.environ["ACKWISE"]] if os.environ.get("ACKWISE") else BUILT


class Regime(NamedTuple):
    name: str
    shared: str
    simulated: str
    flags: list[str]


REGIMES = [
    Regime(
        "Healthy: 8 workers, 10 ms, 5% failures, 500 a second",
        "load = { rate = 500, duration = '5s' }\nworkers.count = 8",
        "handler.time = '10ms'\nfailures.transient = 0.05\nworkers.retry_delays = ['200ms']",
        ["-time", "10ms", "-fail", "0.05", "-nak-delay", "200ms"],
    ),
    Regime(
        "Window-bound: 16 workers, 5 ms, 20% retried after 1 s, window of 100",
        "load = { rate = 600, warmup = '2s', duration = '6s', drain = 0 }\n"
        "workers.count = 16\nconsumer.max_ack_pending = 100",
        "handler.time = '5ms'\nfailures.transient = 0.2\nworkers.retry_delays = ['1s']",
        ["-time", "5ms", "-fail", "0.2", "-nak-delay", "1s"],
    ),
    Regime(
        "Deadline-bound: 16 workers, long tail, AckWait 1 s, overloaded",
        "load = { rate = 600, warmup = '3s', duration = '8s', drain = 0 }\n"
        "workers.count = 16\nconsumer.ack_wait = '1s'",
        "handler = { time = { p50 = '25ms', p99 = '256ms' }, varies_by = 'attempt' }",
        ["-time", "25ms", "-p99", "256ms"],
    ),
]


def measure(regime: Regime, folder: Path) -> tuple[dict[str, float], dict[str, float]]:
    command = json.dumps(["./worker", *regime.flags])
    scenario = folder / "scenario.toml"
    scenario.write_text(
        f"repeats = 3\n{regime.shared}\n"
        f"[[variant]]\nname = 'buffered'\nworkers.client = 'buffered'\n{regime.simulated}\n"
        f"[[variant]]\nname = 'nats.go'\nworkers.client = 'external'\nworkers.command = {command}\n"
    )
    run = [*ACKWISE, "run", str(scenario), "--json", "--out", str(folder / "out")]
    ours, theirs = json.loads(subprocess.run(run, check=True, stdout=subprocess.PIPE).stdout)["cases"]
    return ours["metrics"], theirs["metrics"]


def main() -> int:
    rows = ["| Regime | Goodput, `buffered` | nats.go | Duplicates, `buffered` | nats.go |", "|---" * 5 + "|"]
    agree = True
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        build = ["go", "build", "-C", str(ROOT / "scripts/peers"), "-o", str(folder / "worker"), "./worker"]
        subprocess.run(build, check=True)
        for regime in REGIMES:
            ours, theirs = measure(regime, folder)
            repeats = ours["duplicate_effects"], theirs["duplicate_acks"]
            agree &= abs(ours["goodput"] / theirs["goodput"] - 1) <= 0.15
            agree &= abs(repeats[0] - repeats[1]) <= max(repeats[1] / 4, 0.02 * theirs["acked"])
            figures = (f"{figure:,.0f}" for figure in (ours["goodput"], theirs["goodput"], *repeats))
            rows.append(f"| {regime.name} | {' | '.join(figures)} |")
    print("\n".join(rows))
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
