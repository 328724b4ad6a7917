"""The flags that `report` and `script` share with perf, each beside perf on one built recording."""

import functools
import json
import re
import struct
from pathlib import Path

import perfdata
import pytest
from perfdata import CALLCHAIN, ID, SAMPLE_ID_ALL, USER, USUAL, attr, chain, record, words
from tools import perf, program, ringside

BASE, NOWHERE, SECOND = 0x100000, 0x999000, 10**9
FLAGS = SAMPLE_ID_ALL | 1 << 20  # exclude_guest, without which perf adds :HG to a name
TOTAL = "_ZN4shop5totalIilEEvv"

# The process, the stack from its root, the samples and their period. No two sums are equal, so the order is certain.
STACKS = [
    (7, "main serve parse copy", 13, 1000),
    (7, "main serve parse", 7, 1010),
    (7, "main serve copy", 5, 1100),
    (7, "main render parse copy", 3, 1200),
    (7, "main render", 2, 2350),
    (7, "main serve", 1, 430),
    (8, "main", 1, 770),
    (8, "main render", 1, 250),
    (8, "main render copy", 4, 650),
]
UNRESOLVED = [(7, "main serve ?", 2, 1500), (7, "main ? render", 1, 310)]


@functools.lru_cache(maxsize=None)
def binary():
    path = program("till.cpp", compiler="g++")
    addresses = {name: BASE + address + 2 for name, address in perfdata.symbols(path).items()}
    return {**addresses, "?": NOWHERE}, [perfdata.map_binary(pid, path, BASE) for pid in (7, 8)]


def hits(stacks):
    """The process, the addresses from the leaf, the time and the period of each sample."""
    at, time = binary()[0], 5 * SECOND
    for pid, names, count, period in stacks:
        for _ in range(count):
            time += period * 1237
            yield pid, [at[name] for name in reversed(names.split())], time, period


def build(stacks=STACKS):
    samples = [
        perfdata.sample(pid, frames[0], time, chain(*frames), period=period)
        for pid, frames, time, period in hits(stacks)
    ]
    times = [time for _, _, time, _ in hits(stacks)]
    features = {3: struct.pack("I", 8) + b"far-off\0", 21: words(times[0], times[-1])}
    names = [perfdata.comm(7, "server", SECOND), perfdata.comm(8, "a,b", SECOND + 5000)]
    perfdata.write([*names, *binary()[1], *samples], attr(USUAL | CALLCHAIN, FLAGS), features=features)


def lines_of(text):
    """perf pads the ends of lines, and has remarks of its own around the tables."""
    # perf never initialises the symbol that stands for the remaining branches, so it is sometimes "inlined".
    lines = (line.rstrip().replace("[...] (inlined)", "[...]") for line in text.splitlines())
    remarks = r"#$|# (To display|Total Lost|\(Tip|\(Cannot load tips)"
    kept = "\n".join(re.sub(r"^(# Samples: \d+) +", r"\1 ", line) for line in lines if not re.match(remarks, line))
    return kept.strip("\n").splitlines()


def reports(flags):
    """perf draws trees unless it is told not to."""
    arguments = ["report", "--stdio", "--no-inline", *flags.split()]
    trees = [] if re.search("(^| )(-g|-G|--inverted|--call-graph)", flags) else ["-g", "none"]
    return lines_of(ringside(*arguments).stdout), lines_of(perf(*arguments, *trees).stdout)


@pytest.mark.parametrize(
    "flags",
    [
        "-F sample,sym,period,overhead",
        "--fields overhead_children,overhead,comm,sym",
        "-F sym,overhead -s comm",
        "-F pid,sym --no-children",
        "-F overhead_children,sym --no-children",
        "-F overhead --no-children",
        "-F +period,pid -s sym",
        "-s sym,period,sample",
        "-s +pid --no-children",
        "--show-total-period -n",
        "-t , -n --show-total-period",
        "--field-separator :: -s pid,sym",
        "-q",
        "--quiet -t ; -F period,sym",
        "--hierarchy -n",
        "--hierarchy -s pid,sym --show-total-period",
        "--hierarchy -s {comm,dso},sym",
        "--hierarchy -s sym,comm -t ,",
        "--hierarchy --percent-limit 60",
        "--hierarchy -g graph",
        "--hierarchy -q -g folded --no-children",
        "--no-children -s comm,sym -c server,other --percentage relative",
        "-q --no-children -s comm,sym -c server,other --percentage absolute",
        "--no-children -G",
        "--no-children --inverted -g callee",
        "-g folded",
        "-g folded,0,callee,count --no-children",
        "--call-graph fo,10,2,period -t ,",
        "-g flat",
        "-g flat,0.5,1,count --no-children",
        "-g fractal",
        "-g fractal --no-children",
        "-g fractal,25,caller --no-children",
        "-g fractal,25,count --no-children",
        "-g fractal,0,1,period --no-children -s dso",
        "-g graph,0,2,callee,count --no-children -s dso",
        "--max-stack 2",
        "--max-stack 2 -g callee --no-children",
        "--max-stack 3 -g folded,caller",
        "--max-stack 0 -g",
    ],
)
def test_a_report_is_perfs(flags):
    build()
    ours, theirs = reports(flags)
    assert ours == theirs and len(ours) >= 4


