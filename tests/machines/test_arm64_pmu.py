"""Hardware events on the emulated PMU of arm64, where an instruction takes one cycle and one nanosecond."""

import re
from collections import Counter

import pprofdata
import pytest
from guests import ARM64, ARM64_PERF
from tools import counts, folded, ringside, share

MS = 1_000_000


@pytest.fixture
def guest(boot):
    guest = boot(ARM64_PERF)
    guest.program("split.c")
    return guest


def counted(text):
    """The lines of `stat -x,`, as (event, count, the percentage of the time that it had a counter)."""
    rows = [line.split(",") for line in text.splitlines() if re.match(r"[\d.]+,", line)]
    return [(row[2], float(row[0]), float(row[4])) for row in rows]


def pprof_totals(*arguments):
    totals = Counter()
    for (kind, _, _), value in pprofdata.decode(ringside("export", "--format", "pprof", *arguments).raw).items():
        totals[kind[0]] += value
    return totals


def test_instructions_are_those_that_perf_counts(guest):
    guest.program("workload.c")
    done = guest.run("for tool in ringside perf; do $tool stat -x, -e instructions:u ./workload 20 20; done")
    (_, ours, _), (_, perfs, _) = counted(done.stderr)
    assert ours > 10 * MS and ours == pytest.approx(perfs, rel=0.005)


def test_a_group_is_counted_together(guest):
    done = guest.run("ringside stat -x, -e '{cycles,instructions},task-clock' ./split 100")
    cycles, instructions, clock = counted(done.stderr)
    assert cycles[2] == instructions[2] == 100
    assert cycles[1] == pytest.approx(clock[1] * MS, rel=0.01)
    assert instructions[1] == pytest.approx(cycles[1], rel=0.01)
    assert ",1.00,insn per cycle" in done.stderr


def test_the_samples_of_a_leader_carry_its_groups_counts(guest):
    guest.run("ringside record --no-inherit -e '{cycles,instructions}:S' ./split 200")
    for event in "cycles", "instructions":
        stacks = folded("--symfs", guest.symfs, "--weight", "period", "-e", event)
        assert sum(stacks.values()) == pytest.approx(200 * MS, rel=0.05)
        assert share(stacks, "main;parse") == pytest.approx(0.75, abs=0.02)


def test_events_that_take_turns_are_scaled_up(guest):
    done = guest.run(f"ringside stat -x, -e task-clock{',instructions' * 12} ./split 300")
    (_, milliseconds, _), *events = counted(done.stderr)
    assert len(events) == 12
    for _, count, percentage in events:
        assert 30 < percentage < 70
        assert count == pytest.approx(milliseconds * MS, rel=0.02)


def test_sampling_that_takes_turns_is_warned_of(guest):
    done = guest.run(f"ringside record --call-graph none -e cycles{',cycles' * 11} ./split 200")
    assert 40 < int(re.search(r"sampled for only (\d+)% of the time", done.stderr)[1]) < 70


@pytest.mark.parametrize("rate", ["", "-c 500000", "-e cycles:P"])
def test_cycles_are_exported_as_cpu_time(guest, rate):
    guest.run(f"ringside record {rate} ./split 200")
    totals = pprof_totals()
    assert totals["cpu"] == pytest.approx(200 * MS, rel=0.05)
    assert totals["cpu"] == pytest.approx(totals["cycles"], rel=0.02)
    ringside("export", "--format", "pprof", "-o", "profile.pb.gz")
    assert counts("symbol", "-i", "profile.pb.gz") == counts("symbol")
    assert pprof_totals("-i", "profile.pb.gz") == pytest.approx(totals)


@pytest.mark.parametrize("recorder, longest_burst", [("ringside", 20000), ("perf", 100000)])
def test_the_cpu_time_of_a_program_that_mostly_sleeps_is_what_it_used(guest, recorder, longest_burst):
    """perf's file lacks the counter's total, so some bursts must be longer than a period."""
    guest.program("napper.c")
    used = int(guest.run(f"{recorder} record -N -F 999 ./napper {longest_burst}").stdout)
    assert pprof_totals()["cpu"] == pytest.approx(used, rel=0.1)


def test_a_bpf_program_has_its_name_beside_modules(guest):
    guest.program("bpf_spin.c")
    done = guest.run(
        """
        mkfifo /tmp/loaded
        ./bpf_spin >/tmp/loaded &
        read -r line </tmp/loaded
        ringside record -p $! -- sleep 0.1
        grep -o 'bpf_prog_.*_counts_for_a_long_while' /proc/kallsyms
        kill $!
        grep -q . /proc/modules
        """
    )
    assert share(counts("symbol"), done.stdout.strip()) > 0.5


def test_a_callchain_is_truncated_at_the_kernels_own_limit(guest):
    guest.program("split.c", "-fno-omit-frame-pointer")
    for limit in 2, 127:
        guest.run(
            f"sysctl kernel.perf_event_max_stack={limit}; ringside record --call-graph fp -e cycles:u ./split 100"
        )
        assert share(folded("--symfs", guest.symfs), r"\[truncated\]", among="parse") == (limit == 2)


def test_each_cluster_counts_on_a_kernel_without_extended_types(boot):
    """The emulated CPUs share a PMU, so sysfs is made to show one for each."""
    guest = boot(ARM64.but(cpus=2))
    guest.program("split.c")
    done = guest.run(
        """
        devices=/sys/bus/event_source/devices
        type=$(cat $devices/armv8*/type) other=$(cat $devices/kprobe/type)
        mount -t tmpfs none $devices
        mkdir $devices/little $devices/big
        echo $type >$devices/little/type; echo 0 >$devices/little/cpus
        echo $other >$devices/big/type; echo 1 >$devices/big/cpus
        ringside record -- sh -c 'taskset 1 ./split 100; taskset 2 ./split 200'
        ringside top --stdio -- taskset 2 ./split 100
        ringside stat -x, -e task-clock,cycles sh -c 'taskset 1 ./split 100; taskset 2 ./split 200'
        """
    )
    little, big, both = (sum(folded("-e", name).values()) for name in ("little/cycles/", "big/cycles/", "cycles"))
    assert 80 < little < big and little + big == both
    assert "big/cycles/" in done.stdout and "parse" in done.stdout
    clock, on_big, on_little = counted(done.stderr)
    assert (on_little[0], on_big[0]) == ("little/cycles/", "big/cycles/")
    assert on_little[2] < on_big[2] and on_little[2] + on_big[2] == pytest.approx(100, abs=1)
    assert [on_little[1], on_big[1]] == pytest.approx([clock[1] * MS] * 2, rel=0.02)
