"""usage: main.py [BENCHMARK]... Prints a table of ringside beside its peers. Run it on an idle machine."""

import os
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Callable, Iterable

import machine
from bursts import burst_pauses
from fleet import fleet_table
from flight import flight_cost, flight_memory, killed
from gains import bolt, gains
from harness import IS_ROOT, WORK, Row
from interpreted import python
from investigating import build_tasks, spike
from java import java_cost, java_memory, java_stacks
from latency import latency_memory, planted, wakeup, wakeup_reading
from library import events
from merging import merge
from native import native, reader_cost
from node import node
from pages import flame
from pgo_builds import pgo_builds
from probes import probe_hits
from profgen import profgen, profgen_memory
from reading import dwarf, exports, inlines, length, report, samply, serial, trees
from recording import flood, high_rates, slow_open, slowdown, startup, storm
from stacks import compression, stacks
from trust import coverage, mutations
from wall import wall
from watching import top

Benchmark = Callable[[], Iterable[Row]]

# In the table's order.
BENCHMARKS: list[Benchmark] = [
    *(stacks, compression, native, reader_cost, java_stacks, java_cost, java_memory, python, node),
    *(startup, slowdown, high_rates, slow_open, flood, storm),
    *(report, samply, trees, serial, dwarf, inlines, exports, length, flame, merge, fleet_table),
    *(spike, build_tasks),
    *(pgo_builds, gains, bolt, burst_pauses, profgen, profgen_memory),
    *(events, flight_cost, flight_memory),
    *(probe_hits, planted, wakeup, wakeup_reading, latency_memory, wall, top),
    *(killed, mutations, coverage),
]
# These time nothing, so they run first, side by side, the longest first. Each other one has the machine to itself.
UNTIMED: list[Benchmark] = [flight_memory, java_memory, coverage, pgo_builds, mutations, stacks, java_stacks, killed]
UNTIMED += [spike, build_tasks, profgen_memory]
# Two mostly wait, and two keep the CPUs busy.
UNTIMED_AT_ONCE = 4
NEED_ROOT: set[Benchmark] = {probe_hits, slow_open, flood, storm, planted, wakeup, wakeup_reading, latency_memory, top}
NEED_ROOT.add(burst_pauses)


@dataclass
class Outcome:
    rows: list[Row] = field(default_factory=list)
    failed: bool = False


def attempt(benchmark: Benchmark) -> Outcome:
    """A benchmark that fails keeps the rows that it has given."""
    name, outcome, start = benchmark.__name__, Outcome(), time.monotonic()
    if benchmark in NEED_ROOT and not IS_ROOT:
        return Outcome([Row(f"{name}: skipped, since it needs root", "", "")])
    try:
        for row in benchmark():
            outcome.rows.append(row)
    except Exception:
        traceback.print_exc()
        outcome.rows.append(Row(f"{name}: FAILED", "", ""))
        outcome.failed = True
    print(f"bench: {name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
    return outcome


def attempt_together(benchmarks: list[Benchmark]) -> dict[Benchmark, Outcome]:
    with ThreadPoolExecutor(UNTIMED_AT_ONCE) as pool:
        return dict(zip(benchmarks, pool.map(attempt, benchmarks)))


def main(names: list[str]) -> int:
    known = {benchmark.__name__: benchmark for benchmark in BENCHMARKS}
    for name in names:
        if name not in known:
            print(f"no benchmark '{name}'; these are: {' '.join(known)}", file=sys.stderr)
            return 2
    chosen = [known[name] for name in names or known]
    start = time.monotonic()
    WORK.mkdir(parents=True, exist_ok=True)
    print(f"{machine.description()}\n\n| Job | Peer | ringside | Ratio |\n| --- | --- | --- | --- |", flush=True)
    outcomes = attempt_together([benchmark for benchmark in UNTIMED if benchmark in chosen])
    for benchmark in chosen:
        if benchmark not in UNTIMED:
            os.sync()  # Or the kernel would write out the last one's files during this one.
            outcomes[benchmark] = attempt(benchmark)
        for row in outcomes[benchmark].rows:
            print(f"| {row.job} | {row.peer} | {row.ringside} | {row.ratio} |", flush=True)
    print(f"bench: all took {(time.monotonic() - start) / 60:.1f} minutes", file=sys.stderr)
    failed = [benchmark.__name__ for benchmark in chosen if outcomes[benchmark].failed]
    if failed:
        print(f"bench: failed: {' '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
