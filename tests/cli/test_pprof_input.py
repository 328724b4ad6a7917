"""pprof as an input: from Go, from other profilers, and from our own export."""

import gzip
import os
import random
import re
from collections import Counter
from pathlib import Path

import perfdata
import pytest
from pprofdata import CPU, decode, encode, field, message, named
from tools import PROGRAMS, counts, folded, need, program, record, ringside, run, samples, share

MAPPINGS = [(0x550000000000, 0x1000, "/bin/app", "ab" * 20), (0x7F0000000000, 0, "/lib/libz.so", "")]


def write(path, *arguments, **options):
    Path(path).write_bytes(encode(*arguments, **options))
    return path


def exported(*inputs):
    return ringside("export", "--format", "pprof", *(word for path in inputs for word in ("-i", path))).raw


def random_samples(chance):
    """One seed gives one program, so that an address always has the same lines."""
    code = random.Random(0)

    def location(number):
        mapping = 1 + number % 2
        lines = tuple((f"f{code.randrange(9)}", f"{code.randrange(3)}.c", 1 + code.randrange(99)) for _ in "abc")
        return mapping, MAPPINGS[mapping - 1][0] + 16 * number if number % 5 else 0, lines[: 1 + number % 3]

    def labels():
        choices = dict(host=["a", "b"], comm=["app", "pool 1"], pid=[7, 8], tid=[9, 10], span=["get", "put"])
        return {key: chance.choice(values) for key, values in choices.items() if chance.random() < 0.7}

    locations = [location(number) for number in range(40)]
    stacks = [tuple(chance.choices(locations, k=chance.randint(1, 6))) for _ in range(30)]
    return [(chance.choice(stacks), [chance.randint(1, 9), chance.randint(1, 10**12)], labels()) for _ in range(200)]


def totals(given):
    expected = Counter()
    for stack, values, labels in given:
        places = tuple((*MAPPINGS[mapping - 1][2:], lines) for mapping, _, lines in stack)
        for kind, value in zip(CPU, values):
            expected[kind, places, frozenset(labels.items())] += value
    return expected


@pytest.mark.parametrize("seed", range(8))
def test_a_read_and_a_write_keep_stacks_labels_and_totals_in_any_grouping(seed):
    chance = random.Random(seed)
    parts = {name: random_samples(chance) for name in "abc"}
    for name, given in parts.items():
        write(name, given, mappings=MAPPINGS, strings_first=seed % 2)
    Path("again").write_bytes(exported("a"))
    assert decode(exported("again")) == decode(exported("a")) == totals(parts["a"])
    Path("bc").write_bytes(exported("b", "c"))
    assert decode(exported("again", "bc")) == decode(exported("a", "b", "c")) == totals(sum(parts.values(), []))


@pytest.mark.parametrize("options", ["", "--wall", "--call-graph dwarf,64", "-e page-faults"])
def test_a_recordings_export_reads_back_as_the_recording(options):
    record(*options.split(), "--", "sh", "-c", f"{program('split.c')} 100; sleep 0.05")
    Path("out").write_bytes(exported("perf.data"))
    assert decode(exported("out")) == decode(exported("perf.data")) != {}
    assert folded("-i", "out") == folded()
    said = ringside("report", "-i", "out").stderr
    assert re.fullmatch(r"ringside: out: many stacks end early .*\n" if "dwarf,64" in options else "", said)
    keys = "host,comm,pid,dso,symbol"
    assert counts(keys, "-i", "out").total() == counts(keys).total()
    assert counts(keys, "-i", "out", "-S", "parse") == counts(keys, "-S", "parse")


def test_stacks_that_end_early_are_counted_by_their_samples():
    write("out", [(named("[truncated];a"), [30, 30], {}), (named("main;a"), [970, 970], {})])
    assert "some stacks end early (3.0%): 3.0% in a," in ringside("report", "-i", "out").stderr


def test_an_export_merges_with_its_recording():
    record("--", program("split.c"), 100)
    Path("out").write_bytes(exported("perf.data"))
    text = ringside("report", "--no-children", "-n", "--sort", "symbol", "-i", "out", "-i", "perf.data").stdout
    assert re.findall(r"(\d+) +\[\.\] parse", text) == [str(2 * counts()["[.] parse"])]


def test_folded_stacks_survive_an_export():
    Path("stacks").write_text("a;b 3\na 4\n")
    Path("out").write_bytes(exported("stacks"))
    assert exported("out") == exported("stacks")
    assert folded("-i", "out", "-i", "stacks") == {"a;b": 6, "a": 8}


