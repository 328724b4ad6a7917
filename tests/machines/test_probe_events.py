"""Kprobes, which Debian's kernels have, and the arguments of uprobes on arm64 and on an old kernel."""

import shlex

import pytest
from guests import ARM64, X86, X86_5_10
from probes import EXPECTED, EXPECTED_BY_NAME, fields
from traces import count

MACHINES = pytest.mark.parametrize("machine", [X86, X86_5_10, ARM64], ids=["x86", "x86-5.10", "arm64"])
# <sys/sdt.h> is the same for every architecture.
SDT_HEADER = ["-idirafter", "/usr/include/x86_64-linux-gnu"]
LEFT_BEHIND = "mount -t tracefs none /sys/kernel/tracing 2>/dev/null || :; cat /sys/kernel/tracing/dynamic_events"


@MACHINES
def test_a_kprobe_has_its_arguments_and_its_result(boot, machine):
    guest = boot(machine)
    events = "-e kprobe:do_sys_openat2,dfd=arg1:s32,path=arg2:ustring -e kprobe:do_sys_openat2%return,retval:s32"
    script = guest.run(f"ringside record {events} -- /busybox/cat missing || :; ringside script -F event,trace").stdout
    hits = fields(script)
    assert hits["kprobe:do_sys_openat2"][-1] == 'dfd=-100 path="missing"'
    assert hits["kprobe:do_sys_openat2%return"][-1] == "retval=-2"
    text = guest.run(
        "ringside latency between kprobe:do_nanosleep kretprobe:do_nanosleep -F 10 -- /busybox/sleep 0.1"
    ).stdout
    assert count(text) == 1
    assert "has no function 'nothing'" in guest.run("ringside record -e kprobe:nothing true", status=2).stderr
    assert guest.run(LEFT_BEHIND).stdout == ""


@MACHINES
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_uprobes_have_the_values_that_the_program_passed(boot, machine, level):
    guest = boot(machine)
    guest.program("probed.c", level, *SDT_HEADER)
    done = guest.run(f"ringside record -e {shlex.quote(','.join(EXPECTED))} ./probed; ringside script -F event,trace")
    expected = dict(EXPECTED_BY_NAME)
    if guest.is_arm64 and level == "-O2":  # the note names a label that the file does not keep
        assert "shop:stock lacks a field: cannot read arg1" in done.stderr
        expected["sdt_shop:stock"] = [""]
    assert fields(done.stdout) == expected
    text = guest.run("ringside latency function serve,user -F 10 -- ./probed").stdout
    assert count(text) == 3 and 'arguments:  user="ann"' in text
