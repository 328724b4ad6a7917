"""A machine with 32 CPUs, and CPUs that go offline and come online."""

import re
from collections import Counter
from pathlib import Path

import pytest
from guests import X86, X86_5_10
from tools import folded, perf, perf_samples, ringside, samples, share

# The emulated HPET, which the kernel would otherwise choose, serves one CPU at a time.
MANY = X86.but(cpus=32, memory="4G", arguments="tsc=reliable")

# The fourth CPU has never been online, and there is room for two more.
PLUGGABLE, OLD_PLUGGABLE = (machine.but(cpus="4,maxcpus=6", arguments="maxcpus=3") for machine in (X86, X86_5_10))
HEAP = "grep RssAnon /proc/$PPID/status >heap"
CPU = "/sys/devices/system/cpu/cpu"


def heap():
    return int(Path("heap").read_text().split()[1]) * 1024


@pytest.mark.alone
def test_no_sample_is_lost_at_99_hz_with_a_megabyte_for_each_cpu(boot):
    guest = boot(MANY)
    guest.program("split.c")
    done = guest.run(f"ringside record -a -F 99 -- sh -c 'taskset -c 31 ./split 500; sleep 2; {HEAP}'")
    assert " 0 lost" in done.stderr
    print(f"{done.stderr}heap for each CPU: {heap() / MANY.cpus:,.0f} bytes")
    assert heap() / MANY.cpus <= 1e6
    assert perf_samples() == samples()
    assert share(folded("--symfs", guest.symfs), "main;(parse|render)", among="^split") > 0.5


@pytest.mark.alone
def test_top_loses_nothing_either(boot):
    """It also holds the names and DWARF of the kernel and of libc, which two CPUs need as much."""
    heaps = []
    for guest in boot(MANY.but(cpus=2)), boot(MANY):
        guest.program("split.c")
        done = guest.run(f"ringside top --stdio -a -F 99 -d 600 -E 200 -- sh -c './split 500; sleep 2; {HEAP}'")
        assert "parse" in done.stdout and not re.search(r"[1-9][\d,]* lost", done.stdout + done.stderr)
        heaps.append(heap())
    print(f"heap on 2 and on 32 CPUs: {heaps}")
    assert (heaps[1] - heaps[0]) / (MANY.cpus - 2) <= 1e6


def clock_by_cpu(text):
    return {int(cpu): float(count) for cpu, count in re.findall(r"(?m)^CPU(\d+),([\d.]+),msec,cpu-clock", text)}


def test_stat_counts_every_cpu(boot):
    done = boot(MANY).run(f"ringside stat -a -A -x, -e cpu-clock -- sh -c 'sleep 1; {HEAP}'")
    counts = clock_by_cpu(done.stderr)
    assert sorted(counts) == list(range(32)) and min(counts.values()) >= 1000
    assert heap() / MANY.cpus <= 1e6 and "during the run" not in done.stderr


@pytest.fixture
def guest(request, boot):
    """With CPU 3 offline. Its ./plug brings that online, replugs CPU 2, and then runs ./split on each."""
    guest = boot(getattr(request, "param", PLUGGABLE))
    guest.program("split.c")
    Path("plug").write_text(
        f"""echo 1 >{CPU}3/online; echo 0 >{CPU}2/online; echo 1 >{CPU}2/online; sleep 1
        taskset -c 2 ./split 300; taskset -c 3 ./split 300"""
    )
    guest.run(f"echo 1 >{CPU}1/online; echo 1 >{CPU}2/online; echo 0 >{CPU}3/online")
    return guest


on_both_kernels = pytest.mark.parametrize("guest", [PLUGGABLE, OLD_PLUGGABLE], ids=["6.1", "5.10"], indirect=True)


def split_by_cpu(read):
    lines = read("script", "-G", "-F", "comm,cpu,event").stdout
    return Counter(int(cpu) for cpu in re.findall(r"(?m)^ *split +\[(\d+)\] +cpu-clock", lines))


@on_both_kernels
def test_a_command_loses_nothing_to_cpus_that_come_online(guest):
    done = guest.run("ringside record -F 99 -- sh plug")
    counts = split_by_cpu(ringside)
    assert min(counts[2], counts[3]) >= 20 and "online" not in done.stderr


