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
CLOCKSOURCE = "/sys/devices/system/clocksource/clocksource0/current_clocksource"


@pytest.mark.parametrize(
    "kind, mode",
    [("irqsoff", "irq"), ("preemptoff", "preempt"), ("preemptirqsoff", "irq"), ("preemptirqsoff", "preempt")],
)
def test_the_planted_delay_is_the_worst_and_as_long_as_ftrace_says(boot, kind, mode):
    guest = boot(MACHINE)
    shutil.copy(guest.kernel / "preemptirq_delay_test.ko", "delay.ko")
    Path("plant").write_text(
        """echo 0 >/sys/kernel/tracing/tracing_max_latency
        echo 1 >/sys/kernel/preemptirq_delay_test/trigger
        cp /sys/kernel/tracing/trace ftrace"""
    )
    done = guest.run(
        f"""mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing
        insmod delay.ko test_mode={mode} delay={DELAY_US}; echo {kind} >/sys/kernel/tracing/current_tracer
        ringside latency {kind} -- sh -e plant
        echo nop >/sys/kernel/tracing/current_tracer; rmmod preemptirq_delay_test"""
    )
    ftrace, ours = Path("ftrace").read_text(), traces(done.stdout)[0]
    theirs = int(re.search(r"# latency: (\d+) us", ftrace)[1])
    print(f"{kind}, {mode}: {length(ours)} us, and {theirs} us by ftrace")
    assert theirs == pytest.approx(DELAY_US, rel=0.01) and length(ours) == pytest.approx(theirs, rel=0.01)
    assert re.search(r"task: +(\S+)", ours)[1] == re.search(r"task: (\S+)", ftrace)[1]
    places = re.findall(r"(?:started|ended) at: +(\w+)\S* <-(\w+)", ours)
    assert places == re.findall(r"us.: (\w+) <-(\w+)", ftrace)[:2] != [], ours + ftrace


def measure_200_ms(boot, arguments):
    guest = boot(MACHINE.but(arguments=f"{arguments} tsc_early_khz=1000000 clocksource=jiffies"))
    shutil.copy(guest.kernel / "preemptirq_delay_test.ko", "delay.ko")
    plant = "insmod delay.ko test_mode=irq delay=200000; sleep 0.5"
    return guest.run(f"sleep 2; grep -qx jiffies {CLOCKSOURCE}; ringside latency irqsoff -- sh -ec '{plant}'")


def test_with_jiffies_as_the_clocksource_the_cpus_counter_times_the_delay(boot):
    done = measure_200_ms(boot, "tsc=reliable")
    assert length(traces(done.stdout)[0]) == pytest.approx(200000, rel=0.01) and "may be wrong" not in done.stderr


def test_without_a_trusted_counter_there_is_a_warning(boot):
    assert "latencies and wall times may be wrong" in measure_200_ms(boot, "tsc=unstable").stderr
