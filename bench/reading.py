"""How fast recordings are read, beside perf on the same files."""

from pathlib import Path
from typing import Iterator

from gains import json_subject, plain
from harness import (
    PERF,
    RINGSIDE,
    Command,
    Row,
    Run,
    build,
    faster,
    medians,
    output_of,
    recorded_by_perf,
    run,
    sample_count,
    seconds_text,
)
from stacks import dwarf_input

# perf's call trees take about 60 KB for each distinct stack. Past this it fails, and does not swamp the machine.
MEMORY_LIMIT: Command = ["prlimit", "--data=8000000000"]


def maze_input(name: str, paths: int, seconds: int) -> Path:
    return recorded_by_perf(name, ["-g", "-F", "20000"], [build("maze"), str(paths), str(seconds)])


def large_input() -> Path:
    return maze_input("large.data", 340_000, 26)


def size_row(job: str, path: Path) -> Row:
    distinct = output_of([RINGSIDE, "export", "--no-inline", "-i", path]).count("\n")
    return Row(job, "", f"{sample_count(path):,} samples, {distinct:,} stacks, {path.stat().st_size / 1e6:.0f} MB")


def taking_turns(arguments: Command, path: Path) -> list[Run]:
    return medians([PERF, *arguments, "-i", path], [RINGSIDE, *arguments, "-i", path], times=9)


def perf_once(arguments: Command, path: Path) -> tuple[Run, Run]:
    """Where perf is too slow to repeat, it goes last, and finds every file in the page cache."""
    (ours,) = medians([RINGSIDE, *arguments, "-i", path], times=9)
    return run([*MEMORY_LIMIT, PERF, *arguments, "-i", path]), ours


def report() -> Iterator[Row]:
    path = large_input()
    yield size_row("The large input", path)
    flat = ["report", "--stdio", "-g", "none"]
    yield faster("`report --no-children -g none`", *taking_turns([*flat, "--no-children"], path))
    yield faster("`report --children -g none`", *perf_once([*flat, "--children"], path))


def trees() -> Iterator[Row]:
    """perf would need about 20 GB for the large input."""
    arguments: Command = ["report", "--stdio", "--children", "-g", "caller"]
    (alone,) = medians([RINGSIDE, *arguments, "-i", large_input()], times=9)
    yield Row("`report --children -g caller`, large input", "", seconds_text(alone.seconds))
    yield Row("  peak memory", "", f"{alone.peak_mb:.0f} MB")
    path = maze_input("small.data", 34_000, 2)
    yield size_row("The small input", path)
    theirs, ours = perf_once(arguments, path)
    yield faster("`report --children -g caller`, small input", theirs, ours)
    ratio = f"{ours.peak_mb / theirs.peak_mb:.2f} of perf's"
    yield Row("  peak memory", f"{theirs.peak_mb:,.0f} MB", f"{ours.peak_mb:.0f} MB", ratio)


def jobs() -> Iterator[Row]:
    command: Command = [RINGSIDE, "report", "--children", "-i", large_input(), "--jobs"]
    one, two = medians([*command, "1"], [*command, "2"], times=15)
    times = f"{seconds_text(one.seconds)} and {seconds_text(two.seconds)}"
    yield Row("`report --children`, large input, one job and two", "", times, f"{one.seconds / two.seconds:.2f}×")


def dwarf() -> Iterator[Row]:
    path = dwarf_input()
    job = f"`report --no-inline`, {sample_count(path):,} `dwarf` samples of g++"
    yield faster(job, *taking_turns(["report", "--stdio", "--no-inline", "-g", "none"], path))


def inlines() -> Iterator[Row]:
    """The program has debug information, unlike g++, so both tools have inline frames to find."""
    subject = json_subject()
    program: Command = [plain(subject, "gcc"), subject.timed, "500"]
    path = recorded_by_perf("inlines.data", ["-F", "999", "--call-graph", "dwarf"], program)
    job = f"`script` with inline frames, {sample_count(path):,} `dwarf` samples of C++"
    yield faster(job, *perf_once(["script"], path))


def script() -> Iterator[Row]:
    """Converters to other formats start from `perf script`, so that is the least that they take."""
    theirs, ours = perf_once(["script"], large_input())
    yield faster("`script`, large input", theirs, ours)
    for form, times in ("folded", 9), ("pprof", 3), ("trace", 3), ("jsonl", 3):
        (ours,) = medians([RINGSIDE, "export", "--format", form, "-i", large_input()], times=times)
        yield faster(f"`export --format {form}`, beside `perf script` alone", theirs, ours)


def length() -> Iterator[Row]:
    paths = [maze_input("short.data", 5000, 3), maze_input("long.data", 5000, 30)]
    commands: list[Command] = [[RINGSIDE, "report", "--children", "-i", path] for path in paths]
    short, long = medians(*commands, times=9)
    times = f"{seconds_text(short.seconds)} and {seconds_text(long.seconds)}"
    yield Row("Ten times the recording: time", "", times, f"{long.seconds / short.seconds:.1f}×")
    sizes = f"{short.peak_mb:.0f} and {long.peak_mb:.0f} MB"
    yield Row("  peak memory", "", sizes, f"{long.peak_mb / short.peak_mb:.2f}×")
