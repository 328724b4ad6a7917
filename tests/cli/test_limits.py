"""Each limit in docs/limits.md lets the largest input through, and refuses the next."""

import gzip
import json
import os
import random
import struct
from pathlib import Path

import perfdata
import pytest
from perfdata import sample, words
from tools import program, ringside, samples

MIB = 1 << 20
KIND_OF_FILE, ANNEX_NAMES = 0, 2
HEADER = b"app 1/1 1.000000: 1 cpu-clock:\n"


def filled(size, start, end):
    return start + b"x" * (size - len(start) - len(end)) + end


def long_sample(size):
    frames = filled(MIB - 1, b"\t1 ", b" (app)") + b"\n"
    return filled(size, HEADER + frames * 63 + b"\t1 ", b" (app)")


# A small sample, and one of a given size without its last line's ending.
TEXTS = {
    "folded": (b"a;b 1\n", lambda size: filled(size, b"a;", b" 1") + b"\n"),
    "line": (HEADER[:-1] + b" 1 f (app)\n", lambda size: filled(size, HEADER[:-1] + b" 1 ", b" (app)") + b"\n"),
    "stack": (HEADER + b"\t1 f (app)\n\n", lambda size: long_sample(size) + b"\n\n"),
}


def read(text, way, *command, status=0):
    if way == "pipe":
        return ringside(*command, "-i", "-", input=text, status=status)
    Path("text").write_bytes(gzip.compress(text, 1) if way == "gzip" else text)
    return ringside(*command, "-i", "text", status=status)


@pytest.mark.parametrize("way, before, after", [("gzip", 1, 0), ("pipe", 0, 1), ("file", 1, 1)])
@pytest.mark.parametrize("kind", TEXTS)
def test_the_size_of_a_sample(kind, way, before, after):
    small, large = TEXTS[kind]
    done = read(small * before + large(64 * MIB) + small * after, way, "report", "--stats")
    assert f"SAMPLE events: {before + 1 + after:10}" in done.stdout
    text = small * before + large(64 * MIB + 1) + small * after
    last_line = (small * before + large(64 * MIB)).rstrip().count(b"\n") + 1
    said = read(text, way, "report", "--stats", status=1).stderr
    assert f"line {last_line}: a sample is over the limit of 64 MiB" in said


def test_a_long_first_line_is_known_for_folded_stacks_in_a_folder():
    Path("folder").mkdir()
    Path("folder/stacks").write_bytes(filled(3 * MIB, b"a;", b" 7\n"))
    assert samples("folder") == 7


def branch_text(frames, line_size=100):
    """One sample in a function of the binary, for profgen."""
    address = perfdata.symbols(program("split.c", "-no-pie"))["parse"] + 16
    branches = (b" 0x%x/0x%x/P/-/-/0 " % (address, address)) * 2
    return b"\t%x\n" % address * frames + branches.ljust(line_size) + b"\n"


@pytest.mark.parametrize("way", ["pipe", "file"])
def test_the_limits_of_branch_text(way):
    command = ["profgen", "--binary", program("split.c", "-no-pie"), "--format", "bolt", "-o", "-"]
    assert read(branch_text(0, 64 * MIB), way, *command).stdout
    assert "line 1: a sample is over the limit" in read(branch_text(0, 64 * MIB + 1), way, *command, status=1).stderr
    assert "line 2: a sample is over the limit" in read(branch_text(1, 64 * MIB), way, *command, status=1).stderr
    assert read(branch_text(8192), way, *command).stdout
    assert "over the limit of 8192 frames" in read(branch_text(8193), way, *command, status=1).stderr


def test_a_line_of_an_unsymbolized_profile():
    command = ["profgen", "--binary", program("split.c", "-no-pie"), "--unsymbolized-profile", "-"]
    for size in 64 * MIB, 64 * MIB + 1:
        said = ringside(*command, input=b"0\n" + b"x" * size, status=1).stderr
        assert "line 2" in said and ("over the limit of 64 MiB" in said) == (size > 64 * MIB)


@pytest.mark.parametrize(
    "text", [lambda depth: b"f;" * depth + b" 1\n", lambda depth: HEADER + b"\t1 f (app)\n" * depth]
)
def test_the_frames_of_a_stack(text):
    assert read(text(8192), "pipe", "export").stdout.count("f") == 8192
    assert "over the limit of 8192 frames" in read(text(8193), "pipe", "export", status=1).stderr


def test_the_trees_of_a_deep_stack_grow_in_step_with_it():
    def trees(depth):
        return read(";".join(f"f{i}" for i in range(depth)).encode() + b" 1\n", "pipe", "report", "-g").stdout

    assert "continued" not in trees(500)
    text = trees(8192)
    leaf = text.split("[.] f8191\n")[1].split("\n\n")[0]
    assert text.count("\n") < 8192 * 150 and "[continued under the row of each leaf]" in text
    assert leaf.replace("---", "").split()[1:] == [f"f{i}" for i in range(8192)]


