"""How fast recordings are read, beside perf on the same files."""

import shlex
import statistics
from pathlib import Path
from typing import Iterable, Iterator

from harness import (
    PERF,
    RINGSIDE,
    SAMPLY,
    SUBJECTS,
    WORK,
    Command,
    Row,
    Run,
    build,
    faster,
    found,
    medians,
    output_of,
    recorded_by_perf,
    run,
    sample_count,
    seconds_text,
    spread,
)
from pgo_builds import plain
from pgo_subjects import nlohmann_json
from stacks import dwarf_input

# perf's call trees take about 60 KB for each distinct stack. Past this it fails, and does not swamp the machine.
MEMORY_LIMIT: Command = ["prlimit", "--data=8000000000"]

FLAT = ["report", "--stdio", "--no-children", "-g", "none"]
CHILDREN = ["report", "--stdio", "--children", "-g", "none"]
TREES = ["report", "--stdio", "--children", "-g", "caller"]
SERIAL_JOBS = {"the flat report": FLAT, "`--children`": CHILDREN, "call trees": TREES, "`script`": ["script"]}


def maze_input(name: str, paths: int, seconds: int) -> Path:
    return recorded_by_perf(name, ["-g", "-F", "20000"], [build("maze"), str(paths), str(seconds)])


def large_input() -> Path:
    return maze_input("large.data", 340_000, 26)


def sprawl_input() -> Path:
    program = build("maze", "-DSPRAWL", output="sprawl")
    return recorded_by_perf("sprawl.data", ["-g", "-F", "20000"], [program, "310000", "29"])


def compiler_input() -> Path:
    """clang has no frame pointers, so ringside records it."""
    path = WORK / "clang.data"
    if not path.exists():
        compiler = f"clang++-19 -O2 -c {shlex.quote(str(SUBJECTS / 'templates.cpp'))} -o /dev/null"
        run([RINGSIDE, "record", "-F", "10000", "-o", path, "--", "sh", "-c", f"{compiler} & {compiler}; wait"])
    return path


def large_inputs() -> dict[str, Path]:
    return {"Sprawl": sprawl_input(), "Maze": large_input(), "clang": compiler_input()}


def size_row(job: str, path: Path) -> Row:
    distinct = output_of([RINGSIDE, "export", "--no-inline", "-i", path]).count("\n")
    leaves = len(set(output_of([RINGSIDE, "script", "-G", "-F", "ip", "-i", path]).split()))
    sizes = f"{sample_count(path):,} samples, {distinct:,} stacks, {leaves:,} leaf addresses"
    return Row(job, "", f"{sizes}, {path.stat().st_size / 1e6:.0f} MB")


def median_seconds(runs: Iterable[Run]) -> float:
    return statistics.median(each.seconds for each in runs)


def beside(job: str, peer: Command, ours: Command, path: Path, turns: int, quick_runs: int = 1) -> Row:
    """In each turn the peer runs once, and then ringside and `cat`, whose median of `quick_runs` counts."""
    rounds = [[run(peer), *medians(ours, ["cat", path], times=quick_runs)] for _ in range(turns)]
    theirs, own, _ = zip(*rounds)
    ratio = spread((a.seconds / b.seconds for a, b, _ in rounds), ".1f")
    in_cpu_time = statistics.median(a.cpu_seconds / b.cpu_seconds for a, b, _ in rounds)
    floor = statistics.median(b.seconds / c.seconds for _, b, c in rounds)
    own_cell = f"{seconds_text(median_seconds(own))}, {floor:.1f} times `cat`"
    return Row(job, seconds_text(median_seconds(theirs)), own_cell, f"{ratio}×; {in_cpu_time:.1f}× in CPU time")


def beside_perf(target: int, arguments: list[str], path: Path, turns: int, quick_runs: int = 1) -> Row:
    job = f"  `{' '.join(word for word in arguments if word != '--stdio')}` (target {target}×)"
    return beside(job, [PERF, *arguments, "-i", path], [RINGSIDE, *arguments, "-i", path], path, turns, quick_runs)


def taking_turns(arguments: Command, path: Path) -> list[Run]:
    return medians([PERF, *arguments, "-i", path], [RINGSIDE, *arguments, "-i", path], times=9)


