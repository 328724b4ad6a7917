"""What an event of libringside's costs, beside LTTng-UST's and a bare timestamp."""

import shutil
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

from harness import AS_USER, RINGSIDE, ROOT, SUBJECTS, Command, Row, output_of, run

RUNS = 5
KINDS = {
    "short": "A mark named by a literal of 7 bytes",
    "long": "A mark named by a literal of 38 bytes",
    "built": "A mark named at run time",
    "span": "A span's begin or end",
}


@dataclass
class Cost:
    """In nanoseconds."""

    event: float
    timestamp: float


def build_events(folder: Path, name: str, *flags: str) -> Path:
    includes = [f"-I{ROOT / 'include'}", f"-I{SUBJECTS}"]
    search = [f"-L{folder}", f"-Wl,-rpath,{folder}"]
    source = SUBJECTS / "events.c"
    run(["gcc", "-O2", "-D_GNU_SOURCE", "-pthread", *includes, source, "-o", folder / name, *search, *flags])
    return folder / name


@contextmanager
def lttng_session(folder: Path) -> Iterator[Command]:
    """
    A daemon of our own, with a session that overwrites 1 MiB for each CPU and writes no file, as our ring does.
    Gives the prefix that runs a program under it. Root's daemon would be the machine's, so root is not used.
    """
    prefix = [*AS_USER, "env", f"LTTNG_HOME={folder}", f"HOME={folder}"]
    lttng = [*prefix, "lttng", "--no-sessiond"]
    with subprocess.Popen([*prefix, "lttng-sessiond", "--no-kernel", "--quiet"], cwd=folder) as daemon:
        try:
            deadline = time.monotonic() + 20
            while subprocess.run([*lttng, "list"], capture_output=True).returncode and time.monotonic() < deadline:
                time.sleep(0.1)
            run([*lttng, "create", "bench", "--snapshot", "--output", folder / "snapshots"])
            run([*lttng, "enable-channel", "-u", "--overwrite", "--subbuf-size=256k", "--num-subbuf=4", "ring"])
            run([*lttng, "enable-event", "-u", "-c", "ring", "bench:request"])
            run([*lttng, "start"])
            yield prefix
        finally:
            daemon.terminate()


def cost_of(command: Command) -> Cost:
    return Cost(*map(float, output_of(command).split()))


def measure() -> dict[str, list[Cost]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        for library in RINGSIDE.parent.glob("libringside.*"):
            shutil.copy(library, folder, follow_symlinks=False)
        shared = build_events(folder, "shared", "-lringside")
        static = build_events(folder, "static", "-l:libringside.a")
        theirs = build_events(folder, "theirs", "-DWITH_LTTNG", "-lringside", "-llttng-ust", "-ldl")
        recorder: Command = [RINGSIDE, "record", "-q", "-o", "/dev/null", "--"]
        with lttng_session(folder) as prefix:
            commands: dict[str, Command] = {"lttng": [*prefix, theirs, "lttng"]}
            for kind in KINDS:
                commands[kind] = [shared, kind]
                commands[f"{kind} static"] = [static, kind]
                commands[f"{kind} recorded"] = [*recorder, shared, kind]
            for case in "off", "first", "short threads", "short processes":
                commands[case] = [shared, *case.split()]
            commands["monotonic"] = ["env", "RINGSIDE_CLOCK=monotonic", shared, "short"]
            rounds = [{case: cost_of(command) for case, command in commands.items()} for _ in range(RUNS)]
    return {case: [each[case] for each in rounds] for case in commands}


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def row(job: str, peer: list[float], ours: list[float]) -> Row:
    ratios = spread([mine / theirs for mine, theirs in zip(ours, peer)])
    return Row(job, f"{statistics.median(peer):.1f} ns", f"{statistics.median(ours):.1f} ns", f"{ratios} of the peer's")


def events() -> Iterator[Row]:
    costs = measure()
    event = {case: [cost.event for cost in runs] for case, runs in costs.items()}

    def in_timestamps(job: str, case: str) -> Row:
        return row(job, [cost.timestamp for cost in costs[case]], event[case])

    yield row("A mark, beside an LTTng-UST event, each with its default clock", event["lttng"], event["short"])
    yield row("  both with `clock_gettime`", event["lttng"], event["monotonic"])
    for kind, job in KINDS.items():
        yield in_timestamps(f"{job}, beside a bare timestamp", kind)
        yield in_timestamps("  with the static library", f"{kind} static")
        yield in_timestamps("  under `ringside record`", f"{kind} recorded")
    yield in_timestamps("A thread's first marks, which fault its buffer in", "first")
    yield Row("A mark with tracing off", "", f"{spread(event['off'])} ns")
    yield row("A mark in two threads at once, beside one", event["short"], event["short threads"])
    # These share no memory, so this shows how much of that comes from the machine, as when two CPUs share a core.
    yield row("  in two processes", event["short"], event["short processes"])
