"""--focus, --ignore, --hide and --callers, against known stacks and against pprof."""

import json
import re
from pathlib import Path

import perfdata
import pytest
from tools import folded, need, program, ringside, run

BASE = 0x10000000
STACKS = {
    "main;parse": 1,
    "main;parse;allocate": 2,
    "main;parse;allocate;copy2": 4,
    "main;render;allocate": 8,
    "main;render;copy2": 16,
    "main;render;outer;inner": 32,
    "allocate": 64,
}


@pytest.fixture(scope="module")
def inputs(shared_folder, tmp_path_factory):
    binary, folder = program("places.c"), tmp_path_factory.mktemp("stacks")
    at = {name: address + 1 for name, address in perfdata.symbols(binary).items()}
    inside = [hex(at["outer"] + offset) for offset in range(40)]
    at["inner"] = int(re.search(r"(0x\w+)\ninner\n", run("addr2line", "-afie", binary, *inside).stdout)[1], 16)
    records = [perfdata.comm(7, "app"), perfdata.map_binary(7, binary, BASE)]
    for stack, count in STACKS.items():
        addresses = [BASE + at[name] for name in reversed(stack.split(";")) if name != "outer"]
        records += [
            perfdata.sample(7, addresses[0], len(records) + i, perfdata.chain(*addresses)) for i in range(count)
        ]
    perfdata.write(records, perfdata.attr(perfdata.USUAL | perfdata.CALLCHAIN), folder / "perf.data")
    (folder / "text").write_text(ringside("script", "-i", folder / "perf.data").stdout)
    for kind in "folded", "pprof":
        ringside("export", "--format", kind, "-i", folder / "perf.data", "-o", folder / kind)
    return folder


def stacks(*arguments):
    return {stack.removeprefix("app;"): count for stack, count in folded(*arguments).items()}


@pytest.mark.parametrize("kind", ["perf.data", "text", "folded", "pprof"])
def test_each_filter_on_each_kind_of_input(inputs, kind):
    def weight(*options):
        return sum(stacks("-i", inputs / kind, *options).values())

    assert stacks("-i", inputs / kind) == STACKS
    assert weight("--focus", "^parse$") == 7
    assert weight("--focus", "^inner$") == 32
    assert weight("--focus", "^parse$", "--focus", r"(?i)^(?:COPY)\d$") == 23
    assert weight("--focus", "^allocate$", "--ignore", "^render$") == 70
    hidden = stacks("-i", inputs / kind, "--focus", "^(parse|inner)$", "--hide", "^(parse|copy2|outer)$")
    assert hidden == {"main": 1, "main;allocate": 6, "main;render;inner": 32}
    assert stacks("-i", inputs / kind, "--focus", "^inner$", "--hide", "^inner$") == {"main;render;outer": 32}


def pprof(inputs, *options):
    need("go")
    return run(
        "go", "tool", "pprof", "-sample_index=0", "-nodefraction=0", "-edgefraction=0", *options, inputs / "pprof"
    ).stdout


@pytest.mark.parametrize(
    "options",
    ["--focus=^allocate --hide=^copy|^inner", r"--ignore=^parse$ --focus=places\.c --hide=^allocate$|^outer$"],
)
def test_totals_are_those_of_pprof(inputs, options):
    text = pprof(inputs, "-top", *options.split())
    theirs = {name: int(total) for total, name in re.findall(r"(?m)^ +\d+ +\S+% +\S+% +(\d+) +\S+% +(\w+)", text)}
    said = ringside("report", "--json", "-i", inputs / "perf.data", *options.split()).stdout
    event = json.loads(said)["events"][0]
    assert {row["symbol"]: row["total"]["samples"] for row in event["rows"]} == theirs
    assert event["unfiltered"]["samples"] == sum(STACKS.values())