def test_gos_own_profiles():
    need("go")
    cache = dict(os.environ, GOCACHE=str(Path("cache").resolve()))
    run("go", "build", "-o", "app", PROGRAMS / "self_profile.go", env=cache)
    # On a busy machine, many samples would fall in the frames of a preemption.
    run("env", "GODEBUG=asyncpreemptoff=1", "./app")
    total = re.search(r"of (\d+) total", run("go", "tool", "pprof", "-top", "-sample_index=0", "cpu.pb.gz").stdout)
    assert samples("cpu.pb.gz") == int(total[1])
    assert share(folded("-i", "cpu.pb.gz"), r"runtime.main;main.main;main.compute(;main.step)?$") > 0.7
    assert any(row.startswith("self_profile.go:") for row in counts("srcline", "-i", "cpu.pb.gz"))
    done = ringside("export", "-i", "heap.pb.gz")
    assert "took inuse_space only" in done.stderr and "alloc_objects" in done.stderr
    assert folded("-i", "heap.pb.gz")["runtime.main;main.main;main.hoard"] > 32 << 20


def test_each_sample_type_is_an_event_and_the_default_comes_first():
    types = [("objects", "count"), ("space", "bytes"), ("delay", "nanoseconds")]
    given = [(named("a;b"), [1, 64, 0], {}), (named("a"), [2, 32, 5], {})]
    assert folded("-i", write("last", given, types)) == {"a": 5}
    assert folded("-i", write("chosen", given, types, extra=field(14, 3))) == {"a;b": 64, "a": 32}
    assert folded("-i", "last", "-e", "objects") == {"a;b": 1, "a": 2}


def test_time_without_a_count_is_divided_by_the_period():
    period = field(11, message(1, 2)) + field(12, 10)
    write(
        "in", [(named("a"), [30], {"thread name": "main", "thread id": "12"})], [("cpu", "milliseconds")], extra=period
    )
    assert folded("-i", "in", "--tid", 12) == {"main;a": 3}
    assert folded("-i", "in", "--weight", "period") == {"main;a": 30_000_000}


def test_labels_sort_and_filter():
    given = [(named("f"), [n, n], dict(host=f"h{n}", span=f"s{n % 2}", pid=n)) for n in (1, 2, 3)]
    write("in", given)
    assert counts("host", "-i", "in") == {"h1": 1, "h2": 2, "h3": 3}
    assert counts("span", "-i", "in") == {"s1": 4, "s0": 2}
    assert folded("-i", "in", "--span", "s1", "--pid", "2,3") == {"f": 3}


def test_addresses_are_named_only_from_the_file_with_their_build_id():
    binary = program("split.c")
    given = [(((1, 0x550000000000 + perfdata.symbols(binary)["parse"], ()),), [1, 1], {})]
    for build_id, name in (perfdata.build_id(binary), "parse"), ("", "[split]"), ("cd" * 20, "[split]"):
        write("in", given, mappings=[(0x550000000000, 0, str(binary), build_id)])
        assert folded("-i", "in", "--no-inline") == {name: 1}


def test_a_folder_of_profiles_gzipped_or_not():
    Path("all").mkdir()
    plain = encode([(named("_Z3foov;b"), [2, 20], {}), ((), [1, 10], {})])
    Path("all/one").write_bytes(plain)
    Path("all/two.pb.gz").write_bytes(gzip.compress(plain))
    assert folded("-i", "all") == {"foo;b": 4, "[unknown]": 2}
    assert "hold only totals" in ringside("script", input=plain, status=1).stderr


@pytest.mark.parametrize("strings_first", [False, True])
def test_a_cut_profile_gives_its_whole_samples_and_no_other_name(strings_first):
    whole = encode([(named("main;parse"), [2, 20], {}), (named("main"), [1, 10], {})], strings_first=strings_first)
    for size in range(8, len(whole)):
        done = ringside("export", input=whole[:size], status=None)
        assert set(re.findall(r"[a-z]+", done.stdout)) <= {"main", "parse", "unknown"} and done.stderr, size
    done = ringside("export", input=whole[:-1])
    assert "cut short" in done.stderr and sum(map(int, re.findall(r"\d+", done.stdout))) == 3


@pytest.mark.parametrize(
    "contents, words",
    [
        (encode([(named("a"), [1, -5], {})]), "sample 1 has a negative value"),
        (encode([(named("a"), [1], {})]), "sample 1 has 1 values, and not 2"),
        (encode([(named("a"), [1, 1 << 62], {})] * 4), "sample 2: the counts add up to more"),
        (encode([], extra=field(2, message(9, b"\1\1"))), "sample 1: location 9 is not defined"),
        (encode([(named("a") * 8193, [1, 1], {})]), "over the limit of 8192 frames"),
        (encode([(named("a"), [1, 1], {})]) + b"\7", "at offset .* not a field"),
    ],
    ids=range(6),
)
def test_a_bad_profile_is_an_error(contents, words):
    assert re.search(f"standard input: .*{words}", ringside("report", input=contents, status=1).stderr)


def test_an_export_that_starts_with_a_deep_stack_reads_back():
    stack = ";".join(f"f{number:03}" for number in range(200))
    Path("deep").write_text(f"{stack} 5\n")
    ringside("export", "--format", "pprof", "-i", "deep", "-o", "deep.pb.gz")
    assert folded("-i", "deep.pb.gz") == folded("-i", "deep")