def events_as_text(count):
    return b"".join(b"a 1 1.0: 1 e%d: 1 f (g)\n" % number for number in range(count))


def events_as_stream(count, late=0):
    attr = perfdata.attr(perfdata.USUAL | perfdata.IDENTIFIER)
    more, one = perfdata.record(64, attr), perfdata.record(9, words(0, 1, 1, 1, 1))
    return perfdata.pipe([more * (count - 1), one, more * late], attr)


def test_the_number_of_events():
    Path("events").write_bytes(events_as_text(65536))
    report = json.loads(ringside("report", "--json", "-i", "events", "-i", "events").stdout)
    assert [(event["event"], event["samples"]) for event in report["events"]] == [(f"e{n}", 2) for n in range(65536)]
    read(events_as_stream(65536), "pipe", "report")
    for text in events_as_text(65537), events_as_stream(65537):
        assert "limit of 65536 events" in read(text, "pipe", "report", status=1).stderr
    read(events_as_stream(1, late=64), "pipe", "report")
    assert "limit of 64 events" in read(events_as_stream(1, late=65), "pipe", "report", status=1).stderr


def test_a_header_section_past_the_limit_is_refused():
    perfdata.write([sample(1, 1, 1)], features={50: b""})
    size = os.path.getsize("perf.data")
    with open("perf.data", "r+b") as file:
        file.seek(size - 8)
        file.write(words(1024 * MIB + 1))
    assert "past the end" in ringside("report").stderr
    os.truncate("perf.data", size + 1024 * MIB + 1)
    assert "a header section is over the limit of 1 GiB" in ringside("report", status=1).stderr


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def with_inlined_calls(count):
    """A stream whose stored names have `count` calls of g() inlined in f(), where its one sample fell."""
    identity = bytes([KIND_OF_FILE, 1, 0, 0, 0, 0, 0])
    symbols, places = bytes([1, 0, 100, 0, 0, 2]), bytes([3, 0, 1]) * count + bytes([0, 0, 1])
    names = b"\3/app\0f\0g\0\1" + identity + symbols + varint(count + 1) + b"\x10" + places + b"\0"
    frame = b"\x28\xb5\x2f\xfd\xe0" + words(len(names)) + (len(names) << 3 | 1).to_bytes(3, "little") + names
    pieces = [b"RINGSIDE" + struct.pack("II", ANNEX_NAMES, len(p)) + p + bytes(-len(p) % 8) for p in (frame, b"")]
    records = [*(perfdata.record(65, piece) for piece in pieces), perfdata.mmap(1, 0x1000, 0x1000, "/app")]
    return perfdata.pipe([*records, sample(1, 0x1010, 1)])


def test_the_inlined_calls_at_one_address():
    assert read(with_inlined_calls(4096), "pipe", "export").stdout.endswith("f" + ";g" * 4096 + " 1\n")
    assert "limit of 4096 inlined calls" in read(with_inlined_calls(4097), "pipe", "export", status=1).stderr


def test_a_jit_map_whose_entries_overlap_gives_the_last_that_holds_each_address():
    chance = random.Random(1)
    entries = [(chance.randrange(4000), chance.choice([1, 8, 30, 900])) for _ in range(700)]
    Path("tmp").mkdir()
    Path("tmp/perf-7.map").write_text("".join(f"{4096 + at:x} {size:x} f{n}\n" for n, (at, size) in enumerate(entries)))
    hits = [sample(7, 4096 + at, at + 1) for at in range(5000)]
    perfdata.write([perfdata.mmap(7, 4096, 8192, "//anon"), *hits])
    expected = ["[unknown]"] * 5000
    for number, (at, size) in enumerate(entries):
        expected[at : at + size] = [f"f{number}"] * size
    assert ringside("script", "-F", "ip,sym", "--symfs", ".").stdout.split()[1::2] == expected


def test_the_hosts_of_a_timeline():
    Path("hosts").mkdir()
    for number in range(215):
        name = perfdata.padded(f"host{number}")
        path = f"hosts/{number}.data" if number else "last.data"
        perfdata.write([sample(1, 1, 1)], path=path, features={3: struct.pack("I", len(name)) + name})
    command = ["export", "--format", "trace", "-i", "hosts"]
    events = json.loads(ringside(*command).stdout)["traceEvents"]
    assert len({event["pid"] for event in events if event.get("cat") == "sample"}) == 214
    assert "last.data: a timeline has room for 214 hosts" in ringside(*command, "-i", "last.data", status=1).stderr
