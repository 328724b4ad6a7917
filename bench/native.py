"""How many stacks are whole in code that is hard to unwind: assembly, musl, cgo, and a server with large frames.

To run some subjects alone: [RINGSIDE=PATH] python3 bench/native.py [--no-perf] [--keep] [SUBJECT]...
"""

import argparse
import random
import re
import shutil
import statistics
import tempfile
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Callable, Iterator

import postgres
from flight import slowdowns
from harness import PERF, RAISED_PRIORITY, RINGSIDE, SUBJECTS, USUAL_PRIORITY, WORK, Command, Row, run
from stacks import LARGEST_COPY, RATE, START_UP, Score, judge

PERF_MODES = {"fp": ["--call-graph", "fp"], "dwarf": LARGEST_COPY}
# C runs on the thread's own stack, whose root says nothing of the goroutine. A callback must show its caller in C.
THROUGH_CGO = re.compile(r"\A(?!.*calledBack(?!.*work_in_c)).* (main\.main|runtime\.sysmon)$", re.M | re.S)


@dataclass
class Subject:
    title: str
    prepare: Callable[[Path], Command]  # in an empty folder, and gives the command to record
    root: re.Pattern[str] = START_UP
    drive: Callable[[Path, Command], object] = lambda _, recording: run(recording)


def sha512(_: Path) -> Command:
    return ["openssl", "speed", "-seconds", "3", "-bytes", "16384", "sha512"]


def compiled(compiler: str, name: str, flag: str, folder: Path) -> Command:
    run([compiler, "-O2", SUBJECTS / f"{name}.c", flag, "-o", folder / name])
    return [folder / name]


def x264(folder: Path) -> Command:
    """The film is a texture that drifts at a changing speed."""
    width, height, frames = 640, 360, 200
    size, chance = width * height * 3 // 2, random.Random(1)
    texture = bytes(level % 256 for level in accumulate(chance.choices(range(-4, 5), k=2 * size)))
    with open(folder / "film.yuv", "wb") as film:
        for start in accumulate(chance.choices([1, 3, width, width + 2], k=frames)):
            film.write(texture[start : start + size])
    return ["x264", "--input-res", f"{width}x{height}", "-o", folder / "film.264", folder / "film.yuv"]


def cgo(folder: Path) -> Command:
    run(["go", "build", "-o", folder / "crossing", SUBJECTS / "crossing.go"])
    return [folder / "crossing"]


NATIVE = {
    "sha512": Subject("OpenSSL's SHA-512", sha512),
    "openblas": Subject("OpenBLAS's dgemm", partial(compiled, "gcc", "matrices", "-lopenblas")),
    "gmp": Subject("GMP", partial(compiled, "gcc", "bignums", "-lgmp")),
    "x264": Subject("x264", x264),
    "postgres": Subject("PostgreSQL under pgbench", postgres.create_cluster, drive=postgres.serve_pgbench),
    "musl": Subject("a static musl program", partial(compiled, "musl-gcc", "sorter", "-static")),
    "cgo": Subject("a cgo program that calls both ways", cgo, THROUGH_CGO),
}


def measure(subject: Subject, folder: Path, with_perf: bool) -> Row:
    """Leaves ringside's recording in the folder."""
    command, path = subject.prepare(folder), folder / "perf.data"

    def score(recorder: Command, prefix: Command) -> Score:
        path.unlink(missing_ok=True)
        subject.drive(folder, [*recorder, *RATE, "-o", path, "--", *prefix, *command])
        return judge(path, subject.root)

    peer = ""
    if with_perf:
        perf: Command = [*RAISED_PRIORITY, PERF, "record", "--no-bpf-event"]
        scores = {mode: score([*perf, *options], USUAL_PRIORITY) for mode, options in PERF_MODES.items()}
        best = max(scores, key=lambda mode: scores[mode].share)
        peer = f"{scores[best].whole} ({best})"
    return Row(f"Whole stacks of {subject.title} (target 98%)", peer, score([RINGSIDE, "record"], []).whole)


def native() -> Iterator[Row]:
    for subject in NATIVE.values():
        with tempfile.TemporaryDirectory() as folder:
            yield measure(subject, Path(folder), with_perf=True)


def reader_cost() -> Iterator[Row]:
    """The same program with a shallow stack and with one of 100 KB, each with the reader allowed and turned off."""
    record: Command = [RINGSIDE, "record", "-q", *RATE]
    recorders: list[Command] = [
        [*record, "--call-graph", "unwind,65528", "-o", "without.data", "--"],
        [*record, "-o", "with.data", "--"],
    ]
    for depth, stack in (0, "a shallow stack"), (1000, "a stack of 100 KB"):
        sets = [slowdowns(recorders, 3, depth) for _ in range(7)]
        without, with_reader = (f"{statistics.median(each):.1f}%" for each in zip(*sets))
        yield Row(f"Slowdown with {stack}: the same-CPU reader turned off, and by default", without, with_reader)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--no-perf", action="store_true", help="record with ringside only")
    parser.add_argument("--keep", action="store_true", help="keep each subject's folder, with ringside's recording")
    parser.add_argument("subjects", nargs="*", metavar="SUBJECT", help=" ".join(NATIVE))
    options = parser.parse_args()
    for name in set(options.subjects) - set(NATIVE):
        parser.error(f"no subject '{name}'; these are: {' '.join(NATIVE)}")
    WORK.mkdir(parents=True, exist_ok=True)
    for name in options.subjects or NATIVE:
        folder = Path(tempfile.mkdtemp(prefix=f"{name}-"))
        try:
            row = measure(NATIVE[name], folder, not options.no_perf)
            print(f"| {row.job} | {row.peer} | {row.ringside} |", folder if options.keep else "", flush=True)
        finally:
            if not options.keep:
                shutil.rmtree(folder)


if __name__ == "__main__":
    main()
