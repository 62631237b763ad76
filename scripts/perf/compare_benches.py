#!/usr/bin/env python3
"""Compares the criterion benches of the working tree with a commit's, or with a saved baseline.

A baseline is a set of compiled benches, so both sides run now, in turns, and a machine that has
become slower slows both. Exits with 1 on a clear regression, and with 2 if it could not compare.

Examples:
  scripts/perf/compare_benches.py main
  scripts/perf/compare_benches.py --save before
  scripts/perf/compare_benches.py before --package ackwise-experiment --filter fate
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from harness import ROOT, figure, note, print_table

HOME = ROOT / "target" / "compare-benches"
# Both sides are built in one place, from fresh copies: cargo tells sources apart only by their age.
TREE = HOME / "tree"
BRIEFLY = ["--warm-up-time", "0.2", "--measurement-time", "0.5", "--sample-size", "20"]


def output(*command: object, cwd: Path = ROOT) -> bytes:
    return subprocess.check_output([str(word) for word in command], cwd=cwd)


def empty(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def build(commit: str | None, packages: Sequence[str], into: Path) -> Path:
    """Compiles the benches of a commit, or of the working tree."""
    if commit:
        archive = output("git", "archive", "--", commit)
    else:
        files = output("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        pack = ["tar", "--create", "--null", "--ignore-failed-read", "--files-from", "-"]
        archive = subprocess.check_output(pack, input=files, cwd=ROOT)
    subprocess.run(["tar", "--extract", "--touch"], input=archive, cwd=empty(TREE), check=True)
    chosen = [f"--package={package}" for package in packages] or ["--workspace"]
    flags = [
        "--no-run",
        "--message-format=json-render-diagnostics",
        "--target-dir",
        HOME / "target",
    ]
    events = output("cargo", "bench", "--bench", "*", *chosen, *flags, cwd=TREE)
    empty(into)
    for event in map(json.loads, events.splitlines()):
        if event.get("executable") and event["target"]["kind"] == ["bench"]:
            crate = Path(event["manifest_path"]).parent.name
            shutil.copy(event["executable"], into / f"{crate}.{event['target']['name']}")
    return into


def benches(folder: Path, pattern: str) -> set[tuple[str, str]]:
    return {
        (program.name, line.removesuffix(": benchmark"))
        for program in folder.iterdir()
        for line in output(program, "--bench", "--list", pattern).decode().splitlines()
        if line.endswith(": benchmark")
    }


def fastest(program: Path, bench: str) -> float:
    """The nanoseconds for an iteration in the fastest sample, since noise only ever adds time."""
    with tempfile.TemporaryDirectory() as home:
        command = [str(program), "--bench", "--exact", bench, "--nresamples", "1001", *BRIEFLY]
        environment = os.environ | {"CRITERION_HOME": home}
        subprocess.run(command, env=environment, check=True, capture_output=True)
        sample = json.loads(next(Path(home).glob("**/new/sample.json")).read_text())
    return float(min(time / count for time, count in zip(sample["times"], sample["iters"])))


def duel(old: Path, new: Path, bench: str, rounds: int) -> tuple[float, float, float]:
    """Each side's best time, and the slowdown that both those and the typical round bear out."""
    times: dict[Path, list[float]] = {old: [], new: []}
    for number in range(rounds):
        for side in [old, new][:: -1 if number % 2 else 1]:
            times[side].append(fastest(side, bench))
    before, after = min(times[old]), min(times[new])
    typical = statistics.median(now / then for then, now in zip(times[old], times[new]))
    return before, after, min(after / before, typical) - 1


def compare(old: Path, new: Path, pattern: str, rounds: int, margin: float) -> int:
    theirs, ours = benches(old, pattern), benches(new, pattern)
    rows, regressions = [], 0
    for program, bench in sorted(theirs & ours):
        note(f"Measuring {bench}")
        before, after, slowdown = duel(old / program, new / program, bench, rounds)
        if slowdown > margin:
            # Among many benches, chance alone will make one look slow. It will not do so twice.
            before, after, slowdown = duel(old / program, new / program, bench, 2 * rounds)
        regressions += slowdown > margin
        verdict = "**regression**" if slowdown > margin else ""
        rows.append([bench, figure(before), figure(after), f"{after / before - 1:+.0%}", verdict])
    for program, bench in sorted(theirs ^ ours):
        rows.append([bench, "", "", "", "new" if (program, bench) in ours else "not measured now"])
    print_table(["Bench", "Before, ns", "After, ns", "Change", ""], rows)
    if not theirs & ours:
        note("error: the two sides have no bench in common")
        return 2
    return 1 if regressions else 0


def baseline(name: str) -> Path:
    return HOME / "saved" / re.sub(r"\W", "_", name)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    job = parser.add_mutually_exclusive_group(required=True)
    job.add_argument("base", nargs="?", help="a saved baseline's name, or else a commit")
    job.add_argument("--save", metavar="NAME", help="keep the working tree's benches as a baseline")
    parser.add_argument(
        "--package", action="append", default=[], help="only this package's benches"
    )
    parser.add_argument(
        "--filter", default="", metavar="REGEX", help="only benches with such names"
    )
    parser.add_argument("--rounds", type=int, default=3, help="turns for each side (default: 3)")
    parser.add_argument(
        "--margin", type=float, default=20, help="percent slower to allow (default: 20)"
    )
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds is at least 1")
    try:
        if args.save:
            build(None, args.package, baseline(args.save))
            return 0
        old = baseline(args.base)
        if not old.is_dir():
            old = build(args.base, args.package, HOME / "old")
        new = build(None, args.package, HOME / "new")
        return compare(old, new, args.filter, args.rounds, args.margin / 100)
    except subprocess.CalledProcessError as error:
        note(f"error: {error}\n{(error.stderr or b'').decode()}")
        return 2


if __name__ == "__main__":
    sys.exit(main())
