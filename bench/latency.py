"""`ringside latency` beside `perf sched latency` and cyclictest, and on a program with one slow iteration."""

import os
import statistics
import time
from pathlib import Path
from typing import Iterator, Union

from flight import resident_mb, start
from harness import (
    ON_LAST_CPU,
    PERF,
    RINGSIDE,
    ROOT,
    TEST_PROGRAMS,
    WORK,
    Command,
    Row,
    faster,
    found,
    medians,
    output_of,
    run,
    with_tracefs,
)

HOG_MS = 50
MAX_STALLED_RUNS = 30
UNITS = {"ns": 1e-6, "us": 1e-3, "ms": 1.0, "s": 1e3}
# Some versions of `perf sched record` take only sched_waking, which their `perf sched latency` passes over.
SCHED_RECORD: Command = [PERF, "sched", "record", "-q", "--no-bpf-event", "-e", "sched:sched_wakeup"]


def built(name: str, *flags: Union[str, Path]) -> Path:
    run(["gcc", "-O2", "-g", "-pthread", TEST_PROGRAMS / f"{name}.c", *flags, "-o", WORK / name])
    return WORK / name


def milliseconds(text: str, figure: str) -> float:
    number, unit = found(rf"^  {figure} +(.*)$", text).split()
    return float(number) * UNITS[unit]


def beside(job: str, theirs: float, text: str) -> Row:
    ours, holder = milliseconds(text, "max"), found(r"CPU held by: (\w+)", text)
    return Row(job, f"{theirs:.2f} ms", f"{ours:.2f} ms, held by {holder}", f"{ours / theirs:.3f}")


def wakeup() -> Iterator[Row]:
    hog: Command = [built("hog"), str(HOG_MS)]
    measure: Command = [RINGSIDE, "latency", "wakeup", "--rt", "--worst", "1"]
    text = output_of([*measure, "--", *hog])
    own_figure = int(found(r"delayed (\d+)", text)) / 1e6
    yield beside(f"A wake-up behind a {HOG_MS} ms hog, beside the victim's own clock", own_figure, text)

    run(with_tracefs([*SCHED_RECORD, "-o", "hog.data", "--", *hog]))
    theirs = found(r"victim.*max: +([\d.]+) ms", output_of([PERF, "sched", "latency", "-i", "hog.data"]))
    text = output_of([*measure, "-i", "hog.data"])
    yield beside("The same in perf's recording, beside `perf sched latency`", float(theirs), text)
    (WORK / "hog.data").unlink()

    both = f"cyclictest -q --laptop -p 10 -i 500 -D 2 & sleep 1; {hog[0]} {HOG_MS}; wait"
    text = output_of([*measure, "--name", "cyclictest", "--", "taskset", "-c", "0", "sh", "-c", both])
    yield beside("The worst wake-up of cyclictest, beside its own figure", int(found(r"Max: *(\d+)", text)) / 1e3, text)


def wakeup_reading() -> Iterator[Row]:
    run(with_tracefs([*SCHED_RECORD, "-o", "pipe.data", "--", PERF, "bench", "sched", "pipe", "-l", "200000"]))
    os.sync()
    size = (WORK / "pipe.data").stat().st_size / 1e6
    theirs, ours = medians(
        [PERF, "sched", "latency", "-i", "pipe.data"], [RINGSIDE, "latency", "wakeup", "-i", "pipe.data"], times=3
    )
    yield faster(f"Wake-ups in {size:.0f} MB of `perf sched record`, beside `perf sched latency`", theirs, ours)
    (WORK / "pipe.data").unlink()


def run_without_stall(command: Command) -> tuple[str, int]:
    """
    Gives the output of the first run in which the planted iteration was the slowest, and the number of that run.
    Only the program's own clock decides. No priority keeps a hypervisor from stalling another iteration for longer.
    """
    for number in range(1, MAX_STALLED_RUNS + 1):
        text = output_of(command)
        if int(found(r"planted (\d+)", text)) > int(found(r"longest other (\d+)", text)):
            return text, number
    raise RuntimeError(f"in each of {MAX_STALLED_RUNS} runs, another iteration took longer than the planted one")


def planted() -> Iterator[Row]:
    """The one interval that ringside keeps must be the planted one, which is known by when it ran."""
    with_spans: Command = ["-DWITH_SPANS", f"-I{ROOT / 'include'}", RINGSIDE.parent / "libringside.a"]
    for kind, flags in (["span"], with_spans), (["function", "iteration"], []):
        program: Command = [*ON_LAST_CPU, "chrt", "-f", "1", built("laggard", *flags), "10000"]
        text, number = run_without_stall(
            [RINGSIDE, "latency", *kind, "--worst", "1", "-o", "slow.data", "--", *program]
        )
        began, took = (int(found(rf"{word} (\d+)", text)) / 1e9 for word in ("begun at", "planted"))
        start, end = (found(rf"=> {word} at:.*, at ([\d.]+)", text) for word in ("started", "ended"))
        if not began < (float(start) + float(end)) / 2 < began + took:
            raise RuntimeError(f"the worst interval is not the planted one:\n{text}")
        report = output_of([RINGSIDE, "report", "-i", "slow.data", "--time", f"{start},{end}"])
        top, theirs, ours = found(r"^ +[\d.]+%.* (\S+)$", report), took * 1e3, milliseconds(text, "max")
        yield Row(
            f"One 3 ms iteration among 10,000 of 50 µs, by `{kind[0]}`, beside the program's own clock",
            f"{theirs:.2f} ms, the worst in run {number}",
            f"{ours:.2f} ms, the worst, with `{top}` on top",
            f"{ours / theirs:.3f}",
        )


def latency_memory() -> Iterator[Row]:
    churn = ["sh", "-c", "while :; do /bin/true; done"]
    watcher = start([RINGSIDE, "latency", "wakeup", "--last", "1s", "--", *churn])
    sizes = []
    try:
        for _ in range(50):
            time.sleep(1)
            sizes.append(resident_mb(watcher.pid))
    finally:
        watcher.terminate()
        watcher.wait()
    early, late = statistics.median(sizes[5:15]), statistics.median(sizes[-10:])
    job = "`latency wakeup`: memory after 10 s and 45 s of short-lived processes"
    yield Row(job, "", f"{early:.1f} and {late:.1f} MB", f"{late / early - 1:+.0%}")
