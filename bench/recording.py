"""What recording costs, and how much of a flood it keeps."""

import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, Sequence

from flight import slowdowns
from harness import (
    AS_USER,
    CPUS,
    IS_ROOT,
    ON_LAST_CPU,
    PERF,
    PERF_RECORD,
    RAISED_PRIORITY,
    RINGSIDE,
    ROOT,
    SAMPLY,
    TEST_PROGRAMS,
    USUAL_PRIORITY,
    WORK,
    Command,
    Row,
    build,
    faster,
    found,
    medians,
    output_of,
    run,
    sample_count,
    spread,
    with_tracefs,
)
from stacks import SOURCE

sys.path.append(str(ROOT / "tests" / "cli"))
from slow_open import Gate  # noqa: E402

SLOWDOWN_SETS = 11
LOSS_RUNS = 3
COMPILE_SECONDS = "2"
OPEN_SECONDS = 2
FLOOD_CALLS = 10_000_000
FLOOD_RUNS = 3
CANNOT_RAISE_PRIORITY: Command = ["prlimit", "--nice=0", "setpriv", "--bounding-set=-sys_nice"]


def startup() -> Iterator[Row]:
    arguments: Command = ["-o", "true.data", "true"]
    yield faster(
        "`record true`", *medians([*PERF_RECORD, *arguments], [RINGSIDE, "record", "-q", *arguments], times=15)
    )


def why_not_samply(recorder: Command) -> str:
    if not SAMPLY.exists():
        return "not installed"
    trial = subprocess.run([*map(str, recorder), "true"], capture_output=True, cwd=WORK)
    return "it refuses to record here" if trial.returncode else ""


def slowdown() -> Iterator[Row]:
    """Each set of copies lands elsewhere in memory, so the spread is that of the middle half of the sets."""
    recorders: dict[str, Command] = {
        "fp": [*PERF_RECORD, "-F", "999", "--call-graph", "fp", "-o", "fp.data", "--"],
        "ours": [RINGSIDE, "record", "-q", "-o", "ours.data", "--"],
        "`perf record --call-graph dwarf`": [
            *PERF_RECORD,
            "-F",
            "999",
            "--call-graph",
            "dwarf",
            "-o",
            "dwarf-cost.data",
            "--",
        ],
        "samply": [SAMPLY, "record", "--save-only", "-r", "999", "-o", "samply.json", "--"],
    }
    if excuse := why_not_samply(recorders["samply"]):
        del recorders["samply"]
    sets = [slowdowns(list(recorders.values()), 4) for _ in range(SLOWDOWN_SETS)]
    by_tool = dict(zip(recorders, zip(*sets)))
    ours = by_tool.pop("ours")
    for name, theirs in by_tool.items():
        low, middle, high = statistics.quantiles((a - b for a, b in zip(ours, theirs)), n=4)
        job = (
            "Slowdown at 999 Hz, beside perf with frame pointers (target +0.3)" if name == "fp" else f"  beside {name}"
        )
        their_cell, our_cell = (f"{statistics.median(each):.1f}%" for each in (theirs, ours))
        yield Row(job, their_cell, our_cell, f"{middle:+.2f} points ({low:+.2f} to {high:+.2f})")
    if excuse:
        yield Row("  beside samply", excuse, "")


@dataclass
class Losses:
    """As shares of the samples that were due in the program's CPU time."""

    absent: float
    overflowed: float
    said: str


@dataclass
class Account:
    """Who records: what comes before the recorder and before the program, and a folder that they may write."""

    name: str
    recorder_prefix: Command
    program_prefix: Command
    folder: Path


OWN_ACCOUNT = Account("root" if IS_ROOT else "an ordinary user", RAISED_PRIORITY, USUAL_PRIORITY, WORK)


def losses(account: Account, recorder: Command, rate: int, script: str, *arguments: Path) -> Losses:
    path = account.folder / "losses.data"
    options: Command = ["-e", "cpu-clock", "-F", str(rate), "-o", path]
    program: Command = [*account.program_prefix, "bash", "-c", f"{script}; times", *arguments]
    try:
        done = run([*account.recorder_prefix, *recorder, *options, "--", *program], True)
        due = rate * sum(60 * int(m) + float(s) for m, s in re.findall(r"(\d+)m([\d.]+)s", done.output))
        shown = output_of([PERF, "script", "--force", "-G", "-F", "tid", "--show-lost-events", "-i", path])
    finally:
        path.unlink(missing_ok=True)
    overflows = [int(count) for count in re.findall(r"PERF_RECORD_LOST lost (\d+)", shown)]
    samples = sum(line.strip().isdigit() for line in shown.splitlines())
    return Losses(max(0, 1 - samples / due), sum(overflows) / due, done.errors)


