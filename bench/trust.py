"""What damaged input does, and how much of the source the tests reach."""

import json
import os
import re
import shutil
import subprocess
from typing import Iterator

from harness import ROOT, WORK, Row

MUTATIONS = 10_000
COVERAGE_TARGET = 85


def make(*arguments: str) -> str:
    """What a make in the checkout prints, whether or not it succeeds."""
    return subprocess.run(["make", *arguments], cwd=ROOT, capture_output=True, text=True, errors="replace").stdout


def mutations() -> Iterator[Row]:
    # libFuzzer counts its first pass over the seeds, a few hundred, as runs.
    said = make("fuzz", "FUZZ=perf_data", f"FUZZ_LIMIT={MUTATIONS + 500}")
    passed = "perf_data passed" in said
    if not passed and "perf_data FAILED" not in said:
        raise RuntimeError(f"the fuzzer did not run:\n{said}")
    found = "none" if passed else "one; run `make fuzz`"
    yield Row(f"{MUTATIONS:,} mutated recordings: crashes, hangs and sanitizer reports", "", found, "", "none", passed)


def coverage() -> Iterator[Row]:
    build = WORK / "coverage"
    shutil.rmtree(build, ignore_errors=True)
    # Some tests run as another user, who must be able to add to the counts.
    previous = os.umask(0)
    said = make("test", f"BUILD={build}", "CMAKE_FLAGS=-DRINGSIDE_COVERAGE=ON")
    os.umask(previous)
    tally = re.findall(r"(?m)^(\d+ (?:passed|failed).*) in ", said)
    if not tally:
        raise RuntimeError(f"the tests did not run:\n{said}")
    # The tests leave impossible counts for a few lines, at which gcovr would otherwise stop.
    command = ["gcovr", "--gcov-ignore-parse-errors", "--root", str(ROOT), "--filter", str(ROOT / "src")]
    command += ["--json-summary", "-", str(build)]
    summary = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    percent = summary["line_percent"]
    lines = f"{summary['line_covered']:,} of {summary['line_total']:,} lines"
    yield Row("Line coverage of `src/`", "", lines, f"{percent}%", f"{COVERAGE_TARGET}%", percent >= COVERAGE_TARGET)


BENCHMARKS = [mutations, coverage]
