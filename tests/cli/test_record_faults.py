"""What the recorder does when its surroundings fail it. test_record.py has a plain recording's full disk and pipe."""

import os
import random
import re
import resource
import signal
import time
from pathlib import Path

import pytest
from tools import (
    counts,
    needs_root,
    perf_samples,
    program,
    record,
    ringside,
    run,
    samples,
    wait_for_samples,
    wait_until,
)

NOBODY = 65534
RECORD = ["ringside", "record", "-e", "cpu-clock:u"]


def on_a_small_disk(script):
    os.mkdir("small")
    script = f"mount -t tmpfs -o size=128k none small; cd small; {script}; status=$?; cp -r . ..; exit $status"
    return run("unshare", "--mount", "sh", "-c", script, status=1).stderr


@needs_root
def test_a_full_disk_ends_a_rotation_and_every_file_opens():
    said = on_a_small_disk(f"{' '.join(RECORD)} -F 4000 --switch-output=100ms -- {program('split.c')} 2000")
    assert "No space left" in said and not list(Path().glob(".*"))
    assert sum(samples(path) for path in Path().glob("perf.data*")) > 100


@needs_root
def test_a_snapshot_that_finds_the_disk_full_does_not_end_the_flight():
    command = f"{program('split.c')} 100; kill -USR2 $PPID; until grep -q . ../said; do sleep 0.02; done; rm filler"
    filler = "head -c 120k /dev/zero >filler"
    on_a_small_disk(f"{filler}; {' '.join(RECORD)} -q --last 60s -- sh -c '{command}' 2>../said")
    assert re.search("no snapshot was taken: .*No space left", Path("said").read_text())
    assert counts()["[.] parse"] > 40 and sorted(os.listdir()) == ["perf.data", "said", "small"]


def test_a_pipe_that_closes_before_the_snapshot_is_reported(start):
    recorder = start(*RECORD, "--last", "1s", "-o", "-", "--", "sh", "-c", f"cat; {program('split.c')} 100")
    recorder.stdout.close()
    recorder.stdin.close()
    assert "Broken pipe" in recorder.stderr.read() and recorder.wait(30) == 1


@pytest.mark.parametrize("flags", ["", "--overwrite"])
def test_too_few_descriptors_are_named_and_just_enough_give_a_whole_recording(flags):
    Path("perf.data").write_text("precious")
    command = [*RECORD, *flags.split(), "--", program("split.c"), 100]
    for limit in range(8, 10000, 1 + os.cpu_count()):
        done = run("prlimit", f"--nofile={limit}", *command, status=None)
        if done.returncode == 0:
            break
        assert done.returncode == 1 and re.search("out of file descriptors|Too many open files", done.stderr)
        assert os.listdir() == ["perf.data"] and Path("perf.data").read_text() == "precious"
    assert limit > 8 and "no names" not in done.stderr and counts()["[.] parse"] > 40


@pytest.mark.unsanitized
def test_running_out_of_memory_is_said_and_leaves_what_was_flushed(start):
    recorder = start(*RECORD, "--switch-output", "--", program("split.c"), 60000)
    wait_for_samples(50)
    resource.prlimit(recorder.pid, resource.RLIMIT_DATA, (4096, 4096))
    recorder.send_signal(signal.SIGUSR2)
    assert recorder.wait(30) == 1
    os.killpg(recorder.pid, signal.SIGKILL)
    assert "out of memory" in recorder.stderr.read()
    assert samples() == perf_samples() >= 50 and "is now complete" in ringside("repair").stderr


def test_a_target_that_has_just_exited_is_said_to_have(start):
    target = start("true")
    os.waitid(os.P_PID, target.pid, os.WEXITED | os.WNOWAIT)
    assert "exited before it could be attached" in record("-p", target.pid, status=1).stderr
    assert not os.listdir()


@pytest.mark.parametrize("flags", ["", "-z", "--threads", "--switch-output=100ms"])
def test_a_recorder_that_is_killed_at_any_moment_leaves_files_that_open(start, flags):
    for turn, delay in enumerate([0, random.Random(flags).uniform(0, 0.3)]):
        recorder = start(*RECORD, *flags.split(), "-o", f"{turn}.data", "--", program("split.c"), 60000)
        wait_until(lambda: list(Path().glob(f"{turn}.data*")))
        time.sleep(delay)
        os.killpg(recorder.pid, signal.SIGKILL)
        recorder.wait()
    assert all(samples(path) >= 0 for path in Path().glob("?.data*"))


