"""Recordings from machines with counters, built here: hybrid CPUs, cycles as time, and precise samples."""

import json
import os
import random
import re
import struct
from collections import Counter
from pathlib import Path

import perfdata
import pprofdata
import pytest
from perfdata import CALLCHAIN, IDENTIFIER, USUAL, words
from tools import counts, folded, needs_root, perf, program, record, ringside, share

HARDWARE, RAW_TYPE = 0, 4
FREQUENCY, USER_ONLY, PRECISE = 1 << 10, 1 << 5, 2 << 15
REGS_USER, STACK_USER = 1 << 12, 1 << 13
CPU_TIME, CYCLES = ("cpu", "nanoseconds"), ("cycles", "count")
MS = 1_000_000


def attr(kind=HARDWARE, config=0, flags=FREQUENCY, fields=USUAL | IDENTIFIER, registers=0, max_stack=0):
    event = bytearray(perfdata.attr(fields, flags, config))
    struct.pack_into("I", event, 0, kind)
    struct.pack_into("Q", event, 80, registers)
    struct.pack_into("H", event, 108, max_stack)
    return bytes(event)


def write(events, samples, path="perf.data", host=None):
    """Events are (name, attr). A sample is (the event's index, tid, time, period)."""
    data = b"PERFILE2" + words(16)
    for number, (name, event) in enumerate(events, 1):
        data += perfdata.record(64, event + words(number))
        data += perfdata.record(78, words(2, number) + perfdata.padded(name))
    if host:
        data += perfdata.record(80, words(3) + struct.pack("I", 12) + host.encode().ljust(12, b"\0"))
    for index, tid, time, period in samples:
        body = words(index + 1, 16) + struct.pack("ii", tid, tid) + words(time, period)
        data += perfdata.record(9, body, perfdata.USER)
    Path(path).write_bytes(data)
    return path


def busy(count, period, index=0, tid=1, start=MS, step=MS):
    return [(index, tid, start + n * step, period) for n in range(count)]


def hybrid(spelling, kind=HARDWARE):
    """Small and big cores have 1 and 2 samples of cycles, and 4 and 8 of instructions."""
    events = []
    for config, name in enumerate(["cycles", "instructions"]):
        for pmu, number in ("cpu_atom", 10), ("cpu_core", 4):
            event = attr(number, 0x3C + config) if kind == RAW_TYPE else attr(kind, number << 32 | config)
            events.append((spelling.format(pmu=pmu, name=name), event))
    return write(events, [each for index in range(4) for each in busy(1 << index, 1000, index)])


def exported(*arguments):
    return pprofdata.decode(ringside("export", "--format", "pprof", *arguments).raw)


def totals(*arguments):
    sums = Counter()
    for (kind, _, _), value in exported(*arguments).items():
        sums[kind] += value
    return sums


@pytest.mark.parametrize(
    "spelling, kind",
    [("{pmu}/{name}/P", HARDWARE), ("{pmu}/{name}:ppp/", HARDWARE), ("{pmu}/{name}/", RAW_TYPE)],
)
def test_an_event_of_a_hybrid_cpu_is_chosen_whole_or_for_one_kind_of_core(spelling, kind):
    hybrid(spelling, kind)
    for name, count in ("cycles", 3), ("instructions", 12), ("cpu_core/cycles/", 2), ("cpu_atom/instructions/", 4):
        assert sum(folded("-e", name).values()) == count
        assert totals("-e", name)["samples", "count"] == count
        rows = ringside("export", "--format", "jsonl", "-e", name).stdout.splitlines()
        assert sum(json.loads(row)["samples"] for row in rows) == count
        assert ringside("export", "--format", "jsonl", "--rows", "samples", "-e", name).stdout.count("\n") == count
        assert ringside("export", "--format", "trace", "-e", name).stdout.count('"period"') == count
        assert f"{count},000 to {count},000" in ringside("diff", "-e", name, "perf.data", "perf.data").stdout
    assert totals("-e", "instructions")["instructions", "count"] == 12000
    assert re.search(r"took cycles(:\w+)? only", ringside("export").stderr)


