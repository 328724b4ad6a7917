"""`ringside latency -i` on built recordings, where every time is known exactly."""

import os
import re
import struct
from pathlib import Path

import perfdata
import pytest
import tracedata
from perfdata import BEGIN, END, LOST, MARK, TRACE_EVENT, traced
from tools import ringside, run, squeezed
from tracedata import comm, hit, kernel, lost, stream
from traces import count, figure, is_open, left_out, lengths, still_open, traces

TEXT = 0xFFFFFFFF81000000
SLEEPING = 1
INHERIT = 2


def latency(kind, records, *options, **more):
    return ringside("latency", *kind.split(), "-i", "-", *options, input=stream(records), **more).stdout


def section(what, start, end, **more):
    return [hit(f"{what}_disable", start, **more), hit(f"{what}_enable", end, **more)]


def wake(time, pid, by=7, cpu=0, event="sched_waking", **more):
    return hit(event, time, cpu, by, comm=f"task{pid}", pid=pid, **more)


def switch(time, before, after, cpu=0, state=0, prio=120, **more):
    tasks = dict(prev_pid=before, prev_comm=f"task{before}", next_pid=after, next_comm=f"task{after}")
    return hit("sched_switch", time, cpu, before, prev_state=state, prev_prio=120, next_prio=prio, **tasks, **more)


def test_a_trace_has_ftraces_columns_and_names_both_ends():
    names = ["_stext", "lock", "driver", "unlock", "_etext"]
    Path("kallsyms").write_text("".join(f"{TEXT + 256 * at:x} T {name}\n" for at, name in enumerate(names)))
    records = [
        kernel(TEXT),
        comm(7, "app"),
        hit("irq_disable", 100, cpu=3, flags=0x01, caller_offs=0x110, parent_offs=0x220),
        hit("preempt_disable", 105, cpu=3, flags=0x01 | 0x04 | 0x20, depth=1),
        hit("softirq_entry", 125, cpu=3, flags=0x01 | 0x10, depth=2),
        hit("softirq_exit", 325, cpu=3, flags=0x01 | 0x08 | 0x10, depth=0x13),
        hit("irq_disable", 400, cpu=1),
        hit("irq_enable", 2100, cpu=3, flags=0x01 | 0x08 | 0x04, caller_offs=0x308, parent_offs=0x240),
    ]
    (trace,) = traces(latency("irqsoff", records, "--kallsyms", "kallsyms"))
    assert squeezed(trace)[:4] == [
        "# latency: 2.000 ms, 5 events, CPU#3",
        "# => task: app-7",
        "# => started at: lock+0x10 <-driver+0x20, at 1.000100 on CPU 3",
        "# => ended at: unlock+0x8 <-driver+0x40, at 1.002100 on CPU 3",
    ]
    assert re.findall(r"^ +app-7 +(\S+) +(\d+us.): (\w+)", trace, re.M) == [
        ("3d....", "0us ", "irq_disable"),
        ("3dN.1.", "5us+", "preempt_disable"),
        ("3d.s2.", "25us!", "softirq_entry"),
        ("3d.H31", "225us#", "softirq_exit"),
        ("3dnh..", "2000us ", "irq_enable"),
    ]


@pytest.mark.parametrize("kind, expected", [("irqsoff", [70, 30]), ("preemptoff", [40]), ("preemptirqsoff", [70, 60])])
def test_sections_are_per_cpu_and_overlapping_ones_join(kind, expected):
    records = section("irq", 10, 40) + section("preempt", 30, 70) + section("irq", 20, 90, cpu=1)
    assert lengths(latency(kind, [hit("irq_enable", 5)] + records)) == expected


def test_sleeping_in_idle_is_no_section():
    idle = [hit("cpu_idle", 15, task=0, state=1), hit("cpu_idle", 9000, task=0, state=2**32 - 1)]
    assert lengths(latency("preemptoff", section("preempt", 10, 9020, task=0) + idle)) == [20, 5]


