"""`ringside latency` beside `perf sched latency` and cyclictest, and on a program with one slow iteration."""

import re
import statistics
import time
from pathlib import Path
from typing import Iterator, Union

from flight import resident_mb, start
from harness import RINGSIDE, ROOT, WORK, Command, Row, faster, medians, run, with_tracefs

HOG_MS = 50
UNITS = {"ns": 1e-6, "us": 1e-3, "ms": 1.0, "s": 1e3}


def built(name: str, *flags: Union[str, Path]) -> Path:
    run(["gcc", "-O2", "-g", "-pthread", ROOT / "tests" / "programs" / f"{name}.c", *flags, "-o", WORK / name])
    return WORK / name


def output_of(command: Command) -> str:
    return run(command, keep_output=True).output


def found(pattern: str, text: str) -> str:
    match = re.search(pattern, text, re.M)
    if not match:
        raise RuntimeError(f"nothing matches {pattern} in:\n{text}")
    return match[1]


def milliseconds(text: str, figure: str) -> float:
    number, unit = found(rf"^  {figure} +(.*)$", text).split()
    return float(number) * UNITS[unit]


def beside(job: str, theirs: float, text: str) -> Row:
    ours, holder = milliseconds(text, "max"), found(r"CPU held by: (\w+)", text)
    met = abs(ours / theirs - 1) <= 0.1 and holder == "greedy"
    return Row(job, f"{theirs:.2f} ms", f"{ours:.2f} ms, held by {holder}", f"{ours / theirs:.3f}", "0.9 to 1.1", met)


def wakeup() -> Iterator[Row]:
    hog: Command = [built("hog"), str(HOG_MS)]
    measure: Command = [RINGSIDE, "latency", "wakeup", "--rt", "--worst", "1"]
    text = output_of([*measure, "--", *hog])
    own_figure = int(found(r"delayed (\d+)", text)) / 1e6
    yield beside(f"A wake-up behind a {HOG_MS} ms hog, beside the victim's own clock", own_figure, text)

    # Some versions of `perf sched record` take only sched_waking, which their `perf sched latency` passes over.
    record: Command = ["perf", "sched", "record", "-q", "--no-bpf-event", "-e", "sched:sched_wakeup", "-o", "hog.data"]
    run(with_tracefs([*record, "--", *hog]))
    theirs = found(r"victim.*max: +([\d.]+) ms", output_of(["perf", "sched", "latency", "-i", "hog.data"]))
    text = output_of([*measure, "-i", "hog.data"])
    yield beside("The same in perf's recording, beside `perf sched latency`", float(theirs), text)
    (WORK / "hog.data").unlink()

    both = f"cyclictest -q --laptop -p 10 -i 500 -D 2 & sleep 1; {hog[0]} {HOG_MS}; wait"
    text = output_of([*measure, "--name", "cyclictest", "--", "taskset", "-c", "0", "sh", "-c", both])
    yield beside("The worst wake-up of cyclictest, beside its own figure", int(found(r"Max: *(\d+)", text)) / 1e3, text)


def wakeup_reading() -> Iterator[Row]:
    record: Command = ["perf", "sched", "record", "-q", "--no-bpf-event", "-o", "pipe.data"]
    run(with_tracefs([*record, "--", "perf", "bench", "sched", "pipe", "-l", "200000"]))
    size = (WORK / "pipe.data").stat().st_size / 1e6
    theirs, ours = medians(
        ["perf", "sched", "latency", "-i", "pipe.data"], [RINGSIDE, "latency", "wakeup", "-i", "pipe.data"], times=3
    )
    yield faster(f"Wake-ups in {size:.0f} MB of `perf sched record`, beside `perf sched latency`", theirs, ours, 1)
    (WORK / "pipe.data").unlink()


def planted() -> Iterator[Row]:
    """The peer is the program's own clock. Even at a real-time priority, the machine can make another slower."""
    with_spans: Command = ["-DWITH_SPANS", f"-I{ROOT / 'include'}", RINGSIDE.parent / "libringside.a"]
    for kind, flags in (["span"], with_spans), (["function", "iteration"], []):
        command: Command = ["chrt", "-f", "1", built("laggard", *flags), "10000"]
        text = output_of([RINGSIDE, "latency", *kind, "-o", "slow.data", "--", *command])
        theirs = int(found(r"planted (\d+)", text)) / 1e6
        times = re.findall(r", at ([\d.]+)", text)
        windows = [(float(end) - float(start), start, end) for start, end in zip(times[::2], times[1::2])]
        window = min(windows, key=lambda each: abs(each[0] * 1e3 - theirs))
        report = output_of([RINGSIDE, "report", "-i", "slow.data", "--time", f"{window[1]},{window[2]}"])
        top, ours = found(r"^ +[\d.]+%.* (\S+)$", report), window[0] * 1e3
        yield Row(
            f"One 3 ms iteration among 10,000 of 50 µs, by `{kind[0]}`",
            f"{theirs:.2f} ms",
            f"{ours:.2f} ms, number {windows.index(window) + 1} of the worst, {top} on top",
            f"{ours / theirs:.3f}",
            "found",
            top == "culprit",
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
    yield Row(job, "", f"{early:.1f} and {late:.1f} MB", f"{late / early - 1:+.0%}", "+10%", late <= 1.1 * early)


BENCHMARKS = [wakeup, wakeup_reading, planted, latency_memory]
