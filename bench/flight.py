"""What a flight recorder costs over time, and what a killed recorder leaves."""

import os
import random
import re
import shutil
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Iterator

from harness import ON_LAST_CPU, PERF, PERF_RECORD, RAISED_PRIORITY, RINGSIDE, WORK, Command, Row, build

# Each turn is a new binary, which is deleted again: the worst case for what a recorder must hold on to.
CHURN = 'while :; do i=$((i + 1)); cp "$0" "$1/$i"; echo | "$1/$i" 2000; rm "$1/$i"; sleep 0.05; done'


def start(command: Command, piped: bool = False) -> "subprocess.Popen[bytes]":
    stream = subprocess.PIPE if piped else subprocess.DEVNULL
    return subprocess.Popen(
        list(map(str, command)), stdin=stream, stdout=stream, cwd=WORK, bufsize=0, start_new_session=True
    )


def take_turn(runner: "subprocess.Popen[bytes]") -> int:
    assert runner.stdin and runner.stdout
    runner.stdin.write(b"\n")
    return int(runner.stdout.readline())


def slowdowns(recorders: list[Command], seconds: float, depth: int = 0) -> list[float]:
    """Copies of a program take turns on one CPU, timed by the wall clock. The first is left alone."""
    program: Command = [*ON_LAST_CPU, build("relay"), "20000", str(depth)]
    runners = [start([*prefix, *program], True) for prefix in [[], *recorders]]
    turns: list[list[int]] = [[] for _ in runners]
    order = list(range(len(runners)))
    for runner in runners:
        take_turn(runner)
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        random.shuffle(order)
        for index in order:
            turns[index].append(take_turn(runners[index]))
    for runner in runners:
        runner.communicate()
    if failed := [runner.args for runner in runners if runner.returncode]:
        raise RuntimeError(f"{failed} failed")
    return [100 * (statistics.median(b / a for a, b in zip(turns[0], each)) - 1) for each in turns[1:]]


def flight_cost() -> Iterator[Row]:
    """Where a process lands in memory changes its speed by about as much, so this takes many sets of them."""
    alike = ["--overwrite", "-F", "999", "--call-graph", "fp", "-m", "512K"]
    recorders: list[Command] = [
        [*PERF_RECORD, *alike, "-o", "theirs.data", "--"],
        [RINGSIDE, "record", "-q", *alike, "-o", "overwrite.data", "--"],
        [RINGSIDE, "record", "-q", "--last", "10s", "-o", "last.data", "--"],
    ]
    sets = [slowdowns(recorders, 4) for _ in range(11)]
    theirs, overwrite, last = (f"{statistics.median(each):.1f}%" for each in zip(*sets))
    yield Row("`--overwrite --call-graph fp` slows a CPU-bound program", theirs, overwrite)
    yield Row("  `--last 10s`, which copies and unwinds stacks", "", last)


def resident_mb(pid: int) -> float:
    return int(re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6


def flight_memory() -> Iterator[Row]:
    """
    Ten minutes, with a snapshot in each. The first two minutes are for filling the history. The raised priority
    keeps the load steady, whatever runs beside it.
    """
    modes = ["--last 10s", "--overwrite -m 16", "--switch-output=5s --switch-max-files 2"]
    with tempfile.TemporaryDirectory() as folder:
        churn = start([*RAISED_PRIORITY, "sh", "-c", CHURN, build("relay"), folder])
        recorders = [
            start([RINGSIDE, "record", "-q", *mode.split(), "-o", f"{folder}/%p.{index}", "-p", str(churn.pid)])
            for index, mode in enumerate(modes)
        ]
        sizes: list[list[float]] = [[] for _ in modes]
        try:
            for second in range(600):
                time.sleep(1)
                for recorder, seen in zip(recorders, sizes):
                    seen.append(resident_mb(recorder.pid))
                    if second % 60 == 30:
                        recorder.send_signal(signal.SIGUSR2)
        finally:
            os.killpg(churn.pid, signal.SIGKILL)
            for process in churn, *recorders:
                process.wait()
    for mode, seen in zip(modes, sizes):
        early, late = statistics.median(seen[120:180]), statistics.median(seen[-60:])
        job = f"`{mode}`: memory in minutes 3 and 10 of short-lived processes"
        yield Row(job, "", f"{early:.1f} and {late:.1f} MB", f"{late / early - 1:+.0%}")


def opens(*command: object) -> bool:
    return not subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).returncode


def killed() -> Iterator[Row]:
    """The clock starts when the file appears, and some of the programs end in time to be caught while finishing."""
    kinds = ["", "-z", "--threads", "--call-graph dwarf", "--switch-output=100ms"]
    chance = random.Random(1)
    ours = theirs = 0
    for turn in range(100):
        folder = Path(tempfile.mkdtemp(dir=WORK))
        work: Command = ["sh", "-c", f"yes | timeout {chance.uniform(0.05, 0.5):.3f} {build('relay')} 2000"]
        recorder = start(
            [
                RINGSIDE,
                "record",
                "-q",
                "-F",
                "4000",
                *kinds[turn % len(kinds)].split(),
                "-o",
                folder / "perf.data",
                *work,
            ]
        )
        while not any(folder.glob("perf.data*")) and recorder.poll() is None:
            continue
        time.sleep(chance.uniform(0, 0.6) * chance.random())
        os.killpg(recorder.pid, signal.SIGKILL)
        recorder.wait()
        files = list(folder.glob("perf.data*"))
        ours += bool(files) and all(opens(RINGSIDE, "report", "-i", path) for path in files)
        theirs += bool(files) and all(opens(PERF, "script", "-F", "tid", "-G", "-i", path) for path in files)
        shutil.rmtree(folder)
    yield Row("100 recorders killed at random: files that open", "", f"{ours}")
    yield Row("  that perf opens too", "", f"{theirs}")
