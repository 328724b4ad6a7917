"""A folder of a thousand recordings as one profile."""

import json
import shutil
from collections import Counter
from pathlib import Path
from typing import Iterator

from harness import PERF, RINGSIDE, WORK, Command, Row, build, output_of, run, sample_count, seconds_text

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
                run([*recorder, "-o", path, "--", build("maze"), str(100 + number), "0.25"])
            else:
                shutil.copy(draft / f"{number % DISTINCT}.data", path)
        draft.rename(folder)
    return folder


def self_samples(document: str) -> Counter[str]:
    samples: Counter[str] = Counter()
    for row in json.loads(document)["events"][0]["rows"]:
        samples[row["symbol"]] += row["self"]["samples"]
    return +samples


def merge() -> Iterator[Row]:
    report: Command = [RINGSIDE, "report", "--json", "--sort", "symbol", "-i"]
    recorders: dict[str, Command] = {
        "ringside": [RINGSIDE, "record", "-F", "4000"],
        "perf": [PERF, "record", "-q", "--no-bpf-event", "-g", "-F", "4000"],
    }
    for name, recorder in recorders.items():
        folder = fleet(f"fleet-{name}", recorder)
        whole = run(["prlimit", f"--nofile={OPEN_FILES}", *report, folder], keep_output=True)
        merged = self_samples(whole.output)
        parts = [folder / f"{number}.data" for number in range(DISTINCT)]
        copies = RECORDINGS // DISTINCT
        if merged != sum([self_samples(output_of([*report, part])) for part in parts] * copies, Counter[str]()):
            raise RuntimeError(f"the report on {folder} is not the sum of its parts")
        yield Row(
            f"{RECORDINGS:,} recordings by {name}, with {OPEN_FILES} open files, beside perf's counts of each",
            f"{copies * sum(map(sample_count, parts)):,} samples",
            f"{sum(merged.values()):,} samples, {seconds_text(whole.seconds)}, {whole.peak_mb:.0f} MB",
        )
