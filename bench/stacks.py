"""How many of a compiler's stacks are whole, and their size. One judge reads both tools' files, through perf."""

import re
import shutil
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Callable, Iterator

from harness import (
    AS_USER,
    PERF,
    PERF_RECORD,
    RAISED_PRIORITY,
    RINGSIDE,
    SUBJECTS,
    USUAL_PRIORITY,
    WORK,
    Command,
    Row,
    on_all_cpus,
    output_of,
    recorded_by_perf,
    run,
    sample_count,
    spread,
)

SOURCE = SUBJECTS / "templates.cpp"
RATE = ["-F", "999"]
# ringside's default stack copy, which is the most that the kernel allows, and its default ring at this rate.
LARGEST_COPY = ["--call-graph", "dwarf,65528", "-m", "8M"]
COMPRESSION_RUNS = 3
NO_COLLECTOR = ["--param", "ggc-min-heapsize=4000000"]
START_UP = re.compile(r" (main$|__libc_start_|_dl_start|start_thread$)", re.M)


@dataclass
class Score:
    share: float
    whole: str
    size: str


def compile_command(source: Path, output: Path) -> Command:
    return ["g++", "-O2", "-c", source, "-o", output]


def dwarf_input() -> Path:
    """perf's recording at its default stack copy."""
    return recorded_by_perf("dwarf.data", [*RATE, "--call-graph", "dwarf"], compile_command(SOURCE, WORK / "dwarf.o"))


def judge(path: Path, root: re.Pattern[str] = START_UP) -> Score:
    """A stack is whole if it reaches the root: main, or the start-up code of libc, the loader or a thread."""
    text = output_of([PERF, "script", "--force", "--no-inline", "--max-stack", "8192", "-F", "ip,sym", "-i", path])
    samples = sample_count(path)
    whole = sum(bool(root.search(stack)) for stack in text.split("\n\n"))
    compressed = int(output_of(["bash", "-o", "pipefail", "-c", 'zstd -1 -c "$0" | wc -c', path]))
    return Score(
        whole / samples,
        f"{whole / samples:.1%} of {samples:,}",
        f"{path.stat().st_size / samples:,.0f} ({compressed / samples:,.0f} after zstd)",
    )


def perf_by_default() -> Score:
    return judge(dwarf_input())


def perf_with_largest_copy() -> Score:
    path = WORK / "largest.data"
    command = [*USUAL_PRIORITY, *compile_command(SOURCE, WORK / "largest.o")]
    try:
        run([*RAISED_PRIORITY, PERF, "record", "--no-bpf-event", *RATE, *LARGEST_COPY, "-o", path, "--", *command])
        return judge(path)
    finally:
        path.unlink(missing_ok=True)


def ringside(prefix: Command, compiler_flags: Command) -> Score:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        program, source = shutil.copy(RINGSIDE, folder), Path(shutil.copy(SOURCE, folder))
        path, command = folder / "perf.data", compile_command(source, folder / "templates.o")
        run([*prefix, program, "record", *RATE, "-o", path, "--", *command, *compiler_flags])
        return judge(path)


def stacks() -> Iterator[Row]:
    jobs: list[Callable[[], Score]] = [
        perf_with_largest_copy,
        perf_by_default,
        partial(ringside, [], []),
        partial(ringside, AS_USER, []),
        partial(ringside, [], NO_COLLECTOR),
    ]
    largest, default, ours, by_user, uncollected = on_all_cpus(jobs)
    yield Row(
        "Whole stacks of g++ (target 99.5%), by default: perf copies 8 KB and ringside 64 KB", default.whole, ours.whole
    )
    yield Row("  bytes per sample", default.size, ours.size)
    yield Row("Whole stacks of g++, both copying 65,528 bytes", largest.whole, ours.whole)
    yield Row("  bytes per sample", largest.size, ours.size)
    yield Row("Whole stacks of g++, as an ordinary user", "", by_user.whole)
    yield Row("  bytes per sample", "", by_user.size)
    yield Row("Whole stacks of g++, with its garbage collector off", "", uncollected.whole)
    yield Row("  bytes per sample", "", uncollected.size)


def compressed_size(name: str, recorder: Command) -> float:
    """For each sample that perf finds in the whole file, names included."""
    path = WORK / f"{name}.data"
    try:
        run([*recorder, *RATE, "-z", "-o", path, "--", *compile_command(SOURCE, WORK / f"{name}.o")])
        return path.stat().st_size / sample_count(path)
    finally:
        path.unlink(missing_ok=True)


def compression() -> Iterator[Row]:
    jobs: list[Callable[[], float]] = [
        partial(compressed_size, "their-z", [*PERF_RECORD, "--call-graph", "dwarf"]),
        partial(compressed_size, "our-z", [RINGSIDE, "record"]),
    ]
    runs = [on_all_cpus(jobs) for _ in range(COMPRESSION_RUNS)]
    theirs, ours = (spread(sizes, ".0f") for sizes in zip(*runs))
    ratio = spread((their_size / our_size for their_size, our_size in runs), ".1f")
    yield Row("`-z` on g++: bytes per sample (target 40)", theirs, ours, f"{ratio} times smaller")
