"""How fast profiles are made, beside llvm-profgen on the same samples."""

import os
import re
import shutil
from pathlib import Path
from typing import Iterator

from harness import PERF, RINGSIDE, SUBJECTS, WORK, Command, Row, faster, medians, run
from pgo_builds import FLAGS, is_fresh, trainee
from pgo_subjects import Subject, duktape

TEXT_BYTES = 200e6
# `perf script` prints a branch in 42 bytes, and the recording holds it in 24.
RECORDING_BYTES = int(TEXT_BYTES * 24 / 42)
TANGLE_BYTES = 128_000_000


def record_branches(data: Path, size: int, options: Command, program: Command) -> None:
    """Records until the file has so many bytes."""
    enough = f'"$@" & until [ $(stat -c %s {data}) -gt {size} ]; do sleep 0.05; done; kill $!'
    record: Command = [RINGSIDE, "record", "--pgo", "--burst-share", "80", "-F", "10000", *options, "-o", data]
    run([*record, "sh", "-c", enough, "sh", *program])


def inputs(subject: Subject) -> tuple[Path, Path, Path]:
    """Duktape, a recording of its branches, and the same as text. They are kept between runs."""
    binary, data, text = trainee(subject, "clang", "lines"), WORK / "branches.data", WORK / "branches.txt"
    if not is_fresh(text, binary):
        record_branches(data, RECORDING_BYTES, [], [binary, subject.training, "999999"])
        run(["sh", "-c", '"$0" script --show-mmap-events -F ip,brstack -i "$1" > "$2"', PERF, data, text])
        os.sync()
    return binary, data, text


def profgen() -> Iterator[Row]:
    binary, data, text = inputs(duktape())

    def both(flag: str, path: Path) -> list[Command]:
        arguments: Command = ["--binary", binary, flag, path, "--output", WORK / "branches.prof"]
        theirs: Command = ["env", f"PATH={PERF.parent}:{os.environ['PATH']}", "llvm-profgen-19", *arguments]
        ours: Command = [RINGSIDE, "profgen", *arguments]
        return [theirs, ours]

    theirs, ours = medians(*both("--perfscript", text), times=5)
    yield faster(f"`profgen --perfscript`, {text.stat().st_size / 1e6:.0f} MB", theirs, ours)
    by_perf, direct = medians(*both("--perfdata", data), times=3)
    yield faster("`profgen --perfdata`, the same samples", by_perf, direct)

    tenfold = WORK / "tenfold.txt"
    with tenfold.open("wb") as out:
        for _ in range(10):
            with text.open("rb") as once:
                shutil.copyfileobj(once, out)
    larger = run(both("--perfscript", tenfold)[1])
    tenfold.unlink()
    yield Row("  peak memory on the text", f"{theirs.peak_mb:.0f} MB", f"{ours.peak_mb:.0f} MB")
    yield Row("  on ten times the text", "", f"{larger.peak_mb:.0f} MB", f"{larger.peak_mb / ours.peak_mb:.2f}×")


def profgen_memory() -> Iterator[Row]:
    binary, data = WORK / "tangle", WORK / "tangle.data"
    run(["clang-19", "-O2", *FLAGS["probes"], SUBJECTS / "tangle.c", "-o", binary])
    data.unlink(missing_ok=True)
    record_branches(data, TANGLE_BYTES, ["-g"], [binary, "999999999999"])
    command: Command = [RINGSIDE, "profgen", "--binary", binary, "-i", data, "--output", WORK / "tangle.prof"]
    flat, with_contexts = run([*command, "--ignore-stack-samples"]), run(command)
    merged = re.search(r"at most its (\d+) innermost", with_contexts.errors)
    yield Row(
        f"`profgen` on a random call graph, {data.stat().st_size / 1e6:.0f} MB: peak memory",
        "",
        f"{with_contexts.peak_mb:.0f} MB with contexts, {flat.peak_mb:.0f} MB flat",
        f"contexts cut to {merged[1]} calls" if merged else "contexts whole",
    )
    data.unlink()
