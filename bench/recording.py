"""What recording costs, and how much of a flood it keeps."""

import shutil
import statistics
from typing import Iterator, Sequence

from harness import (
    PERF_RECORD,
    RAISED_PRIORITY,
    RINGSIDE,
    USUAL_PRIORITY,
    WORK,
    Command,
    Row,
    build,
    faster,
    medians,
    output_of,
    run,
    sample_count,
    with_tracefs,
)

FLOOD_CALLS = 10_000_000
FLOOD_RUNS = 3
CANNOT_RAISE_PRIORITY: Command = ["prlimit", "--nice=0", "setpriv", "--bounding-set=-sys_nice"]


def startup() -> Iterator[Row]:
    arguments: Command = ["-o", "true.data", "true"]
    yield faster(
        "`record true`", *medians([*PERF_RECORD, *arguments], [RINGSIDE, "record", "-q", *arguments], times=15)
    )


def flood_once(recorder: Command, prefix: Command) -> tuple[int, float]:
    """Gives the samples lost, and the recorder's CPU time: all that was used, less what the program used itself."""
    folder = WORK / "flood"
    folder.mkdir(exist_ok=True)
    options: Command = ["-e", "syscalls:sys_enter_getppid", "-o", folder / "perf.data"]
    program: Command = [*prefix, build("storm"), "syscalls", str(FLOOD_CALLS)]
    try:
        done = run(with_tracefs([*recorder, *options, "--", *program]), keep_output=True)
        # perf can write a few samples twice.
        lost = max(0, FLOOD_CALLS - sample_count(folder / "perf.data"))
    finally:
        shutil.rmtree(folder)
    return lost, done.cpu_seconds - float(done.output.split()[1])


def flood_rows(settings: str, *tools: Sequence[tuple[int, float]]) -> Iterator[Row]:
    their_losses, our_losses = (f"{max(lost for lost, _ in runs):,}" for runs in tools)
    theirs, ours = (statistics.median(seconds for _, seconds in runs) for runs in tools)
    job = f"{FLOOD_CALLS / 1e6:g} M tracepoints, {settings}: most lost in {FLOOD_RUNS} runs"
    yield Row(job, their_losses, our_losses)
    yield Row("  recorder's CPU time", f"{theirs:.2f} s", f"{ours:.2f} s", f"{ours / theirs:.2f} of perf's")


def flood() -> Iterator[Row]:
    """Each tool runs with its own ring size and priority, and with the other's."""
    recorders: list[tuple[Command, Command]] = [
        (PERF_RECORD, []),
        ([RINGSIDE, "record"], []),
        ([*RAISED_PRIORITY, *PERF_RECORD, "-m", "32M", "--threads"], USUAL_PRIORITY),
        ([*CANNOT_RAISE_PRIORITY, RINGSIDE, "record", "-m", "512K"], []),
    ]
    rounds = [[flood_once(*recorder) for recorder in recorders] for _ in range(FLOOD_RUNS)]
    theirs, ours, theirs_as_ours, ours_as_theirs = zip(*rounds)
    yield from flood_rows("each with its default ring and priority", theirs, ours)
    yield from flood_rows("both with ringside's 32 MiB, nice -15 and thread for each CPU", theirs_as_ours, ours)
    yield from flood_rows("both with perf's 512 KiB and nice 0", theirs, ours_as_theirs)


def storm() -> Iterator[Row]:
    """Other processes run too, so only the storm's own mappings are counted. No stacks are taken."""
    path = WORK / "storm.data"
    program = build("storm")
    seconds: list[list[float]] = [[], []]
    mappings: list[set[int]] = [set(), set()]
    for turn in range(30):
        index = (turn + turn // 2) % 2
        events = ",".join(["cpu-clock"] + ["alignment-faults"] * 31 * index)
        record: Command = [RINGSIDE, "record", "-a", "--call-graph", "none", "-e", events, "-o", path]
        seconds[index].append(float(output_of([*record, "--", program, "mmaps", "200000"]).split()[0]))
        shown = output_of([RINGSIDE, "script", "--show-mmap-events", "-F", "comm", "-i", path])
        mappings[index].add(shown.count(f" {program}\n"))
        path.unlink()
    one, many = (statistics.median(each) for each in seconds)
    counts = " and ".join("/".join(f"{count:,}" for count in sorted(each)) for each in mappings)
    yield Row("mmap storm, 1 and 32 events: records", "", counts)
    yield Row("  the storm's time", "", f"{one:.3f} and {many:.3f} s", f"{many / one - 1:+.1%}")
