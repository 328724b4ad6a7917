"""usage: main.py [BENCHMARK]... Prints a table of ringside beside its peers. Run it on an idle machine."""

import importlib
import os
import sys
from typing import Callable, Iterator

from harness import ROOT, WORK, Row

# Each module here lists its own.
BENCHMARKS: list[Callable[[], Iterator[Row]]] = [
    benchmark
    for path in sorted((ROOT / "bench").glob("*.py"))
    if path.stem != "main"
    for benchmark in getattr(importlib.import_module(path.stem), "BENCHMARKS", [])
]
NEED_ROOT = {"wakeup", "wakeup_reading", "planted", "latency_memory", "flood", "top", "storm"}


def main(names: list[str]) -> int:
    known = {benchmark.__name__: benchmark for benchmark in BENCHMARKS}
    for name in names:
        if name not in known:
            print(f"no benchmark '{name}'; these are: {' '.join(known)}", file=sys.stderr)
            return 2
    WORK.mkdir(parents=True, exist_ok=True)
    print("| Job | Peer | ringside | Ratio | Target | |\n| --- | --- | --- | --- | --- | --- |")
    for name in names or known:
        if name in NEED_ROOT and os.geteuid() != 0:
            print(f"| {name}: skipped, since it needs root | | | | | |")
            continue
        for row in known[name]():
            verdict = {True: "met", False: "MISSED", None: ""}[row.met]
            print(f"| {row.job} | {row.peer} | {row.ringside} | {row.result} | {row.target} | {verdict} |", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