def test_percentiles_and_the_options_that_choose_windows():
    records = [record for n in range(1, 1001) for record in section("irq", 2000 * n, 2000 * n + n)]
    text = latency("irqsoff", records)
    assert (count(text), lengths(text)) == (1000, [1000, 999, 998])
    for name, value in {"min": 1, "mean": 500.5, "p50": 500, "p90": 900, "p99": 990, "max": 1000}.items():
        assert figure(text, name) == pytest.approx(value, rel=0.005)
    assert sum(int(n) for n in re.findall(r"^ +\S+ \w+ - +\S+ \w+ +(\d+)", text, re.M)) == 1000

    assert lengths(latency("irqsoff", records, "--worst", 1)) == [1000]
    text = latency("irqsoff", records, "--over", "0.995ms")
    assert lengths(text) == [1000, 999, 998, 997, 996] and "1,000 intervals, 5 over 995.0 us" in text
    text = latency("irqsoff", records, "--warmup", "200ms", "--duration", "0.1")
    assert (count(text), figure(text, "min"), figure(text, "max")) == (50, 101, 150)
    assert left_out(text, "began during the warm-up") == 100


@pytest.mark.parametrize("told_at", [500, 9001])
def test_a_section_that_spans_lost_events_is_no_maximum(told_at):
    """Some kernels stamp the loss a moment after the record that follows it."""
    records = section("irq", 10, 30) + section("irq", 100, 9000) + [lost(told_at)] + section("irq", 90, 600, cpu=1)
    text = latency("irqsoff", records)
    assert (lengths(text), figure(text, "max"), left_out(text, "spanned lost")) == ([510, 20], 510, 1)


@pytest.mark.parametrize("told_at", [9500, 2_000_000])
def test_a_wakeup_is_no_maximum_if_another_cpu_may_have_lost_its_end(told_at):
    records = [wake(10, 8), switch(30, 7, 8), switch(90, 3, 4, cpu=1), wake(100, 9, by=8), switch(9000, 8, 9)]
    text = latency("wakeup", records + [wake(told_at - 100, 5), lost(told_at, cpu=1)])
    assert (lengths(text), left_out(text, "spanned lost")) == ([20], 1)
    assert figure(text, "max") == pytest.approx(20, rel=0.01)


def test_a_wakeup_names_its_waker_and_what_held_each_cpu():
    records = [
        comm(7, "waker"),
        switch(1, 0, 5, cpu=1),
        wake(100, 9, cpu=2),
        wake(110, 9, by=5, cpu=1, event="sched_wakeup"),
        switch(400, 5, 6, cpu=1),
        hit("sched_migrate_task", 500, pid=9, orig_cpu=1),
        switch(550, 4, 9),
    ]
    lines = squeezed(traces(latency("wakeup", records))[0])
    assert lines[1] == "# => task: task9-9 (nice 0)" and "# => woken by: waker-7" in lines
    held = [line.split("held by: ")[1] for line in lines if "held by" in line]
    assert held == [f"task{pid}-{pid} (nice 0) for {us} us" for pid, us in [(5, "300.0"), (6, "100.0"), (4, "50.00")]]


def test_waking_a_task_that_still_runs_starts_nothing():
    preempted = [wake(10, 8, cpu=1), switch(20, 8, 7), switch(5000, 7, 8)]
    on_its_way_out = [wake(6000, 8, cpu=1), switch(6002, 8, 7, state=SLEEPING), switch(6040, 7, 8)]
    assert lengths(latency("wakeup", preempted + on_its_way_out)) == [40]


def test_wakeups_are_chosen_by_priority_name_task_and_cpu():
    records = [wake(10, 8, event="sched_wakeup"), wake(20, 9, event="sched_wakeup")]
    records += [switch(50, 7, 8, prio=49), switch(120, 6, 9, cpu=1)]
    assert lengths(latency("wakeup", records)) == [100, 40]
    for options, expected in [("--rt", 40), ("--name task9", 100), ("-t 8", 40), ("-p 9", 100), ("-C 1", 100)]:
        assert lengths(latency("wakeup", records, *options.split())) == [expected]


def test_intervals_are_chosen_by_comm_and_time():
    records = [comm(7, "app"), comm(8, "other")] + section("irq", 10, 40) + section("irq", 100, 300, task=8)
    records += section("irq", 1000, 1050)
    for options, expected in [("-c app", [50, 30]), ("--comms other,none", [200]), ("--time 1.0002,1.001", [200, 50])]:
        assert lengths(latency("irqsoff", records, *options.split())) == expected
    assert lengths(latency("wakeup", [wake(10, 8), switch(50, 7, 8)], "-c", "task8")) == [40]