def test_quiet_drops_warnings_and_keeps_errors():
    build()
    assert ringside("report", "-c", "nobody").stderr and not ringside("report", "-q", "-c", "nobody").stderr
    assert "nowhere" in ringside("report", "-q", "-i", "nowhere", status=1).stderr


@pytest.mark.parametrize(
    "flags", ["-U -n", "--hide-unresolved -g folded --no-children", "-qU -c server,other --no-children"]
)
def test_what_is_unresolved_is_hidden_as_by_perf(flags):
    build(STACKS + UNRESOLVED)
    ours, theirs = reports(f"{flags} -s comm,sym")
    assert ours == theirs and "0x" in ringside("report").stdout


def test_a_branch_is_hidden_if_either_end_is_unresolved():
    at, maps = binary()
    branches = words(2, at["parse"], at["main"], 1, NOWHERE, at["parse"], 2)
    perfdata.write([*maps, perfdata.sample(7, at["main"], 1, branches)], attr(USUAL | 1 << 11, branch_type=8))
    ours, theirs = reports("-q -b -U -s symbol_from,symbol_to")
    assert [line.split()[:5] for line in ours + theirs] == ["100.00% [.] parse [.] main".split()] * 2


@pytest.mark.parametrize("key", ["srcline", "address"])
def test_frames_are_told_apart_by_line_or_address(key):
    at, maps = binary()
    leaves = [at["parse"], at["parse"], at["parse"] + 1]
    samples = [perfdata.sample(7, ip, time, chain(ip, at["serve"])) for time, ip in enumerate(leaves, 1)]
    perfdata.write([*maps, *samples], attr(USUAL | CALLCHAIN, FLAGS))
    ours, theirs = reports(f"-q -s sym --no-children -g folded,{key},count")
    assert ours == theirs and len(ours) == (2 if key == "srcline" else 3)
    assert re.fullmatch(r"\d parse till.cpp:\d+;serve till.cpp:\d+", ours[1])


def build_events(with_group):
    """Three events, of which the first two may be a group."""
    events = [attr(USUAL | ID | CALLCHAIN, FLAGS & ~SAMPLE_ID_ALL, config) for config in range(3)]
    records = [perfdata.comm(7, "server", None), perfdata.comm(8, "a,b", None), *binary()[1]]
    for number, stacks in enumerate([STACKS[:5], STACKS[2:], STACKS[1:4]], 1):
        for pid, frames, time, period in hits(stacks):
            body = words(frames[0]) + struct.pack("ii", pid, pid) + words(time, number, period) + chain(*frames)
            records.append(record(9, body, USER))
    group = {17: struct.pack("II16sII", 1, 16, b"{anon_group}", 0, 2)}
    perfdata.write(records, events, features=group if with_group else None)


@pytest.mark.parametrize("with_group", [False, True])
@pytest.mark.parametrize("flags", ["-n --show-total-period", "--no-children -t , -g folded", "--hierarchy"])
def test_events_stand_side_by_side_as_in_perf(with_group, flags):
    build_events(with_group)
    ours, theirs = ([line for line in lines if line] for lines in reports(f"--group -s comm,sym {flags}"))
    assert ours == theirs and sum("# Samples" in line for line in ours) == 1 + with_group


@pytest.mark.parametrize(
    "flags",
    [
        "--reltime",
        "--reltime --ns --tid 8",
        "--reltime --time 0.01,0.03",
        "--reltime --show-task-events -G",
        "--deltatime",
        "--deltatime --ns -F time,sym,ip -S parse -G",
        "--max-stack 2",
        "--max-stack 0",
    ],
)
def test_a_script_is_perfs(flags):
    build()
    ours, theirs = (tool("script", "--no-inline", *flags.split()).stdout for tool in (ringside, perf))
    assert ours == theirs and ours.count("\n") > 5


