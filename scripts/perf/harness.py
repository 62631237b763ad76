"""What the measuring scripts share: the programs, a server, timed processes and tables. Linux only."""

import argparse
import json
import os
import re
import select
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

ROOT = Path(__file__).resolve().parents[2]
PEERS = ROOT / "target" / "peers"
NATS_CLI = "github.com/nats-io/natscli/nats@v0.5.0"
PATIENCE_SECONDS = 300
PEAK_MEMORY = re.compile(r"VmHWM:\s*(\d+)")

Json = dict[str, Any]
Command = Sequence[object]


class Failed(Exception):
    """A side did not do the whole work, so there is no figure."""


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Failed(f"{what}: {found}, and not {wanted}")


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def wait_until(what: str, holds: Callable[[], bool], pause: float = 0.02) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        if time.monotonic() > deadline:
            raise Failed(f"gave up waiting for {what}")
        time.sleep(pause)


@dataclass(frozen=True)
class Ended:
    """A process that has ended, with what it cost."""

    output: str
    seconds: float
    cpu: float
    peak_mb: float

    def json(self) -> Any:
        return json.loads(self.output)


class Process:
    """A child that does not outlive its `with` block."""

    def __init__(self, command: Command, **environment: str) -> None:
        self.command = [str(word) for word in command]
        self.stdout, self.stderr = tempfile.TemporaryFile("w+"), tempfile.TemporaryFile("w+")
        # The shell's own NATS settings must not lead a client to another server.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("NATS_")}
        self.peak_kib = 0
        self.started = time.monotonic()
        self.child = subprocess.Popen(
            self.command,
            env=inherited | environment,
            stdin=subprocess.DEVNULL,
            stdout=self.stdout,
            stderr=self.stderr,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.child.kill()
        self.child.wait()

    def cpu(self) -> float:
        """CPU seconds so far, from the clock that clock_getcpuclockid(3) names."""
        return time.clock_gettime(~self.child.pid << 3 | 2)

    def note_memory(self) -> None:
        status = Path(f"/proc/{self.child.pid}/status").read_text()
        self.peak_kib = max([self.peak_kib, *map(int, PEAK_MEMORY.findall(status))])

    def stop(self) -> Ended:
        self.note_memory()
        self.child.terminate()
        return self.wait()

    def wait(self, fine: Sequence[int] = (0,)) -> Ended:
        """Reads the cost itself, since getrusage(2) would add that of a throwaway server."""
        with open(os.pidfd_open(self.child.pid)) as ending:
            while not select.select([ending], [], [], 0.02)[0]:
                self.note_memory()
        seconds, cpu = time.monotonic() - self.started, self.cpu()
        self.stdout.seek(0)
        self.stderr.seek(0)
        if (code := self.child.wait()) not in fine:
            raise Failed(
                f"{' '.join(self.command)} ended with {code}\n{self.stderr.read()[-2000:]}"
            )
        return Ended(self.stdout.read(), seconds, cpu, self.peak_kib * 1024 / 1e6)


def run(command: Command) -> Ended:
    with Process(command) as process:
        return process.wait()


class Client:
    """Enough of the NATS protocol to set up and check, at far less CPU than a process per request."""

    def __init__(self, port: int, subject: str = "_INBOX.harness") -> None:
        self.subject = subject
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS)
        self.lines = self.socket.makefile("rb")
        self.socket.sendall(f'CONNECT {{"verbose":false}}\r\nSUB {subject} 1\r\nPING\r\n'.encode())
        while self.lines.readline().startswith(b"INFO"):
            pass

    def receive(self) -> Json:
        while not (line := self.lines.readline()).startswith(b"MSG"):
            if not line:
                raise Failed("the server closed the connection")
            if line.startswith(b"PING"):
                self.socket.sendall(b"PONG\r\n")
        message: Json = json.loads(self.lines.read(int(line.split()[-1]) + 2))
        return message

    def api(self, request: str, **body: object) -> Json:
        text = json.dumps(body) if body else ""
        head = f"PUB $JS.API.{request} {self.subject} {len(text)}"
        self.socket.sendall(f"{head}\r\n{text}\r\n".encode())
        if "error" in (answer := self.receive()):
            raise Failed(f"{request}: {answer['error']}")
        return answer


