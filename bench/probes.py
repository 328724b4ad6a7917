"""A uprobe with two arguments, beside `perf probe` with `perf record`."""

import os
import statistics
from typing import Iterator

from harness import (
    ON_LAST_CPU,
    PERF,
    PERF_RECORD,
    RINGSIDE,
    WORK,
    Command,
    Row,
    build,
    found,
    output_of,
    run,
    sample_count,
    spread,
    with_tracefs,
)

HITS = 50_000
ROUNDS = 7
FIELDS = ["key:string", "size"]


def nanoseconds_for_a_hit(recorder: Command, subject: Command) -> float:
    """By the program's own clock. Every hit must be in the file."""
    output = WORK / "probe.data"
    text = output_of([*recorder, "-m", "32M", "-o", output, "--", *subject])
    recorded = sample_count(output)
    output.unlink()
    if recorded != HITS:
        raise RuntimeError(f"{recorder} recorded {recorded} of {HITS} hits")
    return float(found(r"^(\d+) ns$", text))


def probe_hits() -> Iterator[Row]:
    program = build("lookups")
    subject: Command = [*ON_LAST_CPU, program, str(HITS)]
    event = f"bench_{os.getpid()}:look_up"
    ours: Command = [RINGSIDE, "record", "-q", "-e", ",".join([f"uprobe:{program}:look_up", *FIELDS])]
    theirs = with_tracefs([*PERF_RECORD, "-e", event])
    run(with_tracefs([PERF, "probe", "-x", program, "--add", " ".join([f"{event}=look_up", *FIELDS])]))
    try:
        rounds = [[nanoseconds_for_a_hit(recorder, subject) for recorder in (theirs, ours)] for _ in range(ROUNDS)]
    finally:
        run(with_tracefs([PERF, "probe", "--del", event]))
    peer, own = zip(*rounds)
    yield Row(
        "A hit of a uprobe with a string and a number, beside `perf probe` with `perf record`",
        f"{spread(peer, ',.0f')} ns",
        f"{spread(own, ',.0f')} ns",
        f"{statistics.median(own) / statistics.median(peer):.2f}",
    )
