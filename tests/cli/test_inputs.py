"""Reading perf.data in all its forms, whole or damaged."""

import gzip
import os
import random
import re
import struct
import zlib
from pathlib import Path

import perfdata
import pytest
from perfdata import ROUND, attr, comm, mmap, sample, words
from tools import ROOT, counts, folded, needs_root, parse_folded, perf, perf_record, program, record, ringside, run
from tools import sample_count, samples, share, squeezed

CORPUS = ROOT.parent / "shared" / "corpus"
INDEX = CORPUS / "index.tsv"
FILES = [line.split("\t")[:3] for line in INDEX.read_text().splitlines()[1:]] if INDEX.exists() else []
NO_CORPUS = [pytest.param("", 0, "", marks=pytest.mark.skip(reason="../shared/corpus is not here"))]


@pytest.mark.parametrize("name, expected, perf_reads_it", FILES or NO_CORPUS)
def test_the_corpus_is_read_as_perf_reads_it(name, expected, perf_reads_it):
    path = CORPUS / name
    assert samples(path) == int(expected)
    assert sample_count(ringside("report", "--stats", "-i", "-", input=path.read_bytes())) == int(expected)
    assert sum(counts("comm,dso,symbol", "-i", path).values()) == int(expected)
    fields = ["script", "-G", "-F", "tid,ip,dso", "-i", path]
    ours = ringside(*fields)
    assert ("skipped" in ours.stderr) == ("intel_pt" in name)
    if perf_reads_it == "yes":
        # Otherwise perf adds samples of its own making, from the hardware trace.
        assert squeezed(ours.stdout) == squeezed(perf(*fields, "-f", "--no-itrace").stdout)


@pytest.mark.parametrize("path", sorted((ROOT / "tests" / "fixtures").glob("*.data")), ids=lambda path: path.name)
def test_stored_recordings_of_every_version_still_open(path):
    assert folded("-i", path) == parse_folded(path.with_suffix(".folded").read_text())


def two_libraries_in_turn():
    return [comm(1, "p"), mmap(1, 0x1000, 0x1000, "/a", time=10), mmap(1, 0x1000, 0x1000, "/b", time=20)]


def test_side_band_may_come_a_round_after_its_samples():
    perfdata.write([sample(1, 0x1100, 15), sample(1, 0x1100, 25), ROUND, *two_libraries_in_turn(), ROUND, ROUND])
    assert counts("dso") == {"a": 1, "b": 1}


@pytest.mark.threaded
def test_input_without_rounds_is_held_on_disk_and_put_in_order():
    filler = perfdata.record(200, bytes(60000))
    records = [sample(1, 0x1100, 1000 - i) + filler for i in range(990)] + two_libraries_in_turn()
    perfdata.write(records)
    for source, options in [("perf.data", {}), ("-", dict(input=perfdata.pipe(records)))]:
        lines = squeezed(ringside("script", "--ns", "-F", "time,ip,dso", "-i", source, **options).stdout)
        assert lines == [f"0.{time:09}: 1100 (/{'a' if time < 20 else 'b'})" for time in range(11, 1001)]
        assert folded("-i", source, **options) == {"p;[a]": 9, "p;[b]": 981}


def test_without_timestamps_position_is_time():
    first, second = (mmap(1, 0x1000, 0x1000, name, time=None) for name in ("/a", "/b"))
    perfdata.write([first, sample(1, 0x1100, 9), second, sample(1, 0x1100, 5), sample(1, 0x1100, 1)], attr(flags=0))
    assert counts("dso") == {"a": 1, "b": 2}


def test_backward_rings_are_put_in_order():
    perf_record("--overwrite", "--tail-synthesize", "-m", 16, "--", program("split.c"), 400)
    times = ringside("script", "-F", "time").stdout.replace(":", "").split()
    assert times == sorted(times, key=float) == perf("script", "-F", "time").stdout.replace(":", "").split()


def test_unknown_records_features_and_attr_fields_are_passed_over():
    unknown = [perfdata.record(kind, bytes(24)) for kind in (55, 99, 40000)]
    features = {3: struct.pack("I", 8) + b"there\0\0\0", 50: b"new", 200: b"newer"}
    perfdata.write([*unknown, sample(1, 1, 1), *unknown], attr(size=192), features=features)
    assert samples() == 1 and "hostname : there" in ringside("report", "--header-only").stdout


def test_huge_periods_do_not_wrap():
    periods = [(1, 1 << 63), (1, 1 << 63), (2, 5)]
    perfdata.write([sample(1, ip, 1, period=period) for ip, period in periods])
    assert min(folded("--weight", "period").values()) >= (1 << 63) - 1


def test_a_pipe_may_announce_an_event_late():
    def identified(number):
        return perfdata.record(9, words(number, 1, 1, number, 1), 2)

    first, second = (attr(perfdata.USUAL | perfdata.IDENTIFIER, config=n) + words(n + 1) for n in (0, 1))
    stream = perfdata.pipe([identified(1), perfdata.record(64, second), identified(2), identified(7)], first)
    done = ringside("script", "-F", "event", input=stream)
    assert done.stdout.split() == ["cpu-clock:", "task-clock:"] and "1 samples belong to no event" in done.stderr


