"""How fast recordings are read, beside perf on the same files."""

from pathlib import Path
from typing import Iterator

from harness import (
    RINGSIDE,
    Command,
    Row,
    Run,
    build,
    faster,
    medians,
    record_counts,
    recorded_by_perf,
    run,
    seconds_text,
)
from recording import dwarf_input


def maze_input(name: str, paths: int, seconds: int) -> Path:
    return recorded_by_perf(name, ["-g", "-F", "20000"], [build("maze"), str(paths), str(seconds)])


def large_input() -> Path:
    return maze_input("large.data", 340_000, 26)


def beside_perf(arguments: Command, path: Path, repeat: bool = False) -> tuple[Run, Run]:
    """Where perf is quick enough to repeat, the two take turns."""
    commands: list[Command] = [["perf", *arguments, "-i", path], [RINGSIDE, *arguments, "-i", path]]
    theirs, ours = medians(*commands, times=9) if repeat else (run(commands[0]), medians(commands[1], times=9)[0])
    return theirs, ours


def report() -> Iterator[Row]:
    path = large_input()
    samples = record_counts(path)["SAMPLE"]
    distinct = run([RINGSIDE, "export", "--no-inline", "-i", path], keep_output=True).output.count("\n")
    size = f"{samples:,} samples, {distinct:,} stacks"
    yield Row(
        "The large input",
        "",
        size,
        f"{path.stat().st_size / 1e6:.0f} MB",
        "1 M, 300,000",
        samples >= 1e6 and distinct >= 3e5,
    )
    yield faster(
        "`report --no-children -g none`",
        *beside_perf(["report", "--stdio", "--no-children", "-g", "none"], path, True),
        15,
    )
    yield faster(
        "`report --children -g none`", *beside_perf(["report", "--stdio", "--children", "-g", "none"], path), 30
    )


def trees() -> Iterator[Row]:
    """Left to finish, perf takes over three minutes and 20 GB."""
    arguments: Command = ["report", "--stdio", "--children", "-g", "caller", "-i", large_input()]
    ours = medians([RINGSIDE, *arguments], times=9)[0]
    theirs = run(["perf", *arguments], limit=75 * ours.seconds)
    yield faster("`report --children -g caller`", theirs, ours, 50)
    perf_peak = f"{'' if theirs.finished else 'over '}{theirs.peak_mb:,.0f} MB"
    yield Row("  peak memory", perf_peak, f"{ours.peak_mb:.0f} MB", "", "300 MB", ours.peak_mb < 300)


def jobs() -> Iterator[Row]:
    command: Command = [RINGSIDE, "report", "--children", "-i", large_input(), "--jobs"]
    one, two = medians([*command, "1"], [*command, "2"], times=15)
    ratio = one.seconds / two.seconds
    yield Row(
        "`report --children`, one job and two",
        "",
        f"{seconds_text(one.seconds)} and {seconds_text(two.seconds)}",
        f"{ratio:.2f}×",
        "1.6×",
        ratio >= 1.6,
    )


def dwarf() -> Iterator[Row]:
    path = dwarf_input()
    job = f"`report --no-inline`, {record_counts(path)['SAMPLE']:,} `dwarf` samples"
    yield faster(job, *beside_perf(["report", "--stdio", "--no-inline", "-g", "none"], path, True), 15)
    ours = medians([RINGSIDE, "script", "-i", path], times=5)[0]
    yield faster(
        "`script` with inline frames, the same file",
        run(["perf", "script", "-i", path], limit=200 * ours.seconds),
        ours,
        100,
    )


def script() -> Iterator[Row]:
    theirs, ours = beside_perf(["script"], large_input())
    yield faster("`script`, large input", theirs, ours, 8)
    folded = medians([RINGSIDE, "export", "--format", "folded", "-i", large_input()], times=9)[0]
    yield faster("folded output, against `perf script` alone", theirs, folded, 15)


def length() -> Iterator[Row]:
    paths = [maze_input("short.data", 5000, 3), maze_input("long.data", 5000, 30)]
    commands: list[Command] = [[RINGSIDE, "report", "--children", "-i", path] for path in paths]
    short, long = medians(*commands, times=9)
    time, memory = long.seconds / short.seconds, long.peak_mb / short.peak_mb
    yield Row(
        "Ten times the recording: time",
        "",
        f"{seconds_text(short.seconds)} and {seconds_text(long.seconds)}",
        f"{time:.1f}×",
        "11×",
        time <= 11,
    )
    yield Row(
        "  peak memory", "", f"{short.peak_mb:.0f} and {long.peak_mb:.0f} MB", f"{memory:.2f}×", "1.3×", memory <= 1.3
    )


BENCHMARKS = [report, trees, jobs, dwarf, script, length]