@dataclass(frozen=True)
class Lab:
    """The programs, and one server on loopback that has nothing else to do."""

    ackwise: Path
    server_binary: str
    server: Process
    port: int
    client: Client
    folder: Path

    @property
    def url(self) -> str:
        return f"nats://127.0.0.1:{self.port}"

    def command(self, *arguments: object) -> Command:
        return [self.ackwise, *arguments, "--server", self.url, "--json"]

    def scratch(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def start_run(self, keys: Json, throwaway: bool = False) -> Process:
        """Starts `ackwise run` on a scenario of these dotted keys."""
        folder = self.scratch()
        lines = (f"{key} = {json.dumps(value)}\n" for key, value in ({"repeats": 1} | keys).items())
        (folder / "bench.toml").write_text("".join(lines))
        command = [self.ackwise, "run", folder / "bench.toml", "--out", folder / "out", "--json"]
        server = [] if throwaway else ["--server", self.url]
        return Process([*command, *server], NATS_SERVER_BIN=self.server_binary)

    def stored(self, stream: str) -> int:
        return int(self.client.api(f"STREAM.INFO.{stream}")["state"]["messages"])

    def clear(self) -> None:
        for stream in self.client.api("STREAM.NAMES")["streams"] or []:
            self.client.api(f"STREAM.DELETE.{stream}")

    def describe(self) -> str:
        models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        model = models[0] if models else "an unknown CPU"
        versions = (
            run([p, "--version"]).output.strip() for p in (self.ackwise, self.server_binary)
        )
        return f"{', '.join(versions)}; {len(os.sched_getaffinity(0))} cores of {model}"


def finish_run(process: Process) -> tuple[Json, Ended]:
    """The first case of a run in which every message of every case was completed."""
    # 3 is a run that the tool itself calls invalid: its figure is shown, with the reason.
    ended = process.wait(fine=(0, 3))
    if not ended.output:
        raise Failed(process.stderr.read())
    cases = ended.json()["cases"]
    for case in cases:
        metrics = case["metrics"]
        expect("completed", metrics.get("completed", metrics.get("acked")), metrics["published"])
        expect("refused", metrics["publish_failed"] + metrics["unconfirmed"], 0)
    for problem in {problem for case in cases for problem in case["runs"][0]["problems"]}:
        note(f"  invalid run: {problem}")
    return cases[0], ended


def arguments(description: str | None, rows: Sequence[str]) -> argparse.ArgumentParser:
    def row(name: str) -> str:
        if name not in rows:
            raise argparse.ArgumentTypeError(f"choose from {', '.join(rows)}")
        return name

    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", type=row, default=rows, help=", ".join(rows))
    parser.add_argument("--ackwise", type=Path, help="measure this binary, and build none")
    return parser


def install(ackwise: Path | None) -> Path:
    """Builds the peers into target/peers, and the release binary unless one is given."""
    go = os.environ | {"GOBIN": str(PEERS)}
    subprocess.run(["go", "install", "./..."], cwd=ROOT / "scripts" / "peers", env=go, check=True)
    if not (PEERS / "nats").exists():
        subprocess.run(["go", "install", NATS_CLI], env=go, check=True)
    if ackwise:
        return ackwise.resolve()
    build = ["cargo", "build", "--release", "--locked", "--target-dir", "target"]
    subprocess.run(build, cwd=ROOT, check=True)
    return ROOT / "target" / "release" / "ackwise"


@contextmanager
def laboratory(ackwise: Path | None) -> Iterator[Lab]:
    binary = shutil.which(os.environ.get("NATS_SERVER_BIN", "nats-server"))
    if not binary:
        sys.exit(
            "error: put nats-server (2.14 or later) on the PATH, or name it in NATS_SERVER_BIN"
        )
    ackwise = install(ackwise)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "server.conf").write_text(f'max_payload: 8MB\nports_file_dir: "{folder}"\n')
        options = ["-c", folder / "server.conf", "-a", "127.0.0.1", "-p", -1, "-js", "-sd", folder]
        with Process([binary, *options]) as server:
            wait_until("the server", lambda: any(f.stat().st_size for f in folder.glob("*.ports")))
            url = json.loads(next(folder.glob("*.ports")).read_text())["nats"][0]
            port = int(url.rsplit(":", 1)[1])
            try:
                yield Lab(ackwise, binary, server, port, Client(port), folder)
            except Failed as failure:
                sys.exit(f"error: {failure}")


def figure(value: float) -> str:
    """Three significant digits."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:g}"


def spread(values: Sequence[float]) -> str:
    """The median, and the range if there is one."""
    middle, low, high = (figure(pick(values)) for pick in (statistics.median, min, max))
    return middle if low == high else f"{middle} ({low}–{high})"


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for cells in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(cells)} |")
    print(flush=True)