@pytest.fixture
def precious():
    """A folder that looks like a recording, so that nothing but care for links keeps it safe."""
    os.mkdir("precious")
    Path("precious/data").write_text("precious")
    yield Path("precious").resolve()
    assert os.listdir("precious") == ["data"] and Path("precious/data").read_text() == "precious"


def plant(name, target):
    os.symlink(target, name)
    os.lchown(name, NOBODY, NOBODY)


@needs_root
@pytest.mark.parametrize("flags", ["", "--threads", "--last 1s", "--switch-output --threads"])
@pytest.mark.parametrize("target", ["precious/data", "precious", "precious/new", "/dev/null"])
def test_a_link_in_place_of_the_output_or_the_old_one_is_replaced(precious, flags, target):
    plant("perf.data", target)
    plant("perf.data.old", target)
    output = "perf.data/" if "--threads" in flags else "perf.data"
    path = re.search(r" to (\S+)$", run(*RECORD, *flags.split(), "-o", output, "true").stderr)[1]
    assert not Path(path).is_symlink() and samples(path) < 50


@needs_root
def test_a_link_in_place_of_a_rotated_file_is_removed_but_not_followed(start, precious):
    recorder = start(*RECORD, "--threads", "--switch-output", "--switch-max-files", 1, "--", "cat")
    wait_until(Path("perf.data").exists)
    recorder.send_signal(signal.SIGUSR2)
    first = Path(recorder.stderr.readline().split()[-1])
    first.rename("moved")
    plant(first, precious)
    recorder.communicate()
    assert recorder.returncode == 0 and not first.is_symlink()


@needs_root
def test_a_link_on_the_way_is_followed_only_to_its_owners_own_folder(precious):
    plant("planted", precious)
    assert "planted is a symbolic link" in record("-o", "planted/data", "true", status=1).stderr
    os.mkdir("theirs")
    os.chown("theirs", NOBODY, NOBODY)
    plant("shortcut", "theirs")
    record("-o", "shortcut/perf.data", "true")
    assert os.listdir("theirs") == ["perf.data"]


@needs_root
def test_no_other_command_writes_through_a_link_as_root(precious):
    binary = program("split.c")
    run(*RECORD, binary, 100)
    plant("planted", "precious/data")
    os.symlink("precious/new", "dangling")
    for command in ["export", "--format", "folded"], ["flame"], ["profgen", "--binary", binary], ["stat"]:
        for link in "planted", "dangling":
            rest = ["true"] if command == ["stat"] else []
            assert "symbolic link" in ringside(*command, "-o", link, *rest, status=1).stderr
    run("sh", "-c", "ringside export --format folded -o /dev/stdout >out")
    assert "main;parse" in Path("out").read_text()


@pytest.mark.unsanitized
def test_a_limit_on_address_space_is_not_blamed_on_another():
    said = [
        run("prlimit", f"--as={mb << 20}", *RECORD, "-m", "64M", "true", status=None).stderr for mb in (30, 60, 120)
    ]
    assert all("ulimit -v" in text or "out of memory" in text for text in said), said
    assert not any("ulimit -l" in text or "temporarily unavailable" in text for text in said), said


@needs_root
@pytest.mark.parametrize("command", ["record", "stat"])
def test_a_folder_that_is_no_cgroup_is_not_blamed_on_the_event(command):
    said = ringside(command, "-e", "cpu-clock", "-G", f"../../../..{os.getcwd()}", "true", status=1).stderr
    if "no cgroup file system" in said:
        pytest.skip("needs a cgroup file system")
    assert "not a cgroup with the perf_event controller" in said and "-e cpu-clock" not in said


@pytest.mark.parametrize(
    "event, name",
    [
        ("cycles", "cpu-clock"),
        ("cycles:u", "cpu-clock:u"),
        ("cpu-cycles:uppp", "cpu-clock:u"),
        ("{cycles,faults}:u", "cpu-clock:u"),
        ("cycles/freq=2000,name=mine/uP", "mine"),
    ],
)
def test_cycles_fall_back_to_the_clock_with_their_modifiers(event, name):
    if "cycles" in ringside("list", "hw").stdout:
        pytest.skip("needs a machine without hardware counters")
    assert "cpu-clock takes their place" in ringside("record", "-e", event, program("split.c"), 100).stderr
    assert ringside("script", "-G", "-F", "event").stdout.count(f"{name}:") > 50
    assert "<not supported>" in ringside("stat", "-e", event, "true").stderr
