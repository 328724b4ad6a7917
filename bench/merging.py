"""A folder of a thousand recordings as one profile, and the exports of a large one."""

import json
import shutil
from collections import Counter
from pathlib import Path
from typing import Iterator

from harness import RINGSIDE, WORK, Command, Row, build, faster, medians, run, seconds_text
from reading import large_input

RECORDINGS = 1000
DISTINCT = 20
OPEN_FILES = 256


def fleet(name: str, recorder: Command) -> Path:
    """Twenty recordings, each copied fifty times. They are kept between runs."""
    folder, draft = WORK / name, WORK / "draft"
    if not folder.exists():
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        for number in range(RECORDINGS):
            path = draft / f"{number}.data"
            if number < DISTINCT:
                run([*recorder, "-o", path, "--", build("maze"), str(100 + number), "1"])
            else:
                shutil.copy(draft / f"{number % DISTINCT}.data", path)
        draft.rename(folder)
    return folder


def self_samples(document: str) -> Counter[str]:
    samples: Counter[str] = Counter()
    for row in json.loads(document)["events"][0]["rows"]:
        samples[row["symbol"]] += row["self"]["samples"]
    return samples


def merge() -> Iterator[Row]:
    report: Command = [RINGSIDE, "report", "--json", "--sort", "symbol", "-i"]
    recorders: dict[str, Command] = {
        "ringside": [RINGSIDE, "record"],
        "perf": ["perf", "record", "-q", "--no-bpf-event", "-g", "-F", "999"],
    }
    for name, recorder in recorders.items():
        folder = fleet(f"fleet-{name}", recorder)
        whole = run(["prlimit", f"--nofile={OPEN_FILES}", *report, folder], keep_output=True)
        parts = [run([*report, folder / f"{number}.data"], keep_output=True) for number in range(DISTINCT)]
        expected = sum((self_samples(part.output) for part in parts * (RECORDINGS // DISTINCT)), Counter[str]())
        agrees = +self_samples(whole.output) == expected
        yield Row(
            f"{RECORDINGS:,} recordings by {name}, with {OPEN_FILES} open files",
            "",
            f"{sum(expected.values()):,} samples, {seconds_text(whole.seconds)}, {whole.peak_mb:.0f} MB",
            "equal" if agrees else "different",
            "the sum of the parts",
            agrees,
        )


def exports() -> Iterator[Row]:
    """Converters to these formats start from `perf script`, so that is the least that they take."""
    theirs = run(["perf", "script", "-i", large_input()])
    for form in "pprof", "trace", "jsonl":
        ours = medians([RINGSIDE, "export", "--format", form, "-i", large_input()], times=3)[0]
        yield faster(f"`export --format {form}`, against `perf script` alone", theirs, ours, 1)


BENCHMARKS = [merge, exports]
