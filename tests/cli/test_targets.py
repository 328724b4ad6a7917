"""Whom `record` follows. Whole-CPU recordings here take no stacks, since other processes run too."""

import os
import signal
from pathlib import Path

import pytest
from tools import AS_USER, counts, folded, needs_root, perf_samples, program, record, ringside, run, samples, share
from tools import wait_for_recording, wait_for_samples, wait_until

pytestmark = pytest.mark.threaded


def test_threads_and_children_are_followed_unless_told_not_to():
    command = ["sh", "-c", f"{program('awkward.c')} thread; {program('awkward.c')} fork; exit"]
    record("-e", "cpu-clock:u", "--", *command)
    assert share(folded(), "in_thread;leaf") == pytest.approx(0.5, abs=0.1)
    assert share(folded(), "_start;.*;in_child;never_returns;leaf") == pytest.approx(0.5, abs=0.1)
    record("--no-inherit", "--", *command)
    assert "awkward" not in counts("comm")


@pytest.mark.statistical
@pytest.mark.parametrize("prefix", [[], AS_USER], ids=["self", "user"])
def test_attaching_finds_all_200_threads_and_ends_with_them(start, prefix):
    crowd = start(*prefix, program("crowd.c"), 200)
    crowd.stdout.readline()
    recorder = start("prlimit", "--nofile=64:", *prefix, "ringside", "record", "-e", "cpu-clock", "-p", crowd.pid)
    wait_for_recording()
    crowd.communicate("\n")
    assert recorder.wait(30) == 0, recorder.stderr.read()
    assert {f"worker {i}" for i in range(200)} <= set(counts("comm"))
    assert samples() == perf_samples() == pytest.approx(2100, rel=0.25)
    assert share(folded(), r"^worker \d+;[^[].*;work") > 0.9
    assert ringside("script", "--show-mmap-events", "-F", "tid").stdout.count("/crowd\n") == 201


def test_t_takes_one_thread(start):
    crowd = start(program("crowd.c"), 4)
    crowd.stdout.readline()
    task = next(task for task in Path(f"/proc/{crowd.pid}/task").iterdir() if "2" in (task / "comm").read_text())
    recorder = start("ringside", "record", "-t", task.name)
    wait_for_recording()
    crowd.communicate("\n")
    assert recorder.wait(30) == 0
    assert set(counts("comm")) == {"worker 2"}


def test_a_command_beside_p_only_sets_the_duration(start):
    target = start(program("split.c"), 60000)
    record("-p", target.pid, "--", program("awkward.c"), "thread")
    assert set(counts("comm")) == {"split"} and target.poll() is None
    assert share(folded(), "^split;_start;") > 0.9


def test_ctrl_c_leaves_an_attached_process_running(start):
    target = start(program("split.c"), 60000)
    recorder = start("ringside", "record", "-p", target.pid)
    wait_for_samples(20)
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait(30) == 0 and target.poll() is None


@needs_root
def test_all_cpus_include_what_was_running_before(start):
    target = start(program("split.c"), 60000)
    record("-a", "--call-graph", "none", "--", "sleep", 0.3)
    assert share(counts("symbol", "--comms", "split", "--pid", target.pid), "parse|render", r"^\[\.\]") > 0.9
    assert samples() == perf_samples()


@needs_root
@pytest.mark.skipif(not {0, 1} <= os.sched_getaffinity(0), reason="needs CPUs 0 and 1")
def test_one_cpu_still_gets_the_mappings_that_were_made_on_another(start):
    command = ["taskset", "-c", 0, program("phases.c")]
    recorder = start("ringside", "record", "-e", "cpu-clock:u", "-C", 1, "--call-graph", "none", "--", *command)
    pid = int(recorder.stdout.readline().split()[-1])
    os.sched_setaffinity(pid, {1})
    wait_until(lambda: len(ringside("script", "-F", "pid", "--pid", pid, status=None).stdout.split()) >= 50)
    recorder.send_signal(signal.SIGINT)
    recorder.wait(30)
    assert set(counts("cpu")) == {"001"}
    assert share(counts("symbol", "--comms", "phases", "--pid", pid), "early") > 0.9


@needs_root
def test_a_cgroup_takes_only_its_own_tasks(start):
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    roots = [m[1] for m in mounts if "perf_event" in m[3]] + [m[1] for m in mounts if m[2] == "cgroup2"]
    if not roots or not os.access(roots[0], os.W_OK):
        pytest.skip("needs a writable cgroup hierarchy")
    group = Path(roots[0]) / f"ringside-test-{os.getpid()}"
    group.mkdir()
    try:
        start(program("split.c"), 60000)
        script = f"echo $$ > {group}/cgroup.procs; exec {program('awkward.c')} thread"
        record("-e", "cpu-clock:u", "-G", group.name, "--", "sh", "-c", script)
    finally:
        group.rmdir()
    assert share(folded(), "^awkward;.*in_thread") > 0.9 and "split" not in counts("comm")


@needs_root
def test_another_users_process_is_refused_clearly(start):
    target = start("sleep", 60)
    assert "another user" in run(*AS_USER, "ringside", "record", "-p", target.pid, status=1).stderr
