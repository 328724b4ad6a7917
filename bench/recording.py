"""What recording costs, and how much of the truth it keeps."""

import os
import re
import shutil
import statistics
import tempfile
from pathlib import Path
from typing import Iterator

from harness import (
    RINGSIDE,
    SUBJECTS,
    WORK,
    Command,
    Row,
    build,
    compile_command,
    faster,
    medians,
    record_counts,
    recorded_by_perf,
    run,
    with_tracefs,
)

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def dwarf_input() -> Path:
    return recorded_by_perf(
        "dwarf.data", ["-F", "1600", "--call-graph", "dwarf"], compile_command(SUBJECTS / "templates.cpp", WORK)
    )


def perf_whole_share(path: Path) -> float:
    text = run(
        ["perf", "script", "--no-inline", "--max-stack", "8192", "-F", "ip,sym", "-i", path], keep_output=True
    ).output
    stacks = [block for block in text.split("\n\n") if block.strip()]
    return 100 * sum("__libc_start_" in stack or "_dl_start" in stack for stack in stacks) / len(stacks)


def stack_rows(case: str, prefix: Command, flags: Command, beside_perf: bool = False) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        program, source = shutil.copy(RINGSIDE, folder), shutil.copy(SUBJECTS / "templates.cpp", folder)
        path = folder / "perf.data"
        said = run([*prefix, program, "record", "-o", path, "--", *compile_command(source, folder), *flags]).errors
        whole = float(re.findall(r"([\d.]+)% whole", said)[0])
        size = path.stat().st_size / record_counts(path)["SAMPLE"]
    perf_whole, perf_size = "", ""
    if beside_perf:
        theirs = dwarf_input()
        perf_whole = f"{perf_whole_share(theirs):.1f}%"
        perf_size = f"{theirs.stat().st_size / record_counts(theirs)['SAMPLE']:,.0f}"
    yield Row(f"Whole stacks of g++, {case}", perf_whole, f"{whole:.1f}%", "", "99%", None if flags else whole >= 99)
    yield Row("  bytes per sample", perf_size, f"{size:.0f}", "", "400", None if flags else size <= 400)


def stacks() -> Iterator[Row]:
    root = os.geteuid() == 0
    yield from stack_rows("as root" if root else "as an ordinary user", [], [], beside_perf=True)
    if root:
        yield from stack_rows("as an ordinary user", NOBODY, [])
    # Not a target: this shows how much of any shortfall is recursion in gcc's garbage collector.
    yield from stack_rows("with its garbage collector off", [], ["--param", "ggc-min-heapsize=4000000"])


def startup() -> Iterator[Row]:
    theirs, ours = medians(
        ["perf", "record", "--no-bpf-event", "-o", "true.data", "true"],
        [RINGSIDE, "record", "-o", "true.data", "true"],
        times=15,
    )
    yield faster("`record true`", theirs, ours, 4)


def flood() -> Iterator[Row]:
    """The recorder's CPU time is all that was used, less what the program says that it used itself."""
    calls = 10_000_000
    path = WORK / "flood.data"
    options: Command = [
        "record",
        "-e",
        "syscalls:sys_enter_getppid",
        "-o",
        path,
        "--",
        build("storm"),
        "syscalls",
        str(calls),
    ]
    cpu: list[list[float]] = [[], []]
    lost = [0, 0]
    for _ in range(3):
        for index, command in enumerate(
            [with_tracefs(["perf", options[0], "--no-bpf-event", *options[1:]]), [RINGSIDE, *options]]
        ):
            done = run(command, keep_output=True)
            cpu[index].append(done.cpu_seconds - float(done.output.split()[1]))
            lost[index] = max(lost[index], calls - record_counts(path)["SAMPLE"])
            path.unlink()
    theirs, ours = (statistics.median(each) for each in cpu)
    yield Row("10 M tracepoints: most lost in 3 runs", f"{lost[0]:,}", f"{lost[1]:,}", "", "0", lost[1] == 0)
    yield Row(
        "  recorder's CPU time",
        f"{theirs:.2f} s",
        f"{ours:.2f} s",
        f"{ours / theirs:.2f} of perf's",
        "0.5",
        ours <= theirs / 2,
    )


def storm() -> Iterator[Row]:
    """Other processes run too, so only the storm's own mappings are counted. No stacks are taken."""
    path = WORK / "storm.data"
    program = build("storm")
    seconds: list[list[float]] = [[], []]
    mappings: list[set[int]] = [set(), set()]
    for turn in range(30):
        index = (turn + turn // 2) % 2
        events = ",".join(["cpu-clock"] + ["alignment-faults"] * 31 * index)
        command: Command = [
            RINGSIDE,
            "record",
            "-a",
            "--call-graph",
            "none",
            "-e",
            events,
            "-o",
            path,
            "--",
            program,
            "mmaps",
            "200000",
        ]
        seconds[index].append(float(run(command, keep_output=True).output.split()[0]))
        shown = run([RINGSIDE, "script", "--show-mmap-events", "-F", "comm", "-i", path], keep_output=True).output
        mappings[index].add(shown.count(f" {program}\n"))
        path.unlink()
    one, many = (statistics.median(each) for each in seconds)
    counts = " and ".join("/".join(f"{count:,}" for count in sorted(each)) for each in mappings)
    yield Row("mmap storm, 1 and 32 events: records", "", counts, "", "equal", len(mappings[0] | mappings[1]) == 1)
    yield Row(
        "  the storm's time",
        "",
        f"{one:.3f} and {many:.3f} s",
        f"{100 * (many / one - 1):+.1f}%",
        "5%",
        abs(many / one - 1) <= 0.05,
    )


BENCHMARKS = [stacks, startup, flood, storm]