@pytest.mark.parametrize("options", ["-a -z -e page-faults", "-C 2", "-G /", "-a --last 1m", "-a --overwrite"])
def test_whole_cpus_that_come_online_are_sampled(guest, options):
    guest.run("grep -q cgroup2 /proc/mounts || mount -t cgroup2 none /sys/fs/cgroup")
    done = guest.run(f"ringside record {options} -e cpu-clock/freq=99/,dummy -- sh plug")
    counts = split_by_cpu(ringside)
    assert counts[2] >= 20 and (counts[3] == 0 if "-C" in options else counts[3] >= 20)
    assert split_by_cpu(perf) == counts
    assert ("CPU 2 came" if "-C" in options else "CPUs 2,3 came") in done.stderr
    assert "CPU 2 went offline" in done.stderr


def test_a_running_process_is_followed_onto_them(guest):
    guest.run("mkfifo go; (read -r _ <go; sh plug) & ringside record -F 99 -p $! -- sh -c 'echo >go; sleep 60'; rm go")
    counts = split_by_cpu(ringside)
    assert min(counts[2], counts[3]) >= 20


@on_both_kernels
def test_a_cpu_and_a_program_that_came_while_the_recorder_was_stopped_are_sampled_and_named(guest):
    Path("blink").write_text(
        f"""kill -STOP $PPID; echo 0 >{CPU}2/online; echo 1 >{CPU}2/online
        taskset -c 2 ./split 100000 & until grep -q split /proc/$!/comm; do :; done
        kill -CONT $PPID; sleep 3; kill $!"""
    )
    guest.run("ringside record -a -F 99 -o - -- sh blink >perf.data")
    assert split_by_cpu(perf)[2] >= 20
    assert share(folded("--symfs", guest.symfs), "main;(parse|render)", among="^split") > 0.5


def test_a_groups_counters_go_on_from_where_they_were(guest):
    guest.run("ringside record -a -e '{cpu-clock,page-faults}:S' -F 99 -- sh -c 'taskset -c 2 ./split 300; sh plug'")
    for read in ringside, perf:
        lines = read("script", "-G", "-F", "cpu,period,event").stdout
        periods = [int(period) for period in re.findall(r"\[002\] +(\d+) +cpu-clock", lines)]
        assert len(periods) >= 40 and max(periods) < 60e9


def test_top_takes_them_up(guest):
    shown = guest.run("ringside top --stdio -C 2 -F 99 -d 600 -s comm -- sh plug")
    assert "split" in shown.stdout and "CPU 2 came online" in shown.stderr


@on_both_kernels
def test_stat_takes_them_up(guest):
    counted = guest.run("ringside stat -a -A -x, -e cpu-clock -- sh plug")
    counts = clock_by_cpu(counted.stderr)
    assert sorted(counts) == [0, 1, 2, 3] and all(600 < counts[cpu] < counts[0] for cpu in (2, 3))
    assert "CPUs 2,3 came online" in counted.stderr


def test_runs_on_different_cpus_keep_their_lines_apart(guest):
    done = guest.run(f"ringside stat -a -A -r 2 -x, -e cpu-clock,faults -- sh -c 'echo 0 >{CPU}1/online'")
    assert re.findall(r"(?m)^CPU(\d),.*,(cpu-clock|faults),", done.stderr) == [
        (cpu, event) for event in ("cpu-clock", "faults") for cpu in "012"
    ]


def test_a_handler_that_was_cut_off_with_its_cpu_is_no_latency(guest):
    done = guest.run(f"ringside latency irq -C 2 -- sh -c 'echo 0 >{CPU}2/online; sleep 3'")
    assert not re.search(r"latency: [\d.]+ s\b", done.stdout) and "latency: " in done.stdout


def test_waits_on_a_cpu_that_came_online_have_their_wakers(guest):
    guest.program("waiter.c")
    guest.run("ringside record --wall -F 99 -- sh -c 'sh plug; taskset -c 3 ./waiter split 500'")
    assert "holder" in ringside("report", "--sort", "waker", "--comms", "waiter").stdout
