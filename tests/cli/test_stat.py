import itertools
import json
import os
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest
from tools import AS_USER, WITH_TRACEFS, need, needs_paranoia_2, needs_root, perf, program, ringside, run, wait_until


def shape(text):
    """What is left when the figures and their prefixes are taken out. Numbers keep their right edges."""
    text = re.sub(r"\b[KM]?/sec|\(null\)", lambda found: "/sec" if "/" in found[0] else "", text)
    text = re.sub(r" *\( \+-.*", "", text)
    lines = [re.sub(r" *\d+(\.\d+)?", "N", line).rstrip() for line in text.splitlines()]
    return [line for line in lines if line]


def need_perfs_old_forms():
    if not re.search(r"version [56]\.[01]\b", perf("--version").stdout):
        pytest.skip("later versions of perf changed details of these forms")


def values(text):
    return {row[2]: row[0] for row in (line.split(",") for line in text.splitlines())}


@pytest.mark.parametrize("form", [[], ["-x", ";"], ["--json-output"]])
@pytest.mark.parametrize("mode", [[], ["-r", 2], ["-I", 5000]])
def test_output_has_perfs_shape(form, mode):
    arguments = ["stat", "-e", "task-clock,page-faults", *form, *mode, "--", "sleep", 0.1 if "-I" in mode else 0]
    theirs = perf(*arguments).stderr
    need_perfs_old_forms()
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


def assert_same_shape(*arguments):
    need_perfs_old_forms()
    ours, theirs = (tool("stat", *arguments).stderr for tool in (ringside, perf))
    assert shape(ours) == shape(theirs)
    return ours, theirs


@needs_root
@pytest.mark.parametrize("level", ["core", "die", "socket", "node"])
def test_cpus_are_summed_by_topology_as_in_perf(level):
    for form in [], ["-x,"], ["-j"], ["-I", 10, "--interval-count", 1]:
        command = [] if "-I" in form else ["true"]
        texts = assert_same_shape("-a", f"--per-{level}", "-e", "cpu-clock,cpu-clock:u", *form, *command)
        ours, theirs = (re.findall(r'\b[SN]\d[-DC\d]*(?: +|,|", "aggregate-number" : )\d+', text) for text in texts)
        assert ours == theirs and ours


@needs_root
def test_the_sum_of_a_socket_is_exact():
    name, cpus = f"dd{os.getpid()}", sorted(os.sched_getaffinity(0))[:4]
    os.symlink(shutil.which("dd"), name)
    script = "; ".join(f"taskset -c {cpu} ./{name} if=/dev/zero count=50 status=none" for cpu in cpus)
    writes = ["-e", "syscalls:sys_enter_write", "--filter", f'comm == "{name}"']
    rows = ringside("stat", "-a", "--per-socket", "-x,", *writes, "sh", "-c", script).stderr.splitlines()
    assert sum(int(row.split(",")[2]) for row in rows) == 50 * len(cpus)


THREADS = """
import ctypes, os, sys, threading
turn = threading.Barrier(3)
def work(name, count):
    ctypes.CDLL(None).prctl(15, name)
    turn.wait()
    while True:
        turn.wait()
        for _ in range(count):
            os.getppid()
        turn.wait()
for arguments in (b"few", 2), (b"ma,ny", 5):
    threading.Thread(target=work, args=arguments).start()
turn.wait()
while True:
    print(flush=True)
    sys.stdin.readline()
    turn.wait()
    turn.wait()
"""


@needs_root
def test_threads_are_counted_apart_as_in_perf(start):
    need_perfs_old_forms()
    target = start(sys.executable, "-c", THREADS)
    target.stdout.readline()
    pipes = target.stdin.fileno(), target.stdout.fileno()
    round_trip = ["bash", "-c", "echo >&%d; read <&%d" % pipes]

    def rows(tool, *flags):
        command = [tool, "stat", "--per-thread", "-e", "syscalls:sys_enter_getppid", *flags, *round_trip]
        text = run(*WITH_TRACEFS, *command, pass_fds=pipes).stderr.replace("(null)", "")
        return [re.sub(r'(getppid(", "event-runtime" : |,)?)\d* *', r"\1", x) for x in text.splitlines() if "ppid" in x]

    for form in [], ["-j"]:
        assert rows("ringside", "-p", target.pid, *form) == rows("perf", "-p", target.pid, *form)
    tids = "|".join(os.listdir(f"/proc/{target.pid}/task"))
    for scope in ["-p", target.pid], ["-a"]:
        counts = re.findall(rf"(?m)^(few|ma_ny)-(?:{tids}),(\d+),", "\n".join(rows("ringside", "-x,", *scope)))
        assert counts == [("ma_ny", "5"), ("few", "2")]


def test_the_table_of_runs_is_perfs():
    need_perfs_old_forms()
    texts = [tool("stat", "-n", "-r", 3, "--table", "true").stderr for tool in (ringside, perf)]
    ours, theirs = ([re.sub(r"\([+-]N\) #+$", "", line).strip() for line in shape(text)] for text in texts)
    assert ours == theirs
    runs = [tuple(map(float, run)) for run in re.findall(r"([\d.]+) \(([+-][\d.]+)\) #", texts[0])]
    mean = float(re.search(r"([\d.]+) \+- ", texts[0])[1])
    assert [seconds - distance for seconds, distance in runs] == pytest.approx([mean] * 3, abs=0.011)


@needs_root
def test_commands_before_and_after_each_run_are_not_counted():
    arguments = ["stat", "-x,", "-r", 2, "-e", "syscalls:sys_enter_write", "--pre", "echo a", "--post", "echo c"]
    for tool in "ringside", "perf":
        done = run(*WITH_TRACEFS, tool, *arguments, "echo", "b")
        assert done.stdout.split() == list("abcabc") and re.search("(?m)^1,,syscalls", done.stderr)


@needs_root
def test_r_0_prints_each_run_by_itself_as_perf_does(start):
    need("perf")
    write_more = ["sh", "-c", "echo >>runs; dd if=runs of=/dev/null bs=1 status=none"]
    arguments = ["stat", "-x,", "-r", 0, "-e", "syscalls:sys_enter_write", "--filter", 'comm == "dd"']
    for tool in "ringside", "perf":
        Path("runs").write_text("")
        stat = start(*WITH_TRACEFS, tool, *arguments, *write_more)
        counts = (line.split(",")[0] for line in stat.stderr if ",syscalls:" in line)
        assert list(itertools.islice(counts, 3)) == ["1", "2", "3"]
        stat.terminate()
        stat.communicate(timeout=60)


def test_a_failure_before_or_after_a_run_ends_the_runs():
    done = ringside("stat", "-r", 2, "--pre", "exit 4", "echo", "b", status=1)
    assert (done.stdout, done.stderr) == ("", "ringside: the command of --pre exited with 4\n")
    done = ringside("stat", "-r", 2, "--post", "false", "echo", "b", status=1)
    assert done.stdout == "b\n" and "--post exited with 1" in done.stderr and "time elapsed" in done.stderr


@pytest.mark.parametrize(
    "flag, words", [("--per-thread", "-p, -t or -a"), ("--per-core", "-a or -C"), ("--table", "needs -r")]
)
def test_what_a_single_run_of_a_command_cannot_give_is_refused(flag, words):
    assert words in ringside("stat", flag, "true", status=2).stderr
