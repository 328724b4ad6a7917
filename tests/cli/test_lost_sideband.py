"""After mmap and task records are lost, a sample has its right name or none."""

import os
import re
from collections import Counter
from pathlib import Path

import pytest
from tools import (
    AS_USER,
    counts,
    needs_root,
    own_copy,
    perf,
    program,
    record,
    ringside,
    run,
    table,
    wait_for_recording,
)

SAMPLING = ["-e", "cpu-clock:u", "--call-graph", "fp"]
SWAP = "load ./first.so stall load ./second.so run 200 resume run 200".split()
TOLD = "mmap and task records were lost"


@pytest.fixture(autouse=True)
def programs(folder):
    for name in "first", "second":
        own_copy(program("plugin.c", "-shared", "-fPIC", f"-DWORK={name}"), f"{name}.so")
        own_copy(program("reloader.c", "-no-pie", f"-DOWN={name}"), name)


def by_both(keys, path="perf.data"):
    options = ["--stdio", "--no-children", "-g", "none", "-n", "-f", "--sort", keys, "-i", path]
    return counts(keys, "-i", path), table(perf("report", *options).stdout)


def check_swap(paths, said):
    for rows in zip(*(by_both("dso,symbol", path) for path in paths)):
        rows = sum(rows, Counter())
        assert not rows["first.so [.] first"] and rows["second.so [.] second"] > 100
        assert sum(count for row, count in rows.items() if row.startswith("[unknown]")) > 100
    assert "larger -m" not in said, "which would not help"
    assert TOLD in said and sum(map(int, re.findall(r"(\d+) left unnamed", said))) > 100


@pytest.mark.parametrize(
    "flags", ["", "--last 60s", "--overwrite", "--switch-output=100ms", pytest.param("-a -m 8M", marks=needs_root)]
)
def test_a_library_does_not_take_the_name_of_the_one_that_it_replaced(flags):
    done = record(*SAMPLING, *flags.split(), "--", "./first", *SWAP)
    check_swap([path for path in Path().glob("perf.data*") if counts("dso", "-i", path)], done.stderr)


def test_an_ordinary_user_is_told_how_many_were_lost_though_the_kernel_never_says():
    done = run(*AS_USER, "ringside", "record", *SAMPLING, "--", "taskset", "1", "./first", *SWAP)
    check_swap(["perf.data"], done.stderr)
    assert TOLD in ringside("report").stderr
    if int(os.uname().release.split(".")[0]) >= 6:
        assert int(re.search(r"(\d+) lost", done.stderr)[1]) > 1000


@pytest.mark.unsanitized
def test_a_kernel_that_counts_no_losses():
    environment = os.environ | {"LD_PRELOAD": str(program("old_kernel.c", "-shared", "-fPIC"))}
    check_swap(["perf.data"], record(*SAMPLING, "--", "./first", *SWAP, env=environment).stderr)


def test_an_attached_process(start):
    target = start("./first", "await", *SWAP)
    recorder = start("ringside", "record", *SAMPLING, "-p", target.pid)
    wait_for_recording()
    target.communicate(f"{recorder.pid}\n")
    check_swap(["perf.data"], recorder.communicate()[1])


def test_a_library_that_came_and_went_within_the_gap_is_not_taken_for_the_one_around_it():
    steps = "load ./first.so stall load ./second.so run 200 load ./first.so resume"
    record(*SAMPLING, "--", "./first", *steps.split())
    for rows in by_both("symbol"):
        assert rows.total() > 100 and not rows["[.] first"]


@pytest.mark.parametrize(
    "steps",
    [
        "stall exec ./second own 200 resume own 200",
        pytest.param("child wait stall twin exec ./second own 200 resume own 200 wait", marks=needs_root),
    ],
)
def test_a_lost_exec_or_a_reused_pid_leaves_neither_the_old_name_nor_the_old_code(steps):
    if record(*SAMPLING, "--", "./first", *steps.split(), status=None).returncode == 77:
        pytest.skip("clone3 cannot choose a pid here")
    for rows in by_both("comm,symbol"):
        assert rows["second [.] second"] > 100 and not any(row.endswith("] first") for row in rows)
        assert sum(count for row, count in rows.items() if row.startswith(":")) > 100


def test_top():
    done = ringside("top", *SAMPLING, "--stdio", "-d", "60", "--", "./first", *SWAP)
    assert re.search(r"second\.so +\[\.\] second", done.stdout) and "[.] first" not in done.stdout
    assert TOLD in done.stderr