def test_commands_that_take_single_samples_filter_them_too(inputs):
    options = "-i", inputs / "perf.data", "--focus", "^parse$", "--hide", "^copy2$"
    assert ringside("script", "-G", "-F", "ip,sym", *options).stdout.split()[1::2] == ["parse"] + ["allocate"] * 6
    assert len(ringside("export", "--format", "jsonl", "--rows", "samples", *options).stdout.splitlines()) == 7
    trace = ringside("export", "--format", "trace", *options).stdout
    assert "allocate" in trace and "copy2" not in trace and "render" not in trace
    assert "4 samples" in ringside("annotate", "copy2", *options[:4]).stdout
    assert "does not go with --hide" in ringside("annotate", *options, status=1).stderr
    assert "no sample matches" in ringside("script", *options, "--ignore", "main").stderr


def test_a_pattern_matches_what_it_does_in_pprof():
    names = ["vector<int>::at", "vector_int", "ns::f2", "ns::f", "w", "D", "7", "a-b", "a]b", "a b", "ab", "a\\b"]
    Path("in").write_text("".join(f"{name} 1\n" for name in names))
    patterns = r"vector\<int\> ^[\w:]+$ ^\D$ ^[a-z:]+\d [^:]+::f\d a[\-\]]b a[\s]b ^\W*\S\sb (?i)^d$ (?:ns|a)\b a[]]b"
    for pattern in patterns.split():
        assert set(folded("-i", "in", "--focus", pattern)) == {n for n in names if re.search(pattern, n)}, pattern


@pytest.mark.parametrize("option", ["--focus=(", "--hide=", "--state=asleep", r"--ignore=\pL", r"--focus=[\D]"])
def test_a_bad_value_is_refused_by_name(option):
    assert option.split("=")[0] in ringside("report", option, status=None).stderr.splitlines()[0]


def test_callers_and_callees_are_those_of_pprofs_peek(inputs):
    said = ringside("report", "--callers", "allocate", "--json", "-i", inputs / "perf.data").stdout
    event = json.loads(said)["events"][0]
    ours = [[(row["total"]["samples"], row["symbol"]) for row in event[part]] for part in ("callers", "callees")]
    assert ours == [[(8, "render"), (6, "parse")], [(4, "copy2")]]
    assert (event["self"]["samples"], event["total"]["samples"]) == (74, 78)
    parts = re.split(r"\| allocate\n", pprof(inputs, "-peek=^allocate$"))
    assert ours == [
        [(int(count), name) for count, name in re.findall(r"(\d+) +\S+% \| +(\w+)\n", part)] for part in parts
    ]


def test_callers_merges_clones_and_counts_recursion_once():
    Path("in.folded").write_text("a;ns::f<int>;ns::f<int>;x 1\nb;ns::f<char>.cold 2\nb;other 5\n")
    text = ringside("report", "--callers", "f", "-n", "-i", "in.folded").stdout
    assert "Total 37.5%, 3 samples; self 25.0%, 2 samples" in text
    rows = re.findall(r"(\d+)  .*\[\.\] (\w+)", text)
    assert sorted(rows[:3]) == [("1", "a"), ("1", "f"), ("2", "b")] and rows[3:] == [("1", "f"), ("1", "x")]
    assert "did you mean 'other'" in ringside("report", "--callers", "othr", "-i", "in.folded", status=1).stderr
    assert "does not go with --sort" in ringside("report", "--callers", "f", "--sort", "dso", status=1).stderr


def test_diff_as_json_has_the_verdicts_of_the_text():
    Path("old.folded").write_text("main;same 1000\nmain;grows 1000\nmain;goes 500\n")
    Path("new.folded").write_text('main;same 1010\nmain;grows 2000\nmain;"new" 300\n')
    result = json.loads(ringside("diff", "--json", "--fail-above", 5, "old.folded", "new.folded", status=1).stdout)
    assert (result["unit"], result["total"]["change"], result["total"]["verdict"]) == ("samples", 810, "slower")
    rows = [(row["symbol"], row["self"]["percent"], row["self"]["verdict"]) for row in result["functions"]]
    assert rows[:4] == [
        ("grows", 100, "slower"),
        ("goes", -100, "faster"),
        ('"new"', None, "slower"),
        ("same", 1, "noise"),
    ]
    assert result["functions"][4]["total"]["new"] == 3310