def test_a_task_is_known_by_its_id_in_a_pid_namespace():
    records = [switch(1, 800, 700, state=SLEEPING, seen_as=2), wake(10, 800, by=700, seen_as=0)]
    records += [wake(11, 2, by=700, seen_as=0), switch(50, 700, 800, seen_as=0), switch(90, 800, 2, seen_as=2)]
    assert lengths(latency("wakeup", records, "-p", 2)) == [40]


def test_handlers_nest_and_are_named():
    records = [hit("softirq_entry", 10, vec=3), hit("irq_handler_entry", 20, irq=24, name="eth0")]
    records += [hit("irq_handler_exit", 25, cpu=1, irq=24), hit("irq_handler_exit", 50, irq=24)]
    text = latency("irq", records + [hit("softirq_exit", 100, vec=3)])
    assert lengths(text) == [90, 30] and re.findall(r"s  (\w+)$", text, re.M) == ["NET_RX", "eth0"]


def test_perfs_own_probes_are_paired_by_thread_and_depth():
    records = [hit("work", 10), hit("work", 15, task=8), hit("work", 20), hit("work__return", 30)]
    records += [hit("work__return", 45, task=8), hit("work__return", 110)]
    assert lengths(latency("function work", records)) == [100, 30, 10]


def test_a_span_whose_trace_lost_events_is_left_out():
    events = [(1000, BEGIN, b"a"), (2000, MARK, b"half\x1b"), (4000, END, b"a", 0, 3000), (5000, BEGIN, b"a")]
    events += [(6000, LOST, b"", 0, 2), (90000, END, b"", 0, -1), (91000, BEGIN, b"b"), (92000, END, b"b", 0, 1000)]
    perfdata.write([traced(7, *event) for event in events], TRACE_EVENT)
    text = ringside("latency", "span", "-i", "perf.data").stdout
    assert (lengths(text), left_out(text, "spanned lost")) == ([3, 1], 1) and r"mark: half\x1b" in text
    assert lengths(ringside("latency", "--name", "b", "span", "-i", "perf.data").stdout) == [1]


def later(time=50_000):
    """Shows that the recording went on."""
    return [hit("cpu_idle", time, cpu=5, task=0, state=1)]


STALLS = {
    "irqsoff": (section("irq", 10, 30), [hit("irq_disable", 1000)], hit("irq_enable", 90_000)),
    "preemptoff": (section("preempt", 10, 30), [hit("preempt_disable", 1000)], hit("preempt_enable", 90_000)),
    "preemptirqsoff": (section("irq", 10, 30), [hit("preempt_disable", 1000)], hit("preempt_enable", 90_000)),
    "irq": (
        [hit("softirq_entry", 10), hit("softirq_exit", 30)],
        [hit("irq_handler_entry", 1000)],
        hit("irq_handler_exit", 90_000),
    ),
    "wakeup": ([wake(10, 8), switch(30, 7, 8)], [wake(1000, 9, by=8)], switch(90_000, 8, 9)),
    "function work": ([hit("work", 10), hit("work__return", 30)], [hit("work", 1000)], hit("work__return", 90_000)),
}


@pytest.mark.parametrize("kind", STALLS)
def test_an_open_interval_is_ranked_and_counted_but_is_in_no_percentile(kind):
    finished, begun, end = STALLS[kind]
    text = latency(kind, finished + begun + later(), "-o", "worst.data")
    assert (count(text), figure(text, "max"), still_open(text), lengths(text)) == (1, 20, 1, [49000, 20])
    assert [is_open(trace) for trace in traces(text)] == [True, False]
    assert lengths(ringside("latency", *kind.split(), "-i", "worst.data").stdout) == [49000, 20]
    text = latency(kind, finished + begun + later(), "--over", "1ms", "--worst", 0)
    assert "1 over 1.000 ms" in text and "at least 49.00 ms" in text

    text = latency(kind, finished + begun + [end], "--duration", "30ms")
    assert (count(text), still_open(text), lengths(text)) == (1, 1, [29010, 20])


