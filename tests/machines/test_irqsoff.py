"""`latency` beside ftrace's tracers of the same names, on a delay that a kernel module plants."""

import re
import shutil
from pathlib import Path

import pytest
from guests import X86
from traces import length, traces

# Counting instructions keeps the host's load out of the guest's time, so the planted delay is the longest.
MACHINE = X86.but(kernel="irqsoff", cpus=1, icount=True, arguments="tsc=reliable tsc_early_khz=1000000")
DELAY_US = 20000


@pytest.mark.parametrize(
    "kind, mode",
    [("irqsoff", "irq"), ("preemptoff", "preempt"), ("preemptirqsoff", "irq"), ("preemptirqsoff", "preempt")],
)
def test_the_planted_delay_is_the_worst_and_as_long_as_ftrace_says(boot, kind, mode):
    guest = boot(MACHINE)
    shutil.copy(guest.kernel / "preemptirq_delay_test.ko", "delay.ko")
    Path("plant").write_text(
        f"""cd /sys/kernel/tracing
        echo {kind} >current_tracer; echo 0 >tracing_max_latency
        insmod $OLDPWD/delay.ko test_mode={mode} delay={DELAY_US}; sleep 0.1; rmmod preemptirq_delay_test
        cp trace $OLDPWD/ftrace; echo nop >current_tracer"""
    )
    mount = "mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing"
    done = guest.run(f"{mount}; ringside latency {kind} -- sh -e plant")
    ftrace, ours = Path("ftrace").read_text(), traces(done.stdout)[0]
    theirs = int(re.search(r"# latency: (\d+) us", ftrace)[1])
    print(f"{kind}, {mode}: {length(ours)} us, and {theirs} us by ftrace")
    assert theirs == pytest.approx(DELAY_US, rel=0.01) and length(ours) == pytest.approx(theirs, rel=0.01)
    for line in "task", "started at", "ended at":
        ours_says, ftrace_says = (re.search(rf"\b{line}: +(\w+)", text)[1] for text in (ours, ftrace))
        assert ours_says == ftrace_says, (ours, ftrace)
