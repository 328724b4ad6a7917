"""What the kernel's copy of a stack lacks is read from the thread, if it can be proved to have stood still."""

import os
import re
import signal
from pathlib import Path

import pytest
from tools import (
    AS_USER,
    IS_ROOT,
    ON_ONE_CPU,
    PROGRAMS,
    folded,
    need,
    need_idle_cpus,
    needs_quick_wakeups,
    program,
    record,
    ringside,
    run,
    share,
    wait_for_samples,
    wait_until,
)

MAIN = r"^awkward;_start;[^;]+;[^;]+;main;run;"
LEAF = ";leaf(;|$)"
CUT = r"^\w+;\[truncated\];"
KINDS = {
    "deep 6000": "(recurse;){6001}leaf",
    "array": "untouched_array;leaf",
    "altstack": "await_signal;[^;]+;handler;leaf",
    "redzone": "in_red_zone",
}


def awkward():
    return program("awkward.c", "-DDURATION=600")


@pytest.mark.alone
@needs_quick_wakeups
@pytest.mark.unsanitized
@pytest.mark.parametrize("user", [[], AS_USER], ids=["self", "user"])
@pytest.mark.parametrize("kind", KINDS)
def test_stacks_are_whole(kind, user):
    if user or not IS_ROOT:
        need_idle_cpus()
    run(*user, "ringside", "record", "-e", "cpu-clock:u", "--", awkward(), *kind.split())
    assert share(folded("--no-inline"), MAIN + KINDS[kind], ";leaf$|in_red_zone$") > 0.8


@pytest.mark.threaded
@pytest.mark.parametrize("kind", KINDS)
def test_stacks_are_right_or_cut(kind):
    record("-e", "cpu-clock:u", "--", awkward(), *kind.split())
    assert share(folded("--no-inline"), f"{MAIN}{KINDS[kind]}|{CUT}", ";leaf$|in_red_zone$") == 1


def test_a_thread_that_moves_on_never_gets_anothers_callers():
    """Two callers take turns, every few microseconds, at the same deep recursion."""
    record("-e", "cpu-clock:u", "--", awkward(), "turns")
    stacks = folded("--no-inline")
    assert share(stacks, f"{MAIN}take_turns;first;(descend;)+on_first$|{CUT}", "on_first$") == 1
    assert share(stacks, f"{MAIN}take_turns;second;(descend;)+on_second$|{CUT}", "on_second$") == 1


@pytest.mark.alone
@needs_quick_wakeups
@pytest.mark.unsanitized
def test_cgo_is_crossed_both_ways():
    need("go")
    run("go", "build", "-o", "crossing", PROGRAMS / "crossing.go")
    record("-e", "cpu-clock:u", "--", "./crossing")
    stacks = folded("--no-inline")
    into_c = r"^crossing;runtime.goexit[^;]*;runtime.main;main.main;main.callC;[^;]+;runtime.cgocall;.*;work_in_c;"
    for leaf, expected in ("spin_in_c", into_c + "spin_in_c$"), ("spinInGo", into_c + "calledBack;.*;main.spinInGo$"):
        assert share(stacks, f"{expected}|{CUT}", f"{leaf}$") == 1
        assert share(stacks, expected, f"{leaf}$") > 0.8


def signals_samples(recorder):
    flags = []
    for path in Path(f"/proc/{recorder.pid}/fdinfo").iterdir():
        try:
            flags.append(int(re.search(r"flags:\s+(\d+)", path.read_text())[1], 8))
        except OSError:
            pass
    return any(each & os.O_ASYNC for each in flags)


def test_it_runs_only_while_samples_need_it(start):
    """On one CPU, since a reader stops only when its own CPU has samples that do without it."""
    script = f"trap '{awkward()} deep 6000' USR1; echo $$; while :; do :; done"
    recorder = start(*ON_ONE_CPU, "ringside", "record", "-e", "cpu-clock:u", "--", "sh", "-c", script)
    shell = int(recorder.stdout.readline())
    wait_for_samples(200)
    assert not signals_samples(recorder)
    os.kill(shell, signal.SIGUSR1)
    wait_until(lambda: signals_samples(recorder))
    wait_until(lambda: not signals_samples(recorder))


def test_a_chosen_copy_size_is_all_that_is_read():
    done = record("--call-graph", "unwind,65528", "--", awkward(), "altstack")
    assert share(folded(), CUT + "await_signal;[^;]+;handler;leaf", LEAF) == 1
    cause = r"many stacks end early \([\d.]+%\): [\d.]+% in await_signal, where the copied part of the stack ends"
    assert re.search(cause, done.stderr) and re.search(cause, ringside("report").stderr)
