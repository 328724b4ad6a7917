"""What damaged input does, and how much of the source the tests reach."""

import json
import re
import shutil
import subprocess
from typing import Iterator

from harness import ROOT, WORK, Row

MUTATIONS = 10_000


def make(*arguments: str) -> str:
    """
    What a make in the checkout prints, whether or not it succeeds. It leaves alone the ringside that other benchmarks
    are running. Some tests run as another user, who must be able to add to gcov's counts, hence the umask.
    """
    command = ["make", "--old-file=all", *arguments]
    said = subprocess.run(command, cwd=ROOT, umask=0, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout
    (WORK / f"make-{arguments[0]}.log").write_bytes(said)
    return said.decode(errors="replace")


def mutations() -> Iterator[Row]:
    # libFuzzer counts its first pass over the seeds, a few hundred, as runs.
    said = make("fuzz", "FUZZ=perf_data", f"FUZZ_LIMIT={MUTATIONS + 500}")
    passed = "perf_data passed" in said
    if not passed and "perf_data FAILED" not in said:
        raise RuntimeError(f"the fuzzer did not run:\n{said}")
    found = "none" if passed else "one; run `make fuzz`"
    yield Row(f"{MUTATIONS:,} mutated recordings: crashes, hangs and sanitizer reports", "", found)


def coverage() -> Iterator[Row]:
    build = WORK / "coverage"
    shutil.rmtree(build, ignore_errors=True)
    said = make("test", f"BUILD={build}", "CMAKE_FLAGS=-DRINGSIDE_COVERAGE=ON")
    tally = re.findall(r"(?m)^(\d+ (?:passed|failed).*) in ", said)
    if not tally:
        raise RuntimeError(f"the tests did not run:\n{said}")
    # The tests leave impossible counts for a few lines, at which gcovr would otherwise stop.
    command = ["gcovr", "--gcov-ignore-parse-errors", "--root", str(ROOT), "--filter", str(ROOT / "src")]
    command += ["--json-summary", "-", str(build)]
    summary = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    lines = f"{summary['line_covered']:,} of {summary['line_total']:,} lines"
    yield Row(f"Line coverage of `src/` by `make test` ({tally[-1]})", "", lines, f"{summary['line_percent']}%")
