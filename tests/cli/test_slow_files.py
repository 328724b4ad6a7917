"""The rings are emptied, and stacks stay whole, while the recorder waits for a file."""

import os
import re
from pathlib import Path

import pytest
from slow_open import Gate
from tools import ON_ONE_CPU, counts, folded, needs_root, own_copy, program, ringside, share, wait_until

# The ring holds 128 samples, which is a quarter of a second. The program takes 500 while the recorder waits.
RECORD = "ringside record -e cpu-clock:u -F 500 -m 8M".split()


@pytest.fixture
def gate():
    gates = []

    def maker(path):
        try:
            gates.append(Gate(path, "ringside"))
        except OSError as error:
            pytest.skip(str(error))
        return gates[-1]

    yield maker
    for each in gates:
        each.open()


def plugin(name, *flags):
    return own_copy(program("plugin.c", "-shared", "-fPIC", f"-DWORK={name}", *flags), f"{name}.so")


def reloading(steps):
    """The steps are not among the command's words, where the recorder would open them to look for a runtime."""
    Path("steps").write_text(steps)
    return ["--", *ON_ONE_CPU, "sh", "-c", '"$0" $(cat steps) | xargs rm -f; touch done', program("reloader.c")]


def finish_behind(gate, recorder):
    wait_until(Path("done").exists)
    assert gate.holds.wait(30)
    gate.open()
    recorder.communicate()
    assert recorder.returncode == 0 and not has_overflowed()


def has_overflowed(path="perf.data"):
    """Samples that the kernel missed for its own reasons are LOST_SAMPLES instead."""
    return re.search(r"\bLOST events", ringside("report", "--stats", "-i", path).stdout)


def check_whole(stacks, function, least):
    ours = {stack: count for stack, count in stacks.items() if re.search(f";{function}(;spin)?$", stack)}
    assert sum(ours.values()) > least
    assert share(ours, rf";_start;.*;main;(\w+;)*enter;{function}(;spin)?$") == 1


@needs_root
@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]], ids=["build ID", "none"])
def test_no_sample_is_lost_while_a_library_is_slow_to_open(start, gate, flags):
    slow = gate(plugin("slow", *flags))
    finish_behind(slow, start(*RECORD, *reloading("load ./slow.so run 1000")))
    check_whole(folded(), "slow", 300)


@needs_root
def test_no_mapping_is_lost_while_the_model_waits_for_a_library(start, gate):
    """The mappings take more than a side-band ring's 2 MiB, and at least 1.2 s."""
    slow = gate(plugin("slow", "-Wl,--build-id=none"))
    plugin("later")
    finish_behind(
        slow, start(*RECORD, "--call-graph", "fp", *reloading("load ./slow.so jit 30000 load ./later.so run 100"))
    )
    assert counts("dso,symbol")["later.so [.] later"] > 20


@needs_root
def test_other_code_is_recorded_while_a_library_is_slow_to_open(start, gate):
    """Whichever worker waits, another takes the lock and writes the side-band."""
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two CPUs")
    slow = gate(plugin("slow"))
    plugin("other")
    recorder = start(*RECORD, *reloading("load ./slow.so await load ./other.so run 200 await"))
    assert slow.holds.wait(30)
    print(0, file=recorder.stdin, flush=True)
    wait_until(lambda: "other.so" in ringside("script", "--show-mmap-events", status=None).stdout)
    slow.open()
    recorder.communicate("0\n")
    check_whole(folded(), "other", 50)


@pytest.mark.threaded
def test_no_sample_is_lost_while_the_output_is_not_read(start):
    """Samples of 8 KB fill the pipe at once, and are twice what the ring holds."""
    plugin("work")
    flags = "--call-graph dwarf -m 2M -o -".split()
    recorder = start(*RECORD, *flags, *reloading("load ./work.so run 1000"), text=False)
    wait_until(Path("done").exists)
    Path("perf.data").write_bytes(recorder.communicate()[0])
    assert recorder.returncode == 0 and not has_overflowed()
    check_whole(folded(), "work", 300)