@pytest.mark.threaded
def test_relative_times_carry_over_from_batch_to_batch():
    count = 60_000
    samples = (perfdata.sample(7, 1, SECOND + 3000 * i) + perfdata.ROUND * (i % 500 == 0) for i in range(count))
    perfdata.write(samples)
    times = {
        flag: ringside("script", "-F", "time", flag, "--jobs", 4).stdout.split()
        for flag in ("--reltime", "--deltatime")
    }
    assert times["--reltime"] == [f"0.{3 * i:06}:" for i in range(count)]
    assert times["--deltatime"] == ["0.000000:"] + ["0.000003:"] * (count - 1)


def test_script_prints_only_the_header():
    build()
    ours, theirs = (tool("script", "--header-only").stdout.splitlines() for tool in (ringside, perf))
    assert all(line.startswith("#") for line in ours + theirs)
    for name in "hostname", "time of first sample", "time of last sample":
        (line,) = (line for line in theirs if line.startswith(f"# {name} :"))
        assert line in ours


def test_names_stay_mangled_as_in_perf():
    build([(7, f"main {TOTAL}", 2, 1000), (7, "main", 1, 500)])
    ours, theirs = reports("--no-demangle -s comm,sym -g folded")
    assert ours == theirs and f"80.00% main;{TOTAL}" in ours
    ours, theirs = (tool("script", "--no-demangle", "--no-inline").stdout for tool in (ringside, perf))
    assert ours == theirs and TOTAL in ours
    assert "_ZN4shop4Till5roundEi+0x2 (inlined)" in ringside("script", "--no-demangle").stdout
    assert "[.] main" in ringside("report", "--no-demangle", "--callers", TOTAL).stdout
    assert "shop::total<int, long>" in ringside("report", "--no-demangle", "--demangle").stdout


def test_a_name_cannot_pass_for_two_columns_or_frames():
    Path("text").write_text("job 1 1.0: 1 cycles:\n\t10 f<[u8; 4], é> (/bin/job)\n\t20 main (/bin/job)\n\n")
    flags = ["report", "-i", "text", "-q", "--no-children", "-s", "sym", "-g", "folded"]
    assert ringside(*flags).stdout.splitlines()[1] == "100.00% f<[u8: 4], é>;main"
    assert ringside(*flags, "-t", "é").stdout.splitlines()[:2] == [
        " 100.00%é[.] f<[u8; 4], .>",
        "100.00% f<[u8; 4], .>émain",
    ]


def test_the_filters_of_the_table_apply_to_its_other_forms():
    build(STACKS + UNRESOLVED)
    (event,) = json.loads(ringside("report", "--json", "-U", "--tid", 8, "--percentage", "relative").stdout)["events"]
    assert [row["self"]["percent"] for row in event["rows"]] == [71.8232, 21.2707, 6.9061]
    callers = json.loads(ringside("report", "--json", "--callers", "parse", "--max-stack", 2).stdout)["events"][0]
    assert [(row["symbol"], row["total"]["samples"]) for row in callers["callers"]] == [("serve", 7)]


@pytest.mark.parametrize(
    "arguments, words",
    [
        ("report -F overhead_sys", "overhead_sys"),
        ("report -F +", "sort key"),
        ("report -s overhead", "--sort needs a key"),
        ("report -t .", "-t needs a separator"),
        ("report --hierarchy -F sym", "--hierarchy does not go with --fields"),
        ("report --json --group", "--json does not go with --group"),
        ("report --tasks -t ,", "--tasks does not go with --field-separator"),
        ("report --stats -U", "--hide-unresolved"),
        ("report --percentage some", "relative or absolute"),
        ("report -g graph,1,2,3", "-g 3"),
        ("report --max-stack -1", "--max-stack"),
        ("script --reltime --deltatime", "--reltime does not go with --deltatime"),
        ("script --header-only --reltime", "--reltime"),
    ],
)
def test_what_does_not_go_together_is_refused_by_name(arguments, words):
    perfdata.write([perfdata.sample(1, 1, 1)])
    done = ringside(*arguments.split(), status=None)
    assert done.returncode in (1, 2) and words in done.stderr and not done.stdout
