"""Whether `report` answers "when?" and "which process?" for a planted spike and a planted slow file."""

import json
import shlex
import shutil
from typing import Iterable

from harness import RINGSIDE, TEST_PROGRAMS, WORK, Row, found, output_of, run

SOURCES = 40
SLOWEST = 23


def spike() -> Iterable[Row]:
    program, recording = WORK / "when-spike", WORK / "when-spike.data"
    run(["gcc", "-O2", "-g", TEST_PROGRAMS / "spike.c", "-o", program])
    run([RINGSIDE, "record", "-e", "cpu-clock", "-o", recording, "--", program, "30000", "12300"])
    report = shlex.join([str(RINGSIDE), "report", "-i", str(recording)])
    screen = output_of(["script", "-qec", f"stty cols 150 rows 30; {report}", "/dev/null"])
    named = found(r"at --time (\S+)", screen)
    for job, times in ("A spike of 300 ms in 30 s: `--time` of its range", "12.3s-12.6s"), (
        "  of the chart's peak",
        named,
    ):
        said = output_of([RINGSIDE, "report", "--json", "--sort", "symbol", "--time", times, "-i", recording])
        first = json.loads(said)["events"][0]["rows"][0]
        if first["symbol"] != "spike":
            raise RuntimeError(f"--time {times} puts {first['symbol']} first")
        yield Row(f"{job}, {times}", "", f"its function first, with {first['self']['percent']:.1f}%")


def build_tasks() -> Iterable[Row]:
    folder, recording = WORK / "when-build", WORK / "when-build.data"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    body = "(int n) { int s = 0; for (int i = 0; i < n; i++) s += i * n ^ s; return s; }\n"
    for source in range(SOURCES):
        functions = range(200 if source == SLOWEST else 10)
        (folder / f"file{source}.c").write_text("".join(f"int f{i}{body}" for i in functions))
    objects = [f"file{source}.o" for source in range(SOURCES)]
    run([RINGSIDE, "record", "-o", recording, "--", "make", "-C", folder, "-j4", "CFLAGS=-O2", *objects])
    first = found(r"Command\n(.*)", output_of([RINGSIDE, "report", "--tasks", "-i", recording]))
    if f"file{SLOWEST}.c" not in first:
        raise RuntimeError(f"the first row is {first}")
    processes = json.loads(output_of([RINGSIDE, "report", "--tasks", "--json", "-i", recording]))["processes"]
    known = sum(bool(process["argv"]) for process in processes)
    yield Row(f"`report --tasks` on a parallel build of {SOURCES} files", "", "names the slowest first")
    yield Row("  processes with their command line", "", f"{known} of {len(processes)}")
