"""The pauses that software branch records cause at the share for production, as perf sees them."""

import re
import statistics
from typing import Iterator

from gains import duktape_subject, trainee
from harness import PERF, PERF_RECORD, RINGSIDE, WORK, Command, Row, found, output_of, run

SECONDS = 30


def pauses_in(switches: str) -> list[float]:
    """In milliseconds, from each switch out that is no preemption to the next switch in."""
    pairs = re.findall(r"([\d.]+): PERF_RECORD_SWITCH OUT *\n *([\d.]+): PERF_RECORD_SWITCH IN", switches)
    return [(float(back) - float(out)) * 1000 for out, back in pairs]


def burst_pauses() -> Iterator[Row]:
    subject = duktape_subject()
    program, switches = trainee(subject, "clang", "lines"), WORK / "switches.data"
    record: Command = [RINGSIDE, "record", "--pgo=software", "--burst-share", "1", "-o", WORK / "bursts.data"]
    for_a_while: Command = ["sh", "-c", f'"$@" >/dev/null & echo $!; sleep {SECONDS}; kill $!', "sh"]
    watch: Command = [*PERF_RECORD, "-e", "dummy", "--switch-events", "-o", switches]
    done = run([*watch, *record, *for_a_while, program, subject.training, "999999"], keep_output=True)
    script: Command = [PERF, "script", "--ns", "--show-switch-events", "-F", "tid,time", "-i", switches]
    own_lines = re.findall(rf"^ *{done.output.strip()} (.*\n)", output_of(script), re.M)
    pauses = pauses_in("".join(own_lines))
    branches = int(found(r"([\d,]+) branches", done.errors).replace(",", ""))
    median, slow = statistics.median(pauses), statistics.quantiles(pauses, n=100)[-1]
    yield Row("A pause at `--burst-share 1`: median, 99th percentile", "", f"{median:.2f} ms, {slow:.2f} ms")
    yield Row("  share of the time in pauses", "", f"{sum(pauses) / 1000 / SECONDS:.1%}")
    yield Row("  branches for each millisecond of pause", "", f"{branches / sum(pauses):,.0f}")
