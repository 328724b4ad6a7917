"""Running and timing commands, and the inputs that the benchmarks share."""

import os
import re
import shutil
import statistics
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Callable, Iterable, Sequence, TypeVar, Union

ROOT = Path(__file__).resolve().parent.parent
RINGSIDE = Path(os.environ.get("RINGSIDE") or ROOT / "build" / "ringside").absolute()
PERF = Path(os.environ.get("PERF") or shutil.which("perf") or "perf").absolute()
SAMPLY = ROOT / "build" / "runtimes" / "samply" / "bin" / "samply"
WORK = ROOT / "build" / "bench"
SUBJECTS = ROOT / "bench" / "subjects"
TEST_PROGRAMS = ROOT / "tests" / "programs"

CPUS = sorted(os.sched_getaffinity(0))
IS_ROOT = os.geteuid() == 0

Command = Sequence[Union[str, Path]]
Result = TypeVar("Result")

AS_USER: Command = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if IS_ROOT else []
ON_LAST_CPU: Command = ["taskset", "-c", str(CPUS[-1])]
# What ringside gives the threads that drain its rings, and the way back for the command that is recorded.
RAISED_PRIORITY: Command = ["nice", "-n", "-15"] if IS_ROOT else []
USUAL_PRIORITY: Command = ["nice", "-n", "15"] if IS_ROOT else []
# These spare perf work that ringside does not do: watching BPF programs, and reading its file again for build IDs.
PERF_RECORD: Command = [PERF, "record", "-q", "--no-bpf-event", "--buildid-mmap"]

building = threading.Lock()


@dataclass
class Run:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    output: str
    errors: str


@dataclass
class Row:
    job: str
    peer: str
    ringside: str
    ratio: str = ""


def run(command: Command, keep_output: bool = False) -> Run:
    """Runs a command to its end, and raises an error unless it succeeds."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors, tempfile.NamedTemporaryFile() as peak:
        start = time.perf_counter()
        # A child of Python would start with Python's own peak memory, so GNU time measures that.
        child = subprocess.Popen(
            ["/usr/bin/time", "-f", "%M", "-o", peak.name, *map(str, command)],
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
        if child.returncode:
            raise RuntimeError(f"{' '.join(map(str, command))} exited with {child.returncode}:\n{said}")
        peak_mb = int(peak.read().split()[-1]) * 1024 / 1e6
        return Run(seconds, usage.ru_utime + usage.ru_stime, peak_mb, output.read().decode(errors="replace"), said)


def output_of(command: Command) -> str:
    return run(command, keep_output=True).output


def found(pattern: str, text: str) -> str:
    match = re.search(pattern, text, re.M)
    if not match:
        raise RuntimeError(f"nothing matches {pattern} in:\n{text}")
    return match[1]


def medians(*commands: Command, times: int) -> list[Run]:
    """Runs the commands in turn, an odd number of times over, and gives each one's median run."""
    rounds = [[run(command) for command in commands] for _ in range(times)]
    return [sorted(runs, key=attrgetter("seconds"))[times // 2] for runs in zip(*rounds)]


def on_all_cpus(jobs: Iterable[Callable[[], Result]]) -> list[Result]:
    """For work that is not timed. The results are in the order of the jobs."""
    with ThreadPoolExecutor(len(CPUS)) as pool:
        futures = [pool.submit(job) for job in jobs]
    return [future.result() for future in futures]


def with_tracefs(command: Command) -> Command:
    """perf needs tracefs mounted, so it gets a mount namespace of its own."""
    script = 'mountpoint -q /sys/kernel/tracing || mount -t tracefs nodev /sys/kernel/tracing; exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, "sh", *command]


def build(name: str, *flags: str, output: str = "") -> Path:
    program, source = WORK / (output or name), SUBJECTS / f"{name}.c"
    frame_pointers = ["-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer", "-fno-shrink-wrap"]
    with building:
        if not program.exists() or program.stat().st_mtime < source.stat().st_mtime:
            run(["gcc", "-O2", "-g", *frame_pointers, "-pthread", *flags, source, "-o", program])
    return program


def recorded_by_perf(name: str, options: Command, command: Command) -> Path:
    """An input that is kept between runs. Remove build/bench to record it afresh."""
    path, draft = WORK / name, WORK / f"{name}.draft"
    if not path.exists():
        run([PERF, "record", "-q", "--no-bpf-event", "-o", draft, *options, "--", *command])
        draft.rename(path)
        os.sync()
    return path


def sample_count(path: Path) -> int:
    """perf counts them, whichever tool made the recording."""
    stats = output_of([PERF, "report", "--force", "--stats", "--disable-order", "-i", path])
    return int(found(r"SAMPLE events: +(\d+)", stats))


def spread(values: Iterable[float], form: str) -> str:
    """The median, and then the lowest and the highest."""
    ordered = sorted(values)
    return f"{statistics.median(ordered):{form}} ({ordered[0]:{form}} to {ordered[-1]:{form}})"


def seconds_text(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def faster(job: str, theirs: Run, ours: Run) -> Row:
    """ringside uses every CPU where its peers use one, so the ratio of CPU times is given too."""
    ratio = f"{theirs.seconds / ours.seconds:.1f}× ({theirs.cpu_seconds / ours.cpu_seconds:.1f}× in CPU time)"
    return Row(job, seconds_text(theirs.seconds), seconds_text(ours.seconds), ratio)