def loss_rows(job: str, theirs: Sequence[Losses], ours: Sequence[Losses]) -> Iterator[Row]:
    yield Row(job, *(spread((each.overflowed for each in runs), ".1%") for runs in (theirs, ours)))
    difference = spread((100 * (a.absent - b.absent) for a, b in zip(ours, theirs)), "+.1f")
    their_cell, our_cell = (spread((each.absent for each in runs), ".1%") for runs in (theirs, ours))
    yield Row("  not in the file, for any reason", their_cell, our_cell, f"{difference} points")


def whole_row(ours: Sequence[Losses]) -> Row:
    shares = (float(found(r"([\d.]+)% whole", each.said)) / 100 for each in ours)
    return Row("  whole stacks, by its own count", "", spread(shares, ".1%"))


def ring_size(account: Account, ringside: Path, rate: int) -> str:
    """What ringside gets, for perf's -m."""
    options: Command = ["-e", "cpu-clock", "-F", str(rate), "-o", account.folder / "true.data"]
    said = run([*account.recorder_prefix, ringside, "record", *options, "true"]).errors
    cut = re.search(r"rings are cut to (\d+) KiB", said)
    return f"{cut[1]}K" if cut else "32M"


def high_rates_as(account: Account, ringside: Path) -> Iterator[Row]:
    """The compiler proper runs on every CPU. perf with no stacks at all shows what the kernel's timer misses."""
    source = account.folder / "templates.ii"
    run(["g++", "-E", SOURCE, "-o", source])
    compiler = Path(output_of(["g++", "-print-prog-name=cc1plus"]).strip())
    one = f'taskset -c $cpu timeout {COMPILE_SECONDS} "$0" -fpreprocessed -quiet -O2 "$1" -o /dev/null'
    script = f"for cpu in {' '.join(map(str, CPUS))}; do {one} & done; wait"
    # Without being told, perf asks for the kernel's callchains too, which an ordinary user is refused.
    dwarf = ["--call-graph", "dwarf", *([] if account.name == "root" else ["--user-callchains"])]
    highest = int(Path("/proc/sys/kernel/perf_event_max_sample_rate").read_text())
    for rate in min(20_000, highest), highest:
        perf: Command = [*PERF_RECORD, "-m", ring_size(account, ringside, rate)]
        recorders: list[Command] = [[*perf, *dwarf], [ringside, "record"], perf]
        runs = [[losses(account, each, rate, script, compiler, source) for each in recorders] for _ in range(LOSS_RUNS)]
        theirs, ours, floor = zip(*runs)
        yield from loss_rows(
            f"g++ on every CPU at {rate:,} Hz, as {account.name}, beside `dwarf`: samples lost to a full ring",
            theirs,
            ours,
        )
        yield Row("  not in the file, if perf takes no stacks", spread((each.absent for each in floor), ".1%"), "")
        yield whole_row(ours)


def high_rates() -> Iterator[Row]:
    yield from high_rates_as(OWN_ACCOUNT, RINGSIDE)
    if not IS_ROOT:
        return
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        user = Account("an ordinary user", [*AS_USER, "env", "-C", folder, f"HOME={folder}"], [], folder)
        yield from high_rates_as(user, Path(shutil.copy(RINGSIDE, folder)))


def losses_behind_gate(recorder: Command, program: Path, library: Path) -> Losses:
    gate = Gate(library, Path(recorder[0]).name)
    timer = threading.Timer(OPEN_SECONDS, gate.open)
    timer.start()
    try:
        # Its name is no word of the command, where ringside would open it before it starts.
        script = f'{" ".join(map(str, ON_LAST_CPU))} "$0" load ./{library.stem}.s[o] run {OPEN_SECONDS * 1000}'
        return losses(OWN_ACCOUNT, recorder, 999, script, program)
    finally:
        timer.join()


def slow_open() -> Iterator[Row]:
    """perf opens no binary while it records, so this holds it up no more than any other run."""
    program, library = WORK / "reloader", WORK / "slow.so"
    run(["gcc", "-O2", TEST_PROGRAMS / "reloader.c", "-o", program])
    run(["gcc", "-O2", "-shared", "-fPIC", TEST_PROGRAMS / "plugin.c", "-o", library])
    recorders: list[Command] = [[*PERF_RECORD, "-m", "8M", "--call-graph", "dwarf"], [RINGSIDE, "record"]]
    theirs, ours = zip(*([losses_behind_gate(each, program, library) for each in recorders] for _ in range(LOSS_RUNS)))
    yield from loss_rows(f"A library that takes {OPEN_SECONDS} s to open: samples lost to a full ring", theirs, ours)
    yield whole_row(ours)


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
