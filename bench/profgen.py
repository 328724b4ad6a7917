"""How fast profiles are made, beside llvm-profgen on the same samples."""

import shutil
from pathlib import Path
from typing import Iterator

from gains import LINES, Subject, build, is_fresh, subjects
from harness import RINGSIDE, WORK, Command, Row, faster, medians, run

TEXT_BYTES = 200e6
# `perf script` prints a branch in 42 bytes, and the recording holds it in 24.
RECORDING_BYTES = int(TEXT_BYTES * 24 / 42)


def inputs(subject: Subject) -> tuple[Path, Path, Path]:
    """Duktape, a recording of its branches, and the same as text. They are kept between runs."""
    subject.folder.mkdir(exist_ok=True)
    binary, data, text = subject.folder / "clang-lines.train", WORK / "branches.data", WORK / "branches.txt"
    if not is_fresh(binary):
        build(subject, "clang", "lines.train", LINES)
    if not is_fresh(text, binary):
        enough = f'"$@" & until [ $(stat -c %s {data}) -gt {RECORDING_BYTES} ]; do sleep 0.05; done; kill $!'
        record: Command = [RINGSIDE, "record", "--pgo", "--burst-share", "80", "-F", "10000", "-o", data]
        run([*record, "sh", "-c", enough, "sh", binary, subject.training, "999999"])
        run(["sh", "-c", 'perf script --show-mmap-events -F ip,brstack -i "$0" > "$1"', data, text])
    return binary, data, text


def profgen() -> Iterator[Row]:
    binary, data, text = inputs(subjects()[0])

    def both(flag: str, path: Path) -> list[Command]:
        arguments: Command = ["--binary", binary, flag, path, "--output", WORK / "branches.prof"]
        theirs: Command = ["llvm-profgen-19", *arguments]
        ours: Command = [RINGSIDE, "profgen", *arguments]
        return [theirs, ours]

    theirs, ours = medians(*both("--perfscript", text), times=5)
    yield faster(f"`profgen --perfscript`, {text.stat().st_size / 1e6:.0f} MB", theirs, ours, 3)
    by_perf, direct = medians(*both("--perfdata", data), times=3)
    yield faster("`profgen --perfdata`, the same samples", by_perf, direct, 20)

    tenfold = WORK / "tenfold.txt"
    with tenfold.open("wb") as out:
        for _ in range(10):
            with text.open("rb") as once:
                shutil.copyfileobj(once, out)
    larger = run(both("--perfscript", tenfold)[1])
    tenfold.unlink()
    ratio = larger.peak_mb / ours.peak_mb
    yield Row(
        "  peak memory, and on ten times the text",
        f"{theirs.peak_mb:.0f} MB",
        f"{ours.peak_mb:.0f} and {larger.peak_mb:.0f} MB",
        f"{ratio:.2f}×",
        "1.1×",
        ratio <= 1.1,
    )


BENCHMARKS = [profgen]
