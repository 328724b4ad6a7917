"""The fields of tracepoints and probes, as the keys of a report and as the weight of every view."""

import json
import re
from pathlib import Path

import flames
import perfdata
import pytest
import tracedata
from tools import counts, folded, needs_root, perf, record, ringside, squeezed
from tracedata import hit

WAKINGS = [("web server", 10), ("db", 9), ("web server", 10), ("db", 100), ("\x1b[2J", -2), ("db", -30), ("db", 9)]


def build(path="perf.data", scale=1, period=1):
    wakings = (
        hit("sched_waking", i, task=7 + i % 2, comm=comm, prio=prio * scale) for i, (comm, prio) in enumerate(WAKINGS)
    )
    names = [tracedata.comm(7, "even"), tracedata.comm(8, "odd")]
    Path(path).write_bytes(tracedata.stream([*names, hit("cpu_idle", 0, state=2**32 - 1), *wakings], period=period))


def rows(*arguments):
    return squeezed(ringside("report", "-q", *arguments).stdout.strip("\n"))


def test_rows_are_grouped_by_strings_and_numbers():
    build()
    assert counts("field:comm") == {"db": 4, "web server": 2, r"\x1b[2J": 1}
    assert counts("comm,field:prio", "--tid", 8) == {"odd 9": 1, "odd 100": 1, "odd -30": 1}
    assert counts("field:state,field:target_cpu") == {"4294967295 [none]": 1, "[none] 0": 7}
    assert rows("-F", "field:prio,sample") == ["-30 1", "-2 1", "9 2", "10 2", "100 1"]
    assert rows("--hierarchy", "-s", "field:comm,field:prio")[:3] == ["57.14% db", "28.57% 9", "14.29% -30"]


def test_json_has_the_values_themselves():
    build()
    (event,) = json.loads(ringside("report", "--json", "-s", "field:prio,field:comm").stdout)["events"]
    assert {(row["field:comm"], row["field:prio"]) for row in event["rows"]} == set(WAKINGS)


def test_the_same_field_of_several_inputs_adds_up():
    build("a.data")
    build("b.data", scale=2)
    assert rows("-i", "a.data", "-i", "b.data", "-F", "period,field:comm", "--weight", "field:prio") == [
        "354 db",
        "60 web server",
        r"0 \x1b[2J",
    ]


def test_every_view_has_the_same_weights():
    build()
    weight = ["--weight", "field:prio"]
    done = ringside("report", "-s", "comm", *weight)
    assert squeezed(done.stdout) == [
        "sched:sched_waking: 7 samples, whose prio adds up to 138",
        "Self Command",
        "79.0% 109 odd",
        "21.0% 29 even",
    ]
    assert "samples whose prio is negative weigh nothing" in done.stderr
    assert rows("-s", "comm", "--tid", 7, *weight) == ["21.01% even"]
    assert {stack.split(";")[0]: count for stack, count in folded(*weight).items()} == {"odd": 109, "even": 29}
    lines = ringside("export", "--format", "jsonl", *weight).stdout.splitlines()
    assert sorted(json.loads(line)["period"] for line in lines) == [29, 109]
    ringside("export", "--format", "pprof", "-o", "weights.pb.gz", *weight)
    assert sorted(folded("-i", "weights.pb.gz", "--weight", "period").values()) == [29, 109]
    ringside("flame", *weight)
    page = flames.page_data()
    assert page["weight"] == "prio" and sorted(flames.page_stacks(page).values()) == [29, 109]
    build("twice.data", scale=2)
    assert "Total  138 to 276: +138 (+100.0%)" in ringside("diff", "perf.data", "twice.data", *weight).stdout


def test_a_few_heavy_samples_are_noise_and_many_light_ones_are_not():
    def write(path, weights):
        hits = (hit("sched_waking", i, prio=weight) for i, weight in enumerate(weights))
        Path(path).write_bytes(tracedata.stream(hits))

    def total_change(old, new):
        write("old.data", old)
        write("new.data", new)
        text = ringside("diff", "--json", "--weight", "field:prio", "old.data", "new.data").stdout
        total = json.loads(text)["total"]
        return total["change"], total["noise"], total["verdict"]

    # Twice the root of the sum of the squares.
    assert total_change([3] * 400, [4] * 400) == (400, 200, "more")
    assert total_change([1] * 400 + [10**6] * 4, [1] * 400 + [10**6] * 5) == (10**6, 6 * 10**6, "noise")


def test_a_sample_that_stands_for_several_hits_weighs_as_much_as_those():
    build(period=10)
    assert sum(folded("--weight", "field:prio").values()) == 1380


@needs_root
def test_the_bytes_of_a_real_program_by_size_and_by_stack():
    copy = "dd if=/dev/zero of=/dev/null status=none"
    copies = f"{copy} bs=777 count=5; {copy} bs=10000 count=3"
    record("-g", "-e", "syscalls:sys_enter_write", "--", "sh", "-c", copies)
    assert counts("field:count") == {"777": 5, "10000": 3}
    theirs = perf("report", "--stdio", "-q", "-g", "none", "--no-children", "-n", "-s", "count").stdout
    assert [(int(n), int(size, 0)) for _, n, size in map(str.split, theirs.strip().splitlines())] == [
        (5, 777),
        (3, 10000),
    ]
    assert all(re.fullmatch("0x[0-9a-f]+", address) for address in counts("field:buf"))
    stacks = folded("--weight", "field:count")
    assert sum(stacks.values()) == 33885 and all(re.match(r"dd;.*write", stack) for stack in stacks)


@pytest.mark.parametrize(
    "arguments, words",
    [
        (
            "report -s field:size",
            "none of its events has a field 'size'\n  these are: caller_offs, parent_offs, state,",
        ),
        ("report -s field:", "'field:'"),
        ("report -s prio", "field:NAME"),
        ("report -s field:a,field:b,field:c,field:d,field:e", "at most 4 fields"),
        ("report --weight prio", "--weight takes field:NAME"),
        ("report --weight field:comm", "in sched:sched_waking it is not a number"),
        ("report --weight field:prio --tasks", "--tasks does not go with --weight"),
        ("flame --weight field:prio -e power:cpu_idle", "power:cpu_idle has no field 'prio'"),
        ("export --weight field:prio --format trace", "summed by stack"),
        ("report -i plain.data -s field:prio", "plain.data: it has no tracepoint or probe"),
        ("report -i stacks --weight field:prio", "stacks: fields are read only from perf.data"),
    ],
)
def test_a_field_that_cannot_be_used_is_refused_by_name(arguments, words):
    build()
    perfdata.write([perfdata.sample(1, 1, 1)], path="plain.data")
    Path("stacks").write_text("a;b 1\n")
    done = ringside(*arguments.split(), status=None)
    assert done.returncode in (1, 2) and words in done.stderr and not done.stdout
