"""Command lines in a recording, `report --tasks`, and the targets -u and --descendants."""

import json
import os
import re
from pathlib import Path

import perfdata
import pytest
from perfdata import comm, exit_of, fork
from tools import AS_USER, ROOT, counts, need, needs_paranoia_2, needs_root, on_terminal, perf, program
from tools import record, ringside, run, squeezed

MS = 10**6
START = 100_000 * MS
SPIN = "while :; do :; done"


def tasks(*arguments):
    return json.loads(ringside("report", "--tasks", "--json", *arguments).stdout)["processes"]


def job(pid, start, length, *arguments):
    """A child of process 10 that runs for so many milliseconds."""
    at = START + start * MS
    records = [fork(pid, 10, at), comm(pid, "cc1", at + 1, is_exec=True), comm(pid, "cc1", at + 1, arguments)]
    records += [perfdata.sample(pid, 0x1000, at + 2 + ms * MS, period=MS) for ms in range(length)]
    return [*records, exit_of(pid, at + length * MS)]


def test_the_tree_has_each_process_with_its_times_and_tells_a_reused_pid_apart():
    records = [comm(10, "make", 0, ["make", "-j2"], parent=9), comm(9, "sh", 0, ["-sh"]), comm(8, "idle")]
    records += [perfdata.sample(10, 0x1000, START, period=MS)]
    records += job(11, 5, 20, "cc1", "a b.c", "\x1b[2J") + job(12, 6, 3) + job(11, 30, 10, "cc1", "c.c")
    perfdata.write([*records, fork(13, 10, START + 50 * MS)])
    assert squeezed(ringside("report", "--tasks").stdout)[-6:] == [
        "<0.000s >0 ms - 34 ms 9 -sh",
        "<0.000s >50 ms 1.0 ms 34 ms 10 make -j2",
        r"0.005s 20 ms 20 ms 20 ms 11 cc1 'a b.c' \x1b[2J",
        "0.006s 3.0 ms 3.0 ms 3.0 ms 12 [cc1]",
        "0.030s 10 ms 10 ms 10 ms 11 cc1 c.c",
        "0.050s >0 ms - - 13 make -j2",
    ]
    late = [(task["depth"], task["argv"], task["self"]["cpu_time"]) for task in tasks("--time", "35ms-")]
    assert late == [(0, ["-sh"], 0), (1, ["make", "-j2"], 0), (2, ["cc1", "c.c"], 5 * MS)]
    assert counts("cmdline") == {r"cc1 'a b.c' \x1b[2J": 20, "cc1 c.c": 10, "[unknown]": 3, "make -j2": 1}
    Path("text").write_text(ringside("script").stdout)
    assert [(task["pid"], task["self"]["samples"]) for task in tasks("-i", "text")] == [(10, 1), (11, 30), (12, 3)]


def test_among_400_compilers_the_first_screen_names_the_slowest_file():
    options = ["-quiet", "-I", "/usr/include/x", "-D", "NDEBUG"] * 9
    records = [comm(10, "make", 0, ["make"])]
    for i in range(400):
        words = "/usr/lib/gcc/cc1", *options, f"src/f{i}.c", "-dumpbase", f"f{i}.c", *options
        records += job(100 + i, 2 * i, 50 if i == 277 else 3, *words)
    perfdata.write(records)
    screen = on_terminal("report", "--tasks", columns=80, lines=24).splitlines()
    assert screen[4].endswith("377  cc1 f277.c …") and len(screen) <= 24 and max(map(len, screen)) <= 80
    assert "50 ms" in screen[4] and sum("f277.c" in line for line in screen) == 2
    assert "cc1 f277.c …" in on_terminal("report", "--sort", "cmdline", columns=80).splitlines()[3]
    assert ringside("report", "--tasks").stdout.count("src/f") == 405


def test_inputs_without_processes_or_arguments_say_so():
    Path("in.folded").write_text("main 1\n")
    assert "hold only totals" in ringside("report", "--tasks", "-i", "in.folded", status=1).stderr
    perfdata.write(job(11, 0, 3))
    assert "no command line was recorded" in ringside("report", "--tasks").stderr
    assert "cannot sort by cmdline" in ringside("report", "--sort", "cmdline", status=1).stderr


def test_a_stored_recording_keeps_its_command_lines():
    argv = [task["argv"] for task in tasks("-i", ROOT / "tests" / "fixtures" / "v1-cmdlines.data")]
    assert argv == [["timeout", "0.02", "sh", "-c", SPIN, "two words"], ["sh", "-c", SPIN, "two words"]]