def watch_end(microseconds):
    """ringside's extension, as a zstd frame of one raw block. Built recordings start at one second."""
    time = 10**9 + 1000 * microseconds
    number = bytes(time >> shift & 0x7F | (0x80 if shift < 28 else 0) for shift in range(0, 35, 7))
    frame = struct.pack("<IBB", 0xFD2FB528, 0x20, len(number)) + (len(number) << 3 | 1).to_bytes(3, "little") + number
    piece = perfdata.record(65, b"RINGSIDE" + struct.pack("II", 4, len(frame)) + frame + bytes(-len(frame) % 8))
    return piece + perfdata.record(65, b"RINGSIDE" + struct.pack("IIQ", 4, 0, len(piece) + 32))


@pytest.mark.parametrize("kind", STALLS)
def test_an_open_interval_lasts_until_a_recording_says_that_it_ended(kind):
    finished, begun, _ = STALLS[kind]
    text = ringside("latency", *kind.split(), "-i", "-", input=stream(finished + begun) + watch_end(70_000)).stdout
    assert (count(text), still_open(text), lengths(text)) == (1, 1, [69000, 20])


def test_a_repeated_begin_says_when_its_span_started():
    begins = [traced(7, 9000, BEGIN, b"a", 0, 8000), traced(8, 9001, BEGIN, b"a", 0, 4001)]
    perfdata.write(begins + [traced(9, 11_000, MARK, b"later")], TRACE_EVENT)
    assert lengths(ringside("latency", "span", "-i", "perf.data", "-o", "worst.data").stdout) == [10, 6]
    assert lengths(ringside("latency", "span", "-i", "worst.data").stdout) == [10, 6]


@pytest.mark.parametrize("kind", STALLS)
def test_an_interval_whose_end_may_be_lost_is_no_stall(kind):
    finished, begun, _ = STALLS[kind]
    text = latency(kind, finished + begun + [lost(2000)] + later())
    assert (still_open(text), lengths(text), left_out(text, "spanned lost")) == (0, [20], 1)


def test_an_open_wakeup_names_what_holds_the_cpu_that_it_waits_for():
    records = [switch(1, 0, 5, cpu=1), wake(1000, 9, target_cpu=2), hit("sched_migrate_task", 1001, pid=9, dest_cpu=1)]
    lines = squeezed(traces(latency("wakeup", records + [switch(2000, 5, 6, cpu=1)] + later()))[0])
    held = [line.split("held by: ")[1] for line in lines if "held by" in line]
    assert held == ["task6-6 (nice 0) for 48.00 ms", "task5-5 (nice 0) for 1.000 ms"]


def test_what_is_known_to_be_over_is_no_stall():
    still_running = [switch(1, 0, 9, cpu=1), wake(10, 9, target_cpu=1)]
    unrecorded_cpu = [wake(20, 8, target_cpu=3)]
    assert not still_open(latency("wakeup", still_running + unrecorded_cpu + later()))
    switches_went_first = [switch(1, 0, 7), wake(10, 9), hit("softirq_entry", 5000, task=6)]
    assert not still_open(latency("wakeup", switches_went_first))
    of_one_task = stream([switch(1, 7, 0), wake(10, 9), switch(20, 7, 0)] + later(), flags=INHERIT)
    assert not still_open(ringside("latency", "wakeup", "-i", "-", input=of_one_task).stdout)
    handlers = [hit("softirq_entry", 10, flags=0x10), hit("irq_handler_entry", 20, flags=0x18), wake(30, 9)]
    assert not still_open(latency("irq", handlers + later()))
    assert not still_open(latency("irqsoff", [hit("irq_disable", 49_000)] + later()))


def test_what_a_recording_of_windows_leaves_out_is_no_stall():
    records = [hit("softirq_entry", 99), hit("irq_handler_entry", 100, name="a"), hit("irq_handler_exit", 200)]
    records += [
        hit("softirq_exit", 300),
        hit("irq_handler_entry", 70_000, cpu=1, name="a"),
        hit("irq_handler_exit", 70_050, cpu=1),
    ]
    latency("irq", records, "--name", "a", "-o", "worst.data")
    text = ringside("latency", "irq", "-i", "worst.data").stdout
    assert (lengths(text), still_open(text)) == ([100, 50], 0)


