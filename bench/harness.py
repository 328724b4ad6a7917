"""Running and timing commands, and the inputs that the benchmarks share."""

import os
import re
import signal
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Optional, Sequence, Union

ROOT = Path(__file__).resolve().parent.parent
RINGSIDE = ROOT / "build" / "ringside"
WORK = ROOT / "build" / "bench"
SUBJECTS = ROOT / "bench" / "subjects"

TIMED_OUT = 124

Command = Sequence[Union[str, Path]]


@dataclass
class Run:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    output: str
    errors: str
    finished: bool


@dataclass
class Row:
    job: str
    peer: str
    ringside: str
    result: str
    target: str
    met: Optional[bool]


def run(command: Command, keep_output: bool = False, limit: Optional[float] = None) -> Run:
    """Runs a command once. Past `limit` seconds it is killed."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors, tempfile.NamedTemporaryFile() as peak:
        # A child of Python would start with Python's own peak memory, so GNU time measures that.
        prefix = ["timeout", "--foreground", "-s", "KILL", f"{limit:.2f}"] if limit else []
        start = time.perf_counter()
        child = subprocess.Popen(
            ["/usr/bin/time", "-f", "%M", "-o", peak.name, *prefix, *map(str, command)],
            stdin=subprocess.DEVNULL,
            stdout=output if keep_output else subprocess.DEVNULL,
            stderr=errors,
            cwd=WORK,
            env={**os.environ, "HOME": str(WORK)},
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        said = errors.read().decode(errors="replace")
        finished = not (limit and child.returncode in (TIMED_OUT, 128 + signal.SIGKILL))
        if finished and child.returncode:
            raise RuntimeError(f"{command} failed:\n{said}")
        peak_mb = int(peak.read().split()[-1]) * 1024 / 1e6
        return Run(
            seconds, usage.ru_utime + usage.ru_stime, peak_mb, output.read().decode(errors="replace"), said, finished
        )


def medians(*commands: Command, times: int) -> list[Run]:
    """Runs the commands in turn, `times` over, and gives each one's median run."""
    rounds = [[run(command) for command in commands] for _ in range(times)]
    middle = [statistics.median_low(each.seconds for each in runs) for runs in zip(*rounds)]
    return [next(each for each in runs if each.seconds == seconds) for runs, seconds in zip(zip(*rounds), middle)]


def with_tracefs(command: Command) -> Command:
    """perf needs tracefs mounted, so it gets a mount namespace of its own."""
    script = 'mountpoint -q /sys/kernel/tracing || mount -t tracefs nodev /sys/kernel/tracing; exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, "sh", *command]


def build(name: str) -> Path:
    program = WORK / name
    source = SUBJECTS / f"{name}.c"
    if not program.exists() or program.stat().st_mtime < source.stat().st_mtime:
        run(
            [
                "gcc",
                "-O2",
                "-g",
                "-fno-omit-frame-pointer",
                "-mno-omit-leaf-frame-pointer",
                "-fno-shrink-wrap",
                "-pthread",
                source,
                "-o",
                program,
            ]
        )
    return program


def recorded_by_perf(name: str, options: Command, command: Command) -> Path:
    """An input that is kept between runs. Remove build/bench to record it afresh."""
    path = WORK / name
    if not path.exists():
        run(["perf", "record", "-q", "--no-bpf-event", "-o", WORK / "draft.data", *options, "--", *command])
        (WORK / "draft.data").rename(path)
    return path


def record_counts(path: Path) -> dict[str, int]:
    stats = run([RINGSIDE, "report", "--stats", "-i", path], keep_output=True).output
    return {name: int(count) for name, count in re.findall(r"(\w+) events: +(\d+) +\(", stats)}


def compile_command(source: Union[str, Path], folder: Path) -> Command:
    return ["g++", "-O2", "-c", source, "-o", folder / "templates.o"]


def seconds_text(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def faster(job: str, theirs: Run, ours: Run, target: float) -> Row:
    ratio = theirs.seconds / ours.seconds
    bound = "" if theirs.finished else "over "
    return Row(
        job,
        bound + seconds_text(theirs.seconds),
        seconds_text(ours.seconds),
        f"{bound}{ratio:.1f}×",
        f"{target:g}×",
        ratio >= target,
    )
