"""usage: main.py [BENCHMARK]... Prints a table of ringside beside perf. Run it on an idle machine."""

import os
import sys
from typing import Callable, Iterator

import reading
import recording
from harness import WORK, Row

BENCHMARKS: list[Callable[[], Iterator[Row]]] = [
    recording.stacks,
    recording.startup,
    recording.flood,
    recording.storm,
    reading.report,
    reading.trees,
    reading.jobs,
    reading.dwarf,
    reading.script,
    reading.length,
]
NEED_ROOT = {"flood", "storm"}


def main(names: list[str]) -> int:
    known = {benchmark.__name__: benchmark for benchmark in BENCHMARKS}
    for name in names:
        if name not in known:
            print(f"no benchmark '{name}'; these are: {' '.join(known)}", file=sys.stderr)
            return 2
    WORK.mkdir(parents=True, exist_ok=True)
    print("| Job | perf | ringside | Ratio | Target | |\n| --- | --- | --- | --- | --- | --- |")
    for name in names or known:
        if name in NEED_ROOT and os.geteuid() != 0:
            print(f"| {name}: skipped, since it needs root | | | | | |")
            continue
        for row in known[name]():
            verdict = {True: "met", False: "MISSED", None: ""}[row.met]
            print(f"| {row.job} | {row.perf} | {row.ringside} | {row.result} | {row.target} | {verdict} |", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