def test_a_group_read_by_its_leader_gives_each_member_its_growth():
    perf_record("-e", "{cpu-clock,page-faults}:S", "--", program("calls.c"), 100000)
    fields = ["script", "-F", "time,event,period"]
    assert squeezed(ringside(*fields).stdout) == squeezed(perf(*fields).stdout) != []


@needs_root
@pytest.mark.threaded
def test_deferred_callchains_return_to_their_samples():
    done = run(program("deferred.c", "-fno-omit-frame-pointer"), status=None)
    if done.returncode == 77:
        pytest.skip("this kernel has no deferred callchains")
    assert "CALLCHAIN_DEFERRED" in ringside("report", "--stats", input=done.raw).stdout
    stacks = ringside("script", "-F", "ip", input=done.raw).stdout.strip().split("\n\n")
    in_kernel = [stack.split() for stack in stacks if "ffff" in stack.split()[0]]
    assert len(stacks) == sample_count(ringside("report", "--stats", input=done.raw)) and len(in_kernel) > 200
    assert sum(any(len(address) == 12 for address in stack) for stack in in_kernel) >= len(in_kernel) - 2


def test_gzip_is_read_and_other_packing_is_named():
    record("--", program("split.c"), 100)
    Path("packed").write_bytes(gzip.compress(Path("perf.data").read_bytes()))
    assert folded("-i", "packed") == folded("-i", "-", input=Path("packed").read_bytes()) == folded()
    assert "cut short" in ringside("report", input=Path("packed").read_bytes()[:-20]).stderr
    assert "damaged" in ringside("report", input=Path("packed").read_bytes()[:-8] + bytes(8), status=1).stderr
    assert "xz -dc" in ringside("report", input=b"\xfd7zXZ\0rest", status=1).stderr


@pytest.mark.parametrize("as_stream", [False, True])
def test_cut_gzip_gives_what_its_unpacked_start_gives(as_stream):
    records = [sample(1, random.Random(time).getrandbits(40), time) for time in range(3000)]
    perfdata.write(records)
    packed = gzip.compress(perfdata.pipe(records) if as_stream else Path("perf.data").read_bytes())
    for size in len(packed) // 3, len(packed) * 3 // 4, len(packed) - 3:
        Path("plain").write_bytes(zlib.decompressobj(31).decompress(packed[:size]))
        done = ringside("report", "--stats", input=packed[:size])
        assert sample_count(done) == samples("plain") > 500 and "the gzip data is cut short" in done.stderr


@pytest.mark.parametrize(
    "contents, words",
    [
        (b"", "empty"),
        (b"2ELIFREP" + bytes(200), "big-endian"),
        (b"PERFILE2\x68", "offset 9"),
        (b"\x7fELF\0\0\0\0", "not perf.data"),
        (b"a;b 1\ra;c 2\r", "carriage return"),
        (b"Dear diary,\nnothing today.\n", "line 1"),
    ],
)
def test_other_files_are_refused(contents, words):
    Path("odd").write_bytes(contents)
    assert re.search(f"odd: .*{words}", ringside("report", "-i", "odd", status=1).stderr)


@pytest.mark.parametrize(
    "damaged", [struct.pack("IHH", 9, 0, 4), perfdata.record(9, bytes(8)), perfdata.record(10, bytes(16))]
)
@pytest.mark.parametrize("command", ["report", "script"])
def test_damage_is_an_error_with_its_offset(damaged, command):
    start = perfdata.write([sample(1, 1, 1), damaged, sample(1, 1, 2)])
    assert f"perf.data: at offset {start + len(sample(1, 1, 1))}: " in ringside(command, status=1).stderr


def test_a_dead_writers_file_gives_every_whole_record():
    start = perfdata.write([sample(1, 1, time) for time in range(10)])
    whole = Path("perf.data").read_bytes()
    for data_size in whole[48:56], bytes(8):
        for length in 0, 39, 40, 45, 399, 400:
            Path("perf.data").write_bytes(whole[:48] + data_size + whole[56 : start + length])
            done = ringside("report", "--stats")
            assert sample_count(done) == length // 40 and "perf.data: " in done.stderr


def test_a_cut_compressed_file_gives_a_prefix():
    record("-z", "--", program("split.c"), 500)
    everything = samples()
    os.truncate("perf.data", sum(struct.unpack("QQ", Path("perf.data").read_bytes()[40:56])) * 3 // 4)
    assert 0 < samples() < everything and share(folded(), "main") > 0.9


@pytest.mark.parametrize("flags", ["", "-z", "-o -", "--call-graph dwarf,512"])
def test_mutated_recordings_never_crash(flags):
    done = record(*flags.split(), "--embed-lines", "--", program("split.c"), 100)
    original = done.raw or Path("perf.data").read_bytes()
    chance = random.Random(1)
    for turn in range(60):
        data = bytearray(original)
        for _ in range(chance.randint(1, 8)):
            data[chance.randrange(min(len(data), chance.choice([700, 3000, 10**9])))] = chance.choice(
                [0, 1, 128, 255]
            )
        Path("mutant").write_bytes(data)
        command = [["report", "-g"], ["script", "--show-mmap-events"], ["export"]][turn % 3]
        done = ringside(*command, "-i", "mutant", status=None)
        assert done.returncode == 0 or (done.returncode == 1 and "ringside: mutant: " in done.stderr), done.stderr