def perf_once(arguments: Command, path: Path) -> tuple[Run, Run]:
    """Where perf is too slow to repeat, it goes last, and finds every file in the page cache."""
    (ours,) = medians([RINGSIDE, *arguments, "-i", path], times=9)
    return run([*MEMORY_LIMIT, PERF, *arguments, "-i", path]), ours


def report() -> Iterator[Row]:
    for name, path in large_inputs().items():
        yield size_row(name, path)
        yield beside_perf(25, FLAT, path, turns=9)
        yield beside_perf(80, CHILDREN, path, turns=3, quick_runs=3)
        yield beside_perf(25, ["script"], path, turns=3, quick_runs=3)


def samply() -> Iterator[Row]:
    """samply has no report. It converts a recording for the Firefox Profiler, and leaves the names for later."""
    path, job = sprawl_input(), "`flame` on Sprawl, beside `samply import --save-only`"
    peer: Command = [SAMPLY, "import", "--save-only", "-o", "samply.json", path]
    ours: Command = [RINGSIDE, "flame", "-i", path, "-o", "sprawl.html"]
    yield beside(job, peer, ours, path, turns=3) if SAMPLY.exists() else Row(job, "not installed", "")


def trees() -> Iterator[Row]:
    """perf would need about 20 GB for a large input."""
    for name, path in large_inputs().items():
        command: Command = [RINGSIDE, *TREES, "-i", path, "--jobs"]
        rounds = [(run([*command, "1"]), run([*command, "2"])) for _ in range(9)]
        one, two = zip(*rounds)
        times = f"{seconds_text(median_seconds(one))} and {seconds_text(median_seconds(two))}"
        ratio = spread((a.seconds / b.seconds for a, b in rounds), ".2f")
        yield Row(f"Call trees of {name}, one job and two (target 1.85×)", "", times, f"{ratio}×")
        yield Row("  peak memory (target 150 MB)", "", f"{max(each.peak_mb for each in two):.0f} MB")
    path = maze_input("small.data", 34_000, 2)
    yield size_row("The small input", path)
    theirs, ours = perf_once(TREES, path)
    yield faster("`report --children -g caller`, small input", theirs, ours)
    ratio = f"{ours.peak_mb / theirs.peak_mb:.2f} of perf's"
    yield Row("  peak memory", f"{theirs.peak_mb:,.0f} MB", f"{ours.peak_mb:.0f} MB", ratio)


def serial() -> Iterator[Row]:
    """See subjects/serial.c. Shares are of the CPU time that one job takes, which has no waiting in it."""
    preload = f"LD_PRELOAD={build('serial', '-D_GNU_SOURCE', '-shared', '-fPIC', output='serial.so')}"
    for name, path in large_inputs().items():
        for title, arguments in SERIAL_JOBS.items():
            command: Command = [RINGSIDE, *arguments, "-i", path, "--jobs"]
            turns = []
            for _ in range(5):
                work = run([*command, "1"]).cpu_seconds * 1e9
                said = found(r"^serial: (.*)", run(["env", preload, *command, "2"]).errors)
                turns.append([100 * int(each) / work for each in said.split()])
            alone, busiest, every = (statistics.median(part) for part in zip(*turns))
            parts = f"{alone:.1f}% alone, {busiest:.1f}% under the busiest lock ({every:.1f}% under any)"
            share = spread((turn[0] + turn[1] for turn in turns), ".1f")
            yield Row(f"Serial part of {title}, {name} (target 3%)", "", parts, f"{share}%")


def dwarf() -> Iterator[Row]:
    path = dwarf_input()
    job = f"`report --no-inline`, {sample_count(path):,} `dwarf` samples of g++"
    yield faster(job, *taking_turns(["report", "--stdio", "--no-inline", "-g", "none"], path))


def inlines() -> Iterator[Row]:
    """The program has debug information, unlike g++, so both tools have inline frames to find."""
    subject = nlohmann_json()
    program: Command = [plain(subject, "gcc"), subject.timed, "500"]
    path = recorded_by_perf("inlines.data", ["-F", "999", "--call-graph", "dwarf"], program)
    job = f"`script` with inline frames, {sample_count(path):,} `dwarf` samples of C++"
    yield faster(job, *perf_once(["script"], path))


def exports() -> Iterator[Row]:
    """Converters to other formats start from `perf script`, so that is the least that they take."""
    theirs = run([PERF, "script", "-i", large_input()])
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
