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

from harness import RINGSIDE, WORK, Command, Row, build

# Each turn is a new binary, which is deleted again: the worst case for what a recorder must hold on to.
CHURN = 'while :; do i=$((i + 1)); cp "$0" "$1/$i"; echo | "$1/$i" 5000; rm "$1/$i"; sleep 0.05; done'


def start(command: Command, piped: bool = False) -> "subprocess.Popen[bytes]":
    stream = subprocess.PIPE if piped else subprocess.DEVNULL
    return subprocess.Popen(
        list(map(str, command)), stdin=stream, stdout=stream, cwd=WORK, bufsize=0, start_new_session=True
    )


def take_turn(runner: "subprocess.Popen[bytes]") -> int:
    assert runner.stdin and runner.stdout
    runner.stdin.write(b"\n")
    return int(runner.stdout.readline())


def cpu_seconds(pid: int) -> float:
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def slowdown_rows(flags: list[str], seconds: float, has_target: bool) -> Iterator[Row]:
    """Two copies of a program take turns on one CPU, and one is recorded. Turns are timed by the wall clock."""
    program: Command = ["taskset", "-c", str(max(os.sched_getaffinity(0))), build("relay"), "50000"]
    runners = [
        start(program, True),
        start([RINGSIDE, "record", "-q", *flags, "-o", "relay.data", "--", *program], True),
    ]
    turns: list[list[int]] = [[], []]
    for runner in runners:
        take_turn(runner)
    used = cpu_seconds(runners[1].pid)
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        for index in 0, 1, 1, 0:
            turns[index].append(take_turn(runners[index]))
    used = cpu_seconds(runners[1].pid) - used
    for runner in runners:
        runner.communicate()
    slowdown = 100 * (statistics.median(recorded / alone for alone, recorded in zip(*turns)) - 1)
    alone, recorded = (f"{statistics.median(each) / 1e6:.2f} ms" for each in turns)
    job = f"`{' '.join(flags)}`: a CPU-bound program's time"
    yield Row(job, alone, recorded, f"{slowdown:+.1f}%", "2%" * has_target, slowdown < 2 if has_target else None)
    yield Row("  the recorder's own CPU time", "", f"{100 * used / (sum(turns[1]) / 1e9):.1f}% of it", "", "", None)


def flight_cost() -> Iterator[Row]:
    yield from slowdown_rows(["--last", "10s"], 24, True)
    yield from slowdown_rows(["--overwrite"], 12, False)


def resident_mb(pid: int) -> float:
    return int(re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6


def flight_memory() -> Iterator[Row]:
    """Ten minutes, with a snapshot in each. The first two minutes are for filling the history."""
    modes = ["--last 10s", "--overwrite -m 16", "--switch-output=5s --switch-max-files 2"]
    with tempfile.TemporaryDirectory() as folder:
        churn = start(["sh", "-c", CHURN, build("relay"), folder])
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
        yield Row(job, "", f"{early:.1f} and {late:.1f} MB", f"{late / early - 1:+.0%}", "+10%", late <= 1.1 * early)


def opens(*command: object) -> bool:
    return not subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).returncode


def killed() -> Iterator[Row]:
    """The clock starts when the file appears, and some of the programs end in time to be caught while finishing."""
    kinds = ["", "-z", "--threads", "--call-graph dwarf", "--switch-output=100ms"]
    chance = random.Random(1)
    ours = theirs = 0
    for turn in range(100):
        folder = Path(tempfile.mkdtemp(dir=WORK))
        work: Command = ["sh", "-c", f"yes | timeout {chance.uniform(0.05, 0.5):.3f} {build('relay')} 5000"]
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
        while not os.listdir(folder) and recorder.poll() is None:
            continue
        time.sleep(chance.uniform(0, 0.6) * chance.random())
        os.killpg(recorder.pid, signal.SIGKILL)
        recorder.wait()
        files = list(folder.glob("perf.data*"))
        ours += bool(files) and all(opens(RINGSIDE, "report", "-i", path) for path in files)
        theirs += bool(files) and all(opens("perf", "script", "-F", "tid", "-G", "-i", path) for path in files)
        shutil.rmtree(folder)
    yield Row("100 recorders killed at random: files that open", "", f"{ours}", "", "100", ours == 100)
    yield Row("  that perf opens too", "", f"{theirs}", "", "100", theirs == 100)


BENCHMARKS = [flight_cost, killed, flight_memory]
