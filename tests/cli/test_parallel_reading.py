"""The shortcuts that make reading fast give what the long way gives."""

import random
import re
import struct
from collections import Counter
from pathlib import Path

import perfdata
import pytest
from perfdata import CALLCHAIN, CPU, RAW, ROUND, USUAL, attr, chain, comm, mmap, sample, words
from tools import counts, folded, own_copy, program, ringside, run

pytestmark = pytest.mark.threaded
BASE = 0x7F0000000000
JOBS = [1, 4]


def write_every_address(binary):
    """Two samples on every byte of its code, padding too, in a random order."""
    mapping = perfdata.map_binary(1, binary, BASE)
    start, size = struct.unpack_from("QQ", mapping, 16)
    addresses = 2 * list(range(start, start + size))
    random.Random(1).shuffle(addresses)
    assert size > 2000
    samples = [sample(1, address, time, chain(address)) for time, address in enumerate(addresses, 1)]
    perfdata.write([comm(1, "job"), mapping, *samples], attr(USUAL | CALLCHAIN))


def without_source_lines(text):
    """Asking for lines makes every address be looked up by itself."""
    return re.sub(r"\n  [^ \n]+", "", text)


@pytest.mark.parametrize("stripped", [False, True])
@pytest.mark.parametrize("jobs", JOBS)
def test_every_address_keeps_its_own_names_when_leaves_are_counted_by_function(stripped, jobs):
    binary = own_copy(program("shapes.cpp", compiler="g++"))
    if stripped:
        run("strip", binary)
    write_every_address(binary)
    exact = without_source_lines(ringside("script", "-F", "ip,sym,symoff,srcline").stdout)
    assert stripped or "(inlined)" in exact
    assert ringside("script", "-F", "ip,sym,symoff", "--jobs", jobs).stdout == exact
    assert folded("--jobs", jobs) == folded("--focus", ".")
    for stacks in "--no-children", "--children":
        assert counts("symbol", stacks, "--jobs", jobs) == counts("symbol", stacks, "--focus", ".")


@pytest.mark.parametrize("jobs", JOBS)
def test_a_run_of_samples_ends_where_the_thread_its_name_its_mappings_or_its_cpu_change(jobs):
    chance = random.Random(2)
    records, expected, names, paths = [], Counter(), {}, {}
    pid, cpu = 1, 0
    for time in range(1, 40000):
        if pid not in names or chance.random() < 0.002:
            names[pid], paths[pid] = f"job{time}", f"lib{time}.so"
            side_band = [comm(pid, names[pid], time), mmap(pid, BASE, 4096, f"/none/{paths[pid]}", time=time)]
            # These come from another ring, so they do not interrupt the run.
            records[:0] = [r[:6] + struct.pack("H", len(r) + 8) + r[8:] + words(0) for r in side_band]
        body = words(BASE + chance.randrange(4)) + struct.pack("ii", pid, pid) + words(time, cpu, 1)
        records.append(perfdata.record(9, body, perfdata.USER))
        expected[f"{names[pid]} {cpu:03} {paths[pid]}"] += 1
        pid = chance.randrange(1, 4) if chance.random() < 0.01 else pid
        cpu = chance.randrange(3) if chance.random() < 0.01 else cpu
    perfdata.write(records, attr(USUAL | CPU))
    assert counts("comm,cpu,dso", "--jobs", jobs) == expected


@pytest.mark.parametrize("jobs", JOBS)
def test_a_short_sample_within_a_run_is_an_error_with_its_place(jobs):
    whole = [sample(1, BASE, time, chain(BASE)) for time in range(1, 20000)]
    start = perfdata.write([*whole, sample(1, BASE, 20000, words(2, BASE)), *whole], attr(USUAL | CALLCHAIN))
    place = start + sum(map(len, whole))
    for command in ["report", "--no-children"], ["script"]:
        assert f"at offset {place}: a sample of 56" in ringside(*command, "--jobs", jobs, status=1).stderr


def test_stacks_within_a_run_are_those_of_the_usual_path():
    chance = random.Random(4)
    mark, kernel = perfdata.CONTEXT_USER, 2**64 - 128
    records = []
    for time in range(1, 6000):
        depth = chance.choice([1, 2, 2, 3, 3, 4, 125, 126, 127])
        frames = [BASE + chance.randrange(3) for _ in range(depth)]
        odd = [[], [mark], frames, [mark, *frames, mark], [mark, BASE, mark, *frames], [kernel, 2**63, mark, *frames]]
        entries = chance.choice(odd) if chance.random() < 0.05 else [mark, *frames]
        ip = BASE + 7 if chance.random() < 0.02 else frames[0]
        records.append(sample(1, ip, time, words(len(entries), *entries), period=chance.randrange(1, 9)))
    perfdata.write([comm(1, "job"), mmap(1, BASE, 4096, "/none/job"), *records], attr(USUAL | CALLCHAIN))
    for command in ["export"], ["report", "--children", "-n", "-g", "caller"]:
        quick, filtered = ringside(*command), ringside(*command, "--pid", 1)
        assert "[truncated]" in quick.stdout and (quick.stdout, quick.stderr) == (filtered.stdout, filtered.stderr)


def test_bytes_that_look_like_records_are_not_taken_for_them():
    chance = random.Random(3)
    fake = sample(2, BASE, 5, struct.pack("I", 4) + bytes(4))
    records = []
    for time in range(1, 1500):
        raw = bytes(4) + fake * chance.choice([0, 3, 40, 40, 40, 1300])
        records += [sample(1, BASE, time, struct.pack("I", len(raw)) + raw), *[ROUND] * (time % 20 == 0)]
    perfdata.write(records, attr(USUAL | RAW))
    assert Path("perf.data").stat().st_size > 10e6
    assert counts("tgid", "--jobs", 4) == {"1": 1499}
    times = ringside("script", "-F", "time", "--ns", "--jobs", 4).stdout.split()
    assert times == [f"0.{time:09}:" for time in range(1, 1500)]


@pytest.mark.parametrize("rings, span", [(2, 100000), (40, 100000), (5, 3)])
@pytest.mark.parametrize("jobs", JOBS)
def test_rings_come_out_in_time_order_and_equal_times_in_the_order_of_the_file(rings, span, jobs):
    chance = random.Random(rings)
    records, written = [], []
    for round in range(3):
        for _ in range(rings):
            for time in sorted(chance.randrange(span) for _ in range(chance.randrange(60000 // rings))):
                written.append((1 + round * span + time, len(written) + 1))
                records.append(sample(1, len(written), written[-1][0]))
        records.append(ROUND)
    perfdata.write(records)
    printed = ringside("script", "-F", "ip", "--jobs", jobs).stdout.split()
    assert printed == [f"{number:x}" for _, number in sorted(written)]
