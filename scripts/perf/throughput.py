"""The rows in which the client and the server go as fast as they can."""

import csv
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import PEERS, Client, Ended, Json, Lab, Process, expect, finish_run, run, wait_until

MESSAGES = 400_000
PAYLOAD = "128B"
MAX_ACK_PENDING = 20_000
# As long as the names that `ackwise run --server` makes up, since they travel with every message.
STREAM, SUBJECT, CONSUMER = f"ACKWISE_RUN_{'x' * 22}", f"ackwise.run.{'x' * 22}.load", "workers"


@dataclass(frozen=True)
class Sample:
    """Messages a second, and CPU microseconds for each."""

    rate: float
    client: float
    server: float

    @staticmethod
    def of(count: int, seconds: float, client_cpu: float, server_cpu: float) -> "Sample":
        return Sample(count / seconds, client_cpu / count * 1e6, server_cpu / count * 1e6)


def create_stream(lab: Lab, name: str = STREAM, subject: str = SUBJECT, **more: object) -> None:
    bounded = {"max_bytes": 1 << 30, "discard": "new", "storage": "file"}
    lab.client.api(f"STREAM.CREATE.{name}", name=name, subjects=[subject], **bounded, **more)


def create_consumer(lab: Lab, stream: str = STREAM, **more: object) -> None:
    config = {"durable_name": CONSUMER, "ack_policy": "explicit", **more}
    lab.client.api(f"CONSUMER.CREATE.{stream}.{CONSUMER}", stream_name=stream, config=config)


def fill(lab: Lab, count: int, subject: str = SUBJECT) -> None:
    run(lab.command("publish", subject, "--count", count, "--size", PAYLOAD, "--no-ids"))


def consumer_info(lab: Lab, stream: str = STREAM) -> Json:
    return lab.client.api(f"CONSUMER.INFO.{stream}.{CONSUMER}")


def check_all_acked(lab: Lab) -> None:
    wait_until("the last acks", lambda: consumer_info(lab)["ack_floor"]["stream_seq"] == MESSAGES)
    expect("deliveries", consumer_info(lab)["delivered"]["consumer_seq"], MESSAGES)


@contextmanager
def nats_bench(lab: Lab, words: str) -> Iterator[tuple[Process, Path]]:
    table = lab.scratch() / "bench.csv"
    own = [SUBJECT] if words.startswith("pub") else ["--consumer", CONSUMER]
    common = ["--no-context", "--server", lab.url, "--stream", STREAM, "--no-progress"]
    load = ["--msgs", MESSAGES, "--size", PAYLOAD, "--csv", table]
    with Process([PEERS / "nats", "bench", "js", *words.split(), *own, *common, *load]) as process:
        yield process, table


def own_timing(table: Path) -> float:
    """The seconds that `nats bench` gives for its slowest client, which leave out its start-up."""
    return max(float(row["DurationSecs"]) for row in csv.DictReader(table.open()))


def our_publish(lab: Lab, flags: str) -> Sample:
    create_stream(lab)
    before = lab.server.cpu()
    ended = run(
        lab.command("publish", SUBJECT, "--count", MESSAGES, "--size", PAYLOAD, *flags.split())
    )
    server = lab.server.cpu() - before
    expect("stored", lab.stored(STREAM), MESSAGES)
    return Sample.of(MESSAGES, ended.json()["seconds"], ended.cpu, server)


def peer_publish(lab: Lab, words: str) -> Sample:
    create_stream(lab, allow_batched="fast" in words)
    before = lab.server.cpu()
    with nats_bench(lab, words) as (process, table):
        ended = process.wait()
    server = lab.server.cpu() - before
    expect("stored", lab.stored(STREAM), MESSAGES)
    return Sample.of(MESSAGES, own_timing(table), ended.cpu, server)


def our_run(lab: Lab, load: Json) -> Sample:
    """Counts CPU from the creation of the consumer, which comes just after any backlog is stored."""
    created = Client(lab.port, f"$JS.EVENT.ADVISORY.CONSUMER.CREATED.*.{CONSUMER}")
    keys = {
        "load.payload": PAYLOAD,
        "load.message_ids": False,
        "consumer.max_ack_pending": MAX_ACK_PENDING,
        "workers.count": 1,
        "handler.time": 0,
    }
    with created.socket, created.lines, lab.start_run(keys | load) as process:
        created.receive()
        client, server = process.cpu(), lab.server.cpu()
        case, ended = finish_run(process)
    metrics = case["metrics"]
    expect(
        "completed and delivered", (metrics["completed"], metrics["deliveries"]), (MESSAGES,) * 2
    )
    seconds = MESSAGES / metrics["goodput"]
    return Sample.of(MESSAGES, seconds, ended.cpu - client, lab.server.cpu() - server)


def our_consume(lab: Lab, _: str) -> Sample:
    return our_run(lab, {"load.rate": 0, "load.backlog": MESSAGES})