def test_several_inputs_make_one_census_and_no_interval_crosses_them():
    Path("runs").mkdir()
    Path("runs/a.data").write_bytes(stream(section("irq", 10, 40) + [hit("irq_disable", 1000)] + later()))
    Path("runs/b.data").write_bytes(stream([hit("irq_enable", 60_000)] + section("irq", 70_000, 70_500)))
    piped = stream([lost(5)] + section("irq", 10, 110))
    text = ringside("latency", "irqsoff", "-i", "runs", "-i", "-", "--worst", 9, input=piped).stdout
    assert (count(text), still_open(text), lengths(text)) == (3, 1, [49000, 500, 100, 30])
    assert re.findall(r"input: +(.*)", text) == ["runs/a.data", "runs/b.data", "standard input", "runs/a.data"]
    assert all("irq_disable" in trace for trace in traces(text))

    assert "-o takes the windows of one" in ringside("latency", "irqsoff", "-i", "runs", "-o", "out", status=1).stderr
    Path("runs/c.data").write_text("damaged")
    assert "runs/c.data" in ringside("latency", "irqsoff", "-i", "runs", status=1).stderr


def test_a_failed_write_leaves_the_output_as_it_was():
    Path("in.data").write_bytes(stream(section("irq", 10, 9000) + [hit("softirq_entry", 20 + n) for n in range(5000)]))
    Path("out.data").write_text("precious")
    run("prlimit", "--fsize=100000", "ringside", "latency", "irqsoff", "-i", "in.data", "-o", "out.data", status=1)
    run("sh", "-c", "ringside latency irqsoff -i in.data -o out.data >/dev/full", status=1)
    assert sorted(os.listdir()) == ["in.data", "out.data"] and Path("out.data").read_bytes() == b"precious"


def test_a_long_window_is_shortened_in_the_trace_and_whole_in_the_output():
    inside = [hit("softirq_entry", 20 + n) for n in range(2000)]
    elsewhere = [hit("softirq_entry", 50, cpu=1), hit("softirq_entry", 9000)]
    text = latency("irqsoff", section("irq", 10, 5000) + inside + elsewhere, "-o", "worst.data")
    assert "1202 events are not shown" in text and "irq_enable" in text.splitlines()[-1]
    assert len(ringside("script", "-i", "worst.data").stdout.splitlines()) == 2002
    assert ringside("latency", "irqsoff", "-i", "worst.data").stdout == text


@pytest.mark.parametrize(
    "options, message",
    [
        ("irqsoff", "lacks"),
        ("preemptirqsoff", "preemptirq:irq_disable"),
        ("span", "no spans"),
        ("function other", "probes"),
        ("wakeup", "every hit"),
        ("irq -o in.data", "is the input"),
    ],
)
def test_a_recording_without_the_events_is_refused(options, message):
    Path("in.data").write_bytes(stream([wake(1, 2)], systems=("sched", "probe_app"), period=100))
    error = ringside("latency", *options.split(), "-i", "in.data", status=1).stderr
    assert "in.data" in error and message in error


def test_tracepoints_without_their_formats_are_said_to_be(monkeypatch):
    monkeypatch.setattr(tracedata, "tracing_data", lambda names: b"")
    Path("bare.data").write_bytes(tracedata.stream([], systems=["sched"]))
    assert "but not its format" in ringside("latency", "wakeup", "-i", "bare.data", status=1).stderr


@pytest.mark.parametrize(
    "options, message",
    [
        ("", "say what to measure"),
        ("-- true", "say what to measure"),
        ("wakeups", "'wakeups' is no kind"),
        ("function -- true", "function's name"),
        ("span", "needs a command"),
        ("span --rt true", "--rt is only"),
        ("irq --over 5", "needs a unit"),
        ("irq --warmup soon", "not 'soon'"),
        ("irq -i a -e cycles", "--event"),
        ("irq -i a true", "no command"),
        ("irq -i a -a", "with -a"),
        ("irq --symfs b", "--symfs is for"),
        ("irq --time 1,2", "--time is for"),
        ("irq -i a --dsos b", "--dsos picks samples"),
        ("irq -i a -S b", "--symbols picks samples"),
        ("irq -i a --span b", "--span picks samples"),
        ("irq -g --call-graph none", "-g cannot"),
        ("irq -o -", "-o needs a file"),
    ],
)
def test_mistakes_are_refused_by_name(options, message):
    assert message in ringside("latency", *options.split(), status=2).stderr
