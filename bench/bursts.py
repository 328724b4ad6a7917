"""The pauses that software branch records cause at the share for production, as perf sees them."""

import re
import statistics
import tempfile
from pathlib import Path
from typing import Iterator

import postgres
from harness import PERF, PERF_RECORD, RINGSIDE, WORK, Command, Row, output_of, run, with_tracefs
from pgo_builds import plain
from pgo_subjects import duktape

SECONDS = 30
TASK_TRACED = 8

SWITCHES, BURSTS = WORK / "switches.data", WORK / "bursts.data"
RECORD: Command = [RINGSIDE, "record", "--pgo=software", "--burst-share", "1", "-o", BURSTS, "--"]


def watched(command: Command) -> Command:
    stops = ["-e", "sched:sched_switch", "--filter", f"prev_state == {TASK_TRACED}"]
    return with_tracefs([*PERF_RECORD, *stops, "--switch-events", "-m", "64M", "-o", SWITCHES, "--", *RECORD, *command])


def pauses() -> list[float]:
    """In milliseconds, from each ptrace stop to the thread's next switch in."""
    text = output_of([PERF, "script", "--ns", "--show-switch-events", "-F", "tid,time,event", "-i", SWITCHES])
    stopped, found = {}, []
    for tid, time, what in re.findall(r"(\d+) +([\d.]+): +(sched:|PERF_RECORD_SWITCH IN)", text):
        if what == "sched:":
            stopped[tid] = float(time)
        elif tid in stopped:
            found.append((float(time) - stopped.pop(tid)) * 1000)
    return found


def percentiles(milliseconds: list[float]) -> str:
    return f"{statistics.median(milliseconds):.2f} ms, {statistics.quantiles(milliseconds, n=100)[-1]:.2f} ms"


def pause_rows(name: str) -> Iterator[Row]:
    taken = pauses()
    branches = output_of([PERF, "script", "-F", "brstack", "-i", BURSTS]).count("/0x")
    yield Row(f"A pause of {name} at `--burst-share 1`: median, 99th percentile", "", percentiles(taken))
    yield Row("  branches for each millisecond of pause", "", f"{branches / sum(taken):,.0f}")


def latencies(folder: Path, server: Command) -> list[float]:
    """Of each query, in milliseconds, by pgbench's log."""
    load = ["--client=1", "--select-only", f"--time={SECONDS}", "--log", f"--log-prefix={folder}/latency"]
    postgres.serve_pgbench(folder, server, load)
    (log,) = folder.glob("latency.*")
    microseconds = [int(line.split()[2]) for line in log.read_text().splitlines()]
    log.unlink()
    return [each / 1000 for each in microseconds]


def burst_pauses() -> Iterator[Row]:
    subject = duktape()
    for_a_while: Command = ["sh", "-c", f'"$@" & sleep {SECONDS}; kill $!', "sh"]
    run(watched([*for_a_while, plain(subject, "clang"), subject.training, "999999"]))
    yield from pause_rows("Duktape")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        server = postgres.create_cluster(folder)
        latencies(folder, watched(server))
        yield from pause_rows("PostgreSQL")
        alone, recorded = latencies(folder, server), latencies(folder, [*RECORD, *server])
        yield Row("  its queries: median, 99th percentile", f"{percentiles(alone)} alone", percentiles(recorded))
