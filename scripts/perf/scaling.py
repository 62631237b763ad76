#!/usr/bin/env python3
"""Times the `ackwise` command on small and large jobs, and prints a Markdown table.

Needs Linux, cargo, go, nats-server (on the PATH or in NATS_SERVER_BIN) and 3 GB of free disk.

Examples:
  scripts/perf/scaling.py
  scripts/perf/scaling.py payloads slots
"""

import os
from collections.abc import Iterator

import throughput
from harness import Ended, Json, Lab, arguments, expect, figure, finish_run, laboratory, note, run

Rows = Iterator[list[str]]


def cost(job: str, ended: Ended, count: float, finding: str = "") -> list[str]:
    # A process can end before its memory is read.
    memory = figure(ended.peak_mb) if ended.peak_mb else ""
    return [job, figure(ended.seconds), figure(ended.cpu / count * 1e6), memory, finding]


def measure(lab: Lab, keys: Json) -> tuple[Json, Ended]:
    """Runs on a throwaway server, as users do. The CPU and memory are the tool's alone."""
    with lab.start_run({"load.payload": "128B", "handler.time": 0} | keys, True) as process:
        return finish_run(process)


def flood(lab: Lab, job: str, count: int, keys: Json) -> list[str]:
    case, ended = measure(lab, {"load.rate": "max", "load.messages": count} | keys)
    expect("completed", case["metrics"]["completed"], count)
    return cost(job, ended, count, f"{figure(case['metrics']['goodput'])} a second")


def payloads(lab: Lab) -> Rows:
    for size, count in [("16B", 200_000), ("1KiB", 200_000), ("64KiB", 8_000), ("1MiB", 500)]:
        yield flood(lab, f"{count:,} messages of {size}", count, {"load.payload": size})


def busy(lab: Lab, job: str, workers: int, slots: int, handler_ms: int) -> list[str]:
    """Drains a backlog that keeps every slot busy for four seconds."""
    ceiling = workers * slots * 1000 // handler_ms
    keys = {
        "load.rate": 0,
        "load.backlog": 4 * ceiling,
        "consumer.max_ack_pending": 100_000,
        "workers.count": workers,
        "workers.concurrency": slots,
        "handler.time": f"{handler_ms}ms",
    }
    case, ended = measure(lab, keys)
    share = case["metrics"]["goodput"] / ceiling
    return cost(job, ended, 4 * ceiling, f"{share:.0%} of the ceiling of {ceiling:,} a second")


def slots(lab: Lab) -> Rows:
    for count, handler_ms in [(1, 2), (100, 20), (10_000, 200)]:
        yield busy(lab, f"Slots: {count:,}, of {handler_ms} ms", 1, count, handler_ms)


def workers(lab: Lab) -> Rows:
    for count in [1, 20, 200]:
        yield busy(lab, f"Workers: {count}, with 4 slots of 40 ms", count, 4, 40)


def replicas(lab: Lab) -> Rows:
    yield flood(lab, "200,000 messages, three replicas", 200_000, {"stream.replicas": 3})


def long_run(lab: Lab) -> Rows:
    count = 10_000_000
    keys = {"load.payload": "16B", "load.message_ids": False, "load.drain": "4m"}
    yield flood(lab, f"{count:,} messages of 16B, no ids", count, keys)


def pacing(lab: Lab) -> Rows:
    for rate in [100, 20_000]:
        case, ended = measure(lab, {"load.rate": rate, "load.duration": "5s"})
        late, core = case["metrics"]["send_lateness_p99_ms"], ended.cpu / ended.seconds
        finding = f"generator p99 lateness {figure(late)} ms; {core:.1%} of a core"
        yield cost(f"{rate:,} a second for 6 s", ended, case["metrics"]["published"], finding)


def sweep(lab: Lab) -> Rows:
    for cases in [50, 500]:
        windows = {'sweep."consumer.max_ack_pending"': list(range(100, 100 + cases))}
        _, ended = measure(lab, {"load.rate": 0, "load.backlog": 100} | windows)
        results = ended.json()
        loaded = sum(case["runs"][0]["window_seconds"] for case in results["cases"])
        finding = f"{figure((ended.seconds - loaded) / cases)} s between cases"
        yield cost(f"A sweep of {cases} cases", ended, cases, finding)

        result, page = lab.scratch() / "result.json", lab.scratch() / "report.html"
        result.write_text(ended.output)
        ended = run([lab.ackwise, "report", result, "--html", page])
        yield cost(
            f"`report` of {cases} cases",
            ended,
            cases,
            f"{figure(page.stat().st_size / 1e6)} MB of HTML",
        )


def dead_letters(lab: Lab) -> Rows:
    for count in [100_000, 1_000_000]:
        rare = count // 1000
        throughput.exhaust(lab, {"orders.new": count - rare, "orders.rare": rare})
        seconds, ended = throughput.park_all(lab, count)
        yield cost(
            f"`dlq serve` parks {count:,}", ended, count, f"{figure(count / seconds)} a second"
        )
        ended = run(lab.command("dlq", "list", throughput.SOURCE, "--subject", "orders.rare"))
        expect("entries listed", len(ended.json()), rare)
        yield cost(f"`dlq list --subject` on {count:,}", ended, count, f"{rare:,} found")
        lab.clear()


JOBS = {
    job.__name__.replace("_", "-"): job
    for job in [payloads, slots, workers, replicas, long_run, pacing, sweep, dead_letters]
}


def main() -> None:
    args = arguments(__doc__, list(JOBS)).parse_args()
    load = os.getloadavg()[0]
    with laboratory(args.ackwise) as lab:
        print(f"{lab.describe()}; load average {load:.2f} at the start.\n")
        print(
            "| Job | Seconds | CPU for each item, µs | Peak memory, MB | |\n|---|---|---|---|---|"
        )
        for name in args.rows:
            note(f"Measuring {name}")
            for cells in JOBS[name](lab):
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
