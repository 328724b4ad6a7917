import json
import re
import signal
from pathlib import Path

import pytest
from tools import AS_USER, needs_paranoia_2, needs_root, perf, program, ringside, run, wait_until


def shape(text):
    """What is left when the figures and their prefixes are taken out. Numbers keep their right edges."""
    text = re.sub(r"\b[KM]?/sec|\(null\)", lambda found: "/sec" if "/" in found[0] else "", text)
    text = re.sub(r" *\( \+-.*", "", text)
    lines = [re.sub(r" *\d+(\.\d+)?", "N", line).rstrip() for line in text.splitlines()]
    return [line for line in lines if line]


def values(text):
    return {row[2]: row[0] for row in (line.split(",") for line in text.splitlines())}


@pytest.mark.parametrize("form", [[], ["-x", ";"], ["--json-output"]])
@pytest.mark.parametrize("mode", [[], ["-r", 2], ["-I", 5000]])
def test_output_has_perfs_shape(form, mode):
    arguments = ["stat", "-e", "task-clock,page-faults", *form, *mode, "--", "sleep", 0.1 if "-I" in mode else 0]
    theirs = perf(*arguments).stderr
    if not re.search(r"version [56]\.[01]\b", perf("--version").stdout):
        pytest.skip("later versions of perf changed details of these forms")
    if not theirs:
        pytest.skip("perf prints no interval if the command ends before it waits")
    assert shape(ringside(*arguments).stderr) == shape(theirs)


def test_the_default_set_is_counted_and_the_status_passed_on():
    done = ringside("stat", "-x,", "--", "sh", "-c", f"{program('split.c')} 100; echo out; exit 7", status=7)
    counted = {name.split(":")[0].split("/")[-2:][0]: value for name, value in values(done.stderr).items()}
    assert done.stdout == "out\n" and 95 <= float(counted["task-clock"]) < 1000 and int(counted["page-faults"]) > 50
    assert {"context-switches", "cpu-migrations"} < set(counted) and "instructions" in done.stderr
    assert "cannot run" in ringside("stat", "./missing", status=127).stderr
    assert "killed by signal 9" in ringside("stat", "sh", "-c", "kill -9 $$", status=137).stderr


def test_an_event_that_the_machine_lacks_is_shown_as_such():
    done = ringside("stat", "--json", "-o", "out", "-e", "{software/config=999/,page-faults},duration_time", "true")
    lacking, faults, duration = map(json.loads, Path("out").read_text().splitlines())
    assert done.stderr == "" and lacking["counter-value"] == "<not supported>"
    assert float(faults["counter-value"]) > 10 and duration["unit"] == "ns"


@needs_root
def test_counts_are_exact_across_children_and_runs():
    writes = ["-e", "syscalls:sys_enter_write", "--filter", "count == 7"]
    script = "dd if=/dev/zero of=/dev/null bs=7 count=500 status=none; true"
    assert ringside("stat", "-x,", "-r", 3, *writes, "sh", "-c", script).stderr.startswith("500,,syscalls:")
    assert ringside("stat", "-x,", "-i", *writes, "sh", "-c", script).stderr.startswith("0,")


@needs_paranoia_2
def test_an_ordinary_user_counts_their_own_code():
    assert "page-faults:u" in values(run(*AS_USER, "ringside", "stat", "-x,", "true").stderr)
    assert "try: sudo ringside stat -a" in run(*AS_USER, "ringside", "stat", "-a", "true", status=1).stderr


def test_a_running_process_is_counted_in_intervals_until_it_ends(start):
    phases = start(program("phases.c"))
    stat = start("ringside", "stat", "-x,", "-I", 30, "-e", "task-clock", "-p", phases.pid)
    wait_until(lambda: re.match(r" +\d+\.\d{9},[\d.]+,msec,task-clock", stat.stderr.readline()))
    phases.kill()
    assert stat.wait(30) == 0


def test_an_interruption_still_prints_the_counts(start):
    stat = start("ringside", "stat", "--", program("phases.c"))
    stat.stdout.readline()
    stat.send_signal(signal.SIGINT)
    assert "seconds time elapsed" in stat.stderr.read() and stat.wait() == 128 + signal.SIGINT


@needs_root
def test_whole_cpus_are_counted_one_by_one():
    rows = ringside("stat", "-A", "-C", 0, "-x,", "-e", "cpu-clock", "-I", 50, "--interval-count", 2).stderr
    assert re.fullmatch(r"( +[\d.]+,CPU0,[\d.]+,msec,cpu-clock,.*CPUs utilized\n){2}", rows)


def test_a_failure_to_start_leaves_the_output_file_alone():
    Path("out").write_text("kept")
    assert "does not exist" in ringside("stat", "-o", "out", "-p", 2**22 + 1, status=1).stderr
    assert "cannot be combined" in ringside("stat", "-o", "out", "-r", 2, "-I", 9, "true", status=2).stderr
    assert Path("out").read_text() == "kept"


@pytest.mark.parametrize("event", ["software/config=0/", "software/config=1,name=mine/", "cpu-clock/name=a/u"])
def test_a_clock_is_in_milliseconds_however_it_is_named(event):
    value, unit, *_, used, _ = ringside("stat", "-x;", "-e", event, program("split.c"), 100).stderr.split(";")
    assert unit == "msec" and 99 < float(value) < 1000 and float(used) < 1.1


def test_append_needs_a_file():
    assert "--append needs -o" in ringside("stat", "--append", "true", status=2).stderr