def peer_consume(lab: Lab, words: str) -> Sample:
    create_stream(lab)
    fill(lab, MESSAGES)
    create_consumer(lab, max_ack_pending=MAX_ACK_PENDING)
    before = lab.server.cpu()
    with nats_bench(lab, words) as (process, table):
        ended = process.wait()
    check_all_acked(lab)
    return Sample.of(MESSAGES, own_timing(table), ended.cpu, lab.server.cpu() - before)


def our_both(lab: Lab, _: str) -> Sample:
    return our_run(lab, {"load.rate": "max", "load.messages": MESSAGES})


def peer_both(lab: Lab, words: str) -> Sample:
    publishing, consuming = words.split(" + ")
    create_stream(lab)
    create_consumer(lab, max_ack_pending=MAX_ACK_PENDING)
    before = lab.server.cpu()
    with nats_bench(lab, consuming) as (consumer, table):
        wait_until("the first pull", lambda: consumer_info(lab)["num_waiting"] > 0)
        with nats_bench(lab, publishing) as (publisher, _):
            cpu = publisher.wait().cpu + consumer.wait().cpu
    check_all_acked(lab)
    return Sample.of(MESSAGES, own_timing(table), cpu, lab.server.cpu() - before)


SOURCE, DEAD_LETTERS = "ORDERS", "ACKWISE_DLQ_ORDERS"
EXHAUSTED = 100_000
# One at a time, each message costs the same, and all of them would take a minute a round.
EXHAUSTED_FOR_PEER = 10_000


def exhaust(lab: Lab, counts: dict[str, int]) -> None:
    """Leaves so many messages on each subject with no attempt left, and their advisories captured."""
    # Direct gets are the peer's fastest way to read.
    create_stream(lab, SOURCE, "orders.>", allow_direct=True)
    for subject, count in counts.items():
        fill(lab, count, subject)
    create_consumer(lab, SOURCE, max_deliver=1)
    advisories = f"ACKWISE_ADVISORIES_{CONSUMER}@{SOURCE}"

    def is_capturing() -> bool:
        names = lab.client.api("STREAM.NAMES")["streams"]
        return advisories in names and lab.client.api(f"CONSUMER.NAMES.{advisories}")["total"] == 2

    with Process(lab.command("dlq", "serve", SOURCE, CONSUMER)):
        wait_until("the capture stream", is_capturing)
    names = {"ACKWISE_STREAM": SOURCE, "ACKWISE_CONSUMER": CONSUMER}
    with Process([PEERS / "worker", "-fail", 1], NATS_URL=lab.url, **names):
        wait_until("the advisories", lambda: lab.stored(advisories) >= sum(counts.values()))


def park_all(lab: Lab, count: int) -> tuple[float, Ended]:
    """The seconds from the start of `dlq serve` until all entries are stored."""
    with Process(lab.command("dlq", "serve", SOURCE, CONSUMER)) as service:
        wait_until("the entries", lambda: lab.stored(DEAD_LETTERS) >= count)
        seconds = time.monotonic() - service.started
        ended = service.stop()
    expect("payloads gone", ended.json()["payload_gone"], 0)
    return seconds, ended


def our_park(lab: Lab, _: str) -> Sample:
    exhaust(lab, {"orders.new": EXHAUSTED})
    before = lab.server.cpu()
    seconds, ended = park_all(lab, EXHAUSTED)
    return Sample.of(EXHAUSTED, seconds, ended.cpu, lab.server.cpu() - before)


def timed(lab: Lab, count: int, *command: object) -> Sample:
    before = lab.server.cpu()
    ended = run(command)
    return Sample.of(count, ended.seconds, ended.cpu, lab.server.cpu() - before)


def one_at_a_time(lab: Lab, action: str) -> Sample:
    flags = ["-server", lab.url, "-stream", SOURCE, "-consumer", CONSUMER]
    count = EXHAUSTED_FOR_PEER
    return timed(lab, count, PEERS / "deadletters", *flags, "-count", count, action)


def peer_park(lab: Lab, _: str) -> Sample:
    exhaust(lab, {"orders.new": EXHAUSTED_FOR_PEER})
    sample = one_at_a_time(lab, "park")
    expect("entries", lab.stored(DEAD_LETTERS), EXHAUSTED_FOR_PEER)
    return sample


def our_replay(lab: Lab, _: str) -> Sample:
    """Replays what the same side has just parked."""
    count = lab.stored(DEAD_LETTERS)
    sample = timed(lab, count, *lab.command("dlq", "replay", SOURCE, "--all"))
    expect("source and entries", (lab.stored(SOURCE), lab.stored(DEAD_LETTERS)), (2 * count, 0))
    return sample


def peer_replay(lab: Lab, _: str) -> Sample:
    config = lab.client.api(f"STREAM.INFO.{DEAD_LETTERS}")["config"]
    lab.client.api(f"STREAM.UPDATE.{DEAD_LETTERS}", **config | {"allow_direct": True})
    sample = one_at_a_time(lab, "replay")
    wanted = (2 * EXHAUSTED_FOR_PEER, 0)
    expect("source and entries", (lab.stored(SOURCE), lab.stored(DEAD_LETTERS)), wanted)
    return sample