@pytest.mark.parametrize(
    "user", [pytest.param([], id="self"), pytest.param(AS_USER, id="ordinary", marks=needs_paranoia_2)]
)
def test_a_parallel_build_names_the_file_that_took_longest_and_perf_reads_it(user):
    need("make", "gcc")
    for name, functions in ("one", 1), ("heavy", 60), ("two", 1):
        body = "(int n) { int s = 0; for (int i = 0; i < n; i++) s += i * n ^ s; return s; }\n"
        Path(f"{name}.c").write_text("".join(f"int f{i}{body}" for i in range(functions)))
    run(
        *user,
        "ringside",
        "record",
        "-e",
        "cpu-clock",
        "--",
        "make",
        "-j3",
        "CFLAGS=-O3 -pipe",
        "one.o",
        "heavy.o",
        "two.o",
    )
    heaviest = max(tasks(), key=lambda task: task["self"]["cpu_time"])
    assert (heaviest["comm"], heaviest["depth"]) == ("cc1", 2) and "heavy.c" in heaviest["argv"]
    assert heaviest["start_seen"] and heaviest["end_seen"]
    theirs = perf("script", "-f", "-G", "-F", "pid,comm")
    assert squeezed(theirs.stdout).count(f"cc1 {heaviest['pid']}") + 5 >= heaviest["self"]["samples"] > 0
    assert sorted(squeezed(theirs.stdout)) == sorted(squeezed(ringside("script", "-G", "-F", "pid,comm").stdout))
    assert "out of order" not in theirs.stderr


KEEPERS = {
    "file": [],
    "rotation": ["--switch-output=signal"],
    "snapshot": ["--last", "10s"],
    "overwrite": ["--overwrite"],
}


@pytest.mark.parametrize("keeper", KEEPERS)
@pytest.mark.parametrize("flag", [[], ["--no-cmdline"]], ids=["kept", "left-out"])
def test_arguments_are_in_every_file_or_in_none(keeper, flag):
    os.mkdir("out")
    work = "i=0; while [ $i -lt 30000 ]; do i=$((i+1)); done"
    cut = f"kill -USR2 $PPID; until [ $(ls out | wc -l) -gt {int(keeper == 'rotation')} ]; do {work}; done"
    script = f"sleep 0.05; {work}; {cut if keeper != 'file' else ':'}; {work}"
    record(*KEEPERS[keeper], *flag, "-o", "out/perf.data", "--", "sh", "-c", script, "hunter2")
    paths = list(Path("out").iterdir())
    assert len(paths) >= (1 if keeper == "file" else 2)
    for path in paths:
        assert (b"hunter2" in path.read_bytes()) == (not flag)
        assert (["sh", "-c", script, "hunter2"] in [task["argv"] for task in tasks("-i", path)]) == (not flag)


def record_while_stopped(*commands):
    """Each prints a line once it has settled, and only then does the recorder get to read its arguments."""
    script = "kill -STOP $PPID; while grep -q '^State:.[^T]' /proc/$PPID/task/*/status; do :; done; "
    script += "mkfifo ready; exec 3<>ready; pids=; "
    script += "".join(f'{command} >&3 & pids="$pids $!"; read line <&3; ' for command in commands)
    # Once the arguments of a later process are in the file, those have been read too.
    script += "kill -CONT $PPID; last=last$((6 * 7)); "
    script += "until grep -q $last perf.data; do sh -c 'sleep 0.1; :' $last; done; kill $pids"
    record("--", "sh", "-c", script)
    return tasks()


def test_arguments_are_those_of_the_last_exec_with_empty_ones_and_without_the_padding_of_a_title():
    titled = program("titled.c")
    found = record_while_stopped(f"env A=1 {titled} '' ''", f"{titled} a '' '' '' ''", f"{titled} title 'a title'")
    argv = [task["argv"] for task in found if task["comm"] == "titled"]
    assert argv == [[str(titled), "", ""], [str(titled), "a", "", "", "", ""], ["a title"]]


@needs_root
def test_a_process_that_the_kernel_no_longer_follows_does_not_get_the_arguments_of_a_later_program():
    if Path("/proc/sys/fs/suid_dumpable").read_text() == "1\n":
        pytest.skip("with fs.suid_dumpable=1 the kernel follows every exec")
    found = record_while_stopped(f"setpriv --euid=65534 env {program('titled.c')}")
    assert [task["argv"] for task in found if task["comm"] == "env"] == [[]]


def start_family(start, *user):
    parent = start(*user, "sh", "-c", f"sh -c 'sh -c \"echo $$; {SPIN}\" grandchild; :' child; :", "parent")
    parent.stdout.readline()
    return parent


def sampled_words():
    return [task["argv"][-1] for task in tasks() if task["self"]["samples"]]


def test_descendants_adds_the_children_that_a_process_already_has(start):
    parent = start_family(start)
    record("-p", parent.pid, "--", "sleep", 0.1)
    assert "grandchild" not in sampled_words()
    record("-p", parent.pid, "--descendants", "--", "sleep", 0.3)
    assert [(task["depth"], task["argv"][-1]) for task in tasks()] == [(0, "parent"), (1, "child"), (2, "grandchild")]
    assert "--descendants needs -p" in record("--descendants", "--", "true", status=None).stderr


@needs_root
def test_u_records_the_processes_of_one_user_and_no_other(start):
    uid = 3_000_000 + os.getpid()
    user = "setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"
    assert "has no process running" in record("-u", uid, status=None).stderr
    start_family(start, *user)
    start("sh", "-c", SPIN, "stranger")
    record("-u", uid, "--", "sleep", 0.3)
    assert "grandchild" in sampled_words() and "stranger" not in sampled_words()
    assert "no user 'no one'" in record("-u", "no one", status=None).stderr
    assert re.search("-u cannot be combined with -a", record("-u", uid, "-a", status=None).stderr)