def test_the_modes_of_a_split_event_stay_apart():
    pmus = ("cpu_atom", 10), ("cpu_core", 4)
    modes = ("u", USER_ONLY), ("", 0)
    events = [(f"{pmu}/cycles/{m}", attr(config=n << 32, flags=flags)) for m, flags in modes for pmu, n in pmus]
    write(events, [each for index in range(4) for each in busy(1 << index, 1000, index)])
    assert [sum(folded(*name).values()) for name in ([], ["-e", "cycles:u"], ["-e", "cycles"])] == [3, 3, 12]


def test_a_split_event_adds_up_in_text_and_with_other_machines():
    Path("text").write_text(ringside("script", "-i", hybrid("{pmu}/{name}/")).stdout)
    assert sum(folded("-i", "text", "-e", "cycles").values()) == 3
    write([("cycles:u", attr(flags=USER_ONLY))], busy(16, 1000), "server")
    for order in ("server", "perf.data"), ("perf.data", "server"), ("text", "server"):
        assert sum(folded("-i", order[0], "-i", order[1], "-e", "cycles").values()) == 19


@pytest.mark.parametrize("flags", [FREQUENCY, 0])
def test_cycles_are_exported_with_the_time_that_they_took(flags):
    """At 3 GHz, one thread runs for 200 ms. Another wakes now and then, for 20 ms in all."""
    chance, time, sleepy = random.Random(1), MS, []
    for _ in range(400):
        time += chance.randrange(MS // 4, 2 * MS)
        sleepy.append((0, 2, time, 150_000))
    write([("cycles:P", attr(flags=flags))], busy(200, 3 * MS) + sleepy)
    times = {dict(labels)["tid"]: value for (kind, _, labels), value in exported().items() if kind == CPU_TIME}
    assert times == {1: 200 * MS, 2: 20 * MS}
    assert totals() == {("samples", "count"): 600, CPU_TIME: 220 * MS, CYCLES: 660 * MS}
    assert totals("--tid", 2)[CPU_TIME] == 20 * MS


def test_a_thread_that_never_runs_steadily_shows_the_clock_rate_in_its_fastest_intervals():
    time, samples = MS, []
    for number in range(100):
        time += MS // 10 if number % 5 == 0 else MS + number % 2 * MS
        samples.append((0, 1, time, 300_000))
    assert totals("-i", write([("cycles", attr())], samples))[CPU_TIME] == 10 * MS


def test_each_host_and_kind_of_core_has_its_own_clock_rate_and_the_export_reads_back():
    events = [("cpu_atom/cycles/", attr(config=10 << 32)), ("cpu_core/cycles/", attr(config=4 << 32))]
    write(events, busy(10, 2 * MS) + busy(20, 5 * MS, index=1, tid=2), "laptop", "laptop")
    write([("cycles", attr())], busy(40, 3 * MS, tid=3), "server", "server")
    inputs = "-i", "laptop", "-i", "server"
    times = {dict(labels)["tid"]: value for (kind, _, labels), value in exported(*inputs).items() if kind == CPU_TIME}
    assert times == {1: 10 * MS, 2: 20 * MS, 3: 40 * MS}

    ringside("export", "--format", "pprof", "-o", "all.pb.gz", *inputs)
    assert totals("-i", "all.pb.gz") == totals(*inputs)
    assert counts("host", "-i", "all.pb.gz") == {"laptop": 30, "server": 40}
    assert folded("--weight", "period", "-i", "all.pb.gz") == folded("--weight", "period", *inputs)
    assert not ringside("export", "-i", "all.pb.gz").stderr


def test_too_few_samples_have_a_time_only_at_a_frequency():
    assert totals("-i", write([("cycles", attr())], busy(2, MS)))[CPU_TIME] == 2 * MS
    assert CPU_TIME not in totals("-i", write([("cycles", attr(flags=0))], busy(2, MS)))
    assert CPU_TIME not in totals("-i", write([("instructions", attr(config=1))], busy(20, MS)))


@pytest.mark.parametrize("in_registers", [True, False])
@pytest.mark.parametrize(
    "sampled, interrupted, expected",
    [
        ("in_inner", "in_inner", "_start;outer;inner"),
        ("inner", "in_inner", "_start;outer;inner"),
        ("in_outer", "in_inner", "_start;outer"),
        ("in_inner", "after_inner", "[truncated];inner"),
    ],
)
def test_a_precise_sample_has_the_callers_of_its_own_address(sampled, interrupted, expected, in_registers):
    """The kernel gives the interrupt's stack pointer, and its address in the registers or only in the callchain."""
    if os.uname().machine != "x86_64":
        pytest.skip("the program is x86-64 assembly")
    binary = program("nested.c", "-nostdlib", "-static")
    at = perfdata.symbols(binary)
    stack = words(0, 0, 0, at["after_outer"], 0)
    if interrupted == "in_inner":
        stack = words(0, at["after_inner"]) + stack
    fields, flags = USUAL | CALLCHAIN | REGS_USER | STACK_USER, PRECISE | perfdata.SAMPLE_ID_ALL
    registers = words(2, 0x7000, at[interrupted if in_registers else sampled])
    rest = perfdata.chain(at[interrupted]) + registers + words(len(stack)) + stack + words(len(stack))
    records = [perfdata.comm(1, "app"), perfdata.map_binary(1, binary, 0), perfdata.sample(1, at[sampled], 5, rest)]
    perfdata.write(
        records, attr(flags=flags, fields=fields, registers=3 << 7), features={6: words(8)[:4] + b"x86_64\0\0"}
    )
    assert folded() == {f"app;{expected}": 1}


@pytest.mark.parametrize(
    "max_stack, depths, truncated", [(0, [126, 127], [127]), (0, [127, 200], []), (200, [127, 200], [200])]
)
def test_only_a_callchain_at_the_kernels_limit_is_truncated(max_stack, depths, truncated):
    records = [perfdata.sample(1, 16, depth, perfdata.chain(*[16] * depth)) for depth in depths]
    perfdata.write(records, attr(fields=USUAL | CALLCHAIN, max_stack=max_stack))
    assert [stack.count(";") - 1 for stack in folded() if "[truncated]" in stack] == truncated


def test_attrs_are_as_small_as_their_fields_allow():
    for mode, size in ("none", 96), ("unwind", 112):
        record("--call-graph", mode, "--", "true")
        data = Path("perf.data").read_bytes()
        each, offset = struct.unpack_from("QQ", data, 16)
        assert each == size + 16 and struct.unpack_from("I", data, offset + 4) == (size,)
        assert f"size = {size}," in perf("report", "--header-only").stdout


def test_a_pipe_suits_both_old_and_new_releases_of_perf():
    data = record("-o", "-", "--", program("workload.c"), 10, 10).raw
    offset, sizes = 16, {64: [], 65: []}
    while offset < len(data):
        kind, _, size = struct.unpack_from("IHH", data, offset)
        sizes.get(kind, []).append(size)
        if kind == 64:
            body = data[offset + 8 : offset + size]
            assert struct.unpack_from("I", body, 4) == (112,)
            assert set(memoryview(body[112:]).cast("Q")) == set(memoryview(body[136:]).cast("Q"))
        offset += size
    assert len(sizes[64]) == 2 and min(sizes[65]) >= 80


@needs_root
@pytest.mark.statistical
def test_a_bpf_program_that_was_loaded_earlier_has_the_kernels_name_for_each_function(start):
    spinner = start(program("bpf_spin.c"))
    if spinner.stdout.readline() != "loaded\n":
        pytest.skip(spinner.stderr.read())
    names = re.findall(r"bpf_prog_\w+_counts_for_a_long_while", Path("/proc/kallsyms").read_text())
    if not names:
        pytest.skip("needs net.core.bpf_jit_enable and bpf_jit_kallsyms")
    record("-p", spinner.pid, "--", "sleep", 0.2)
    assert share(counts("dso,symbol"), f"^{names[0]} .*{names[0]}") > 0.5
