"""What `report` and `export` make of samples."""

import os
import re
from pathlib import Path

import perfdata
import pytest
from perfdata import ADDR, BRANCH_STACK, DATA_SRC, USUAL, attr, sample, words
from tools import FRAME_POINTERS, counts, folded, on_terminal, perf, perf_record, program, record, ringside, run
from tools import squeezed, table

STACKS = "a;b;c 50\na;b;b;b;d 30\na;e;c 19\na;e 1\n"


def on_stacks(*arguments):
    lines = ringside("report", "-i", "-", *arguments, input=STACKS.encode()).stdout.splitlines()
    return [line.rstrip() for line in lines if not line.startswith("#")]


@pytest.mark.parametrize("flags", ["", "-g", "-g -z", "-g --threads", "--call-graph dwarf,512", "-g -o -"])
def test_counts_equal_perfs_on_its_files(flags):
    busy = f"{program('split.c', *FRAME_POINTERS)} & {program('library_user.cpp', compiler='g++')}; wait"
    done = perf_record(*flags.split(), "--", "sh", "-c", f"{busy}; dd if=/dev/zero of=/dev/null count=99999")
    source = dict(input=done.raw) if "-o" in flags else {}
    arguments = ["report", "--stdio", "-n", "--no-children", "-g", "none", "--no-inline", "--sort", "comm,dso,sym"]
    ours, theirs = (table(tool(*arguments, **source).stdout) for tool in (ringside, perf))
    # Where a binary is stripped, perf has an address and we have an unwind range. It calls some stubs _init.
    named = {row: count for row, count in theirs.items() if not re.search(r"\] (0x|0000|_init$)|@plt", row)}
    # A perf that demangles with libstdc++ adds parameters, which we leave out.
    if with_parameters := named.get("library_user library_user [.] shop::Till<int, long>::total(double)"):
        named = {row: count for row, count in named.items() if "(" not in row}
        named["library_user library_user [.] shop::Till<int, long>::total"] = with_parameters
    assert {row: ours[row] for row in named} == named
    assert sum(ours.values()) == sum(theirs.values()) and len(named) > 5
    assert ours["library_user library_user [.] shop::Till<int, long>::total"] > 100


def test_totals_equal_perfs():
    perf_record("-e", "cpu-clock:u", "-g", "--", program("awkward.c", *FRAME_POINTERS), "deep", 20)
    arguments = ["report", "--stdio", "--children", "-g", "none", "--no-inline", "--sort", "sym"]
    rows = r"^.*\] (?:main|run|recurse|leaf)\b"
    ours, theirs = (sorted(squeezed("\n".join(re.findall(rows, t(*arguments).stdout, re.M)))) for t in (ringside, perf))
    assert ours == theirs and len(ours) == 4


def test_recursion_counts_once_towards_a_total():
    assert squeezed("\n".join(on_stacks("--children", "-n"))) == [
        "100.00% 0.00% 0 [.] a",
        "80.00% 0.00% 0 [.] b",
        "69.00% 69.00% 69 [.] c",
        "30.00% 30.00% 30 [.] d",
        "20.00% 1.00% 1 [.] e",
    ]


def test_caller_trees_run_down_and_are_pruned():
    assert on_stacks("--children", "-g", "caller,25", "--percent-limit", 90) == [
        "   100.00%     0.00%  [.] a",
        "            |",
        "            ---a",
        "               |",
        "                --80.00%--b",
        "                          |",
        "                          |--50.00%--c",
        "                          |",
        "                           --30.00%--b",
        "                                     b",
        "                                     d",
        "",
    ]


def test_callee_trees_run_up():
    assert on_stacks("--no-children", "-g", "callee", "--symbols", "c") == [
        "    69.00%  [.] c",
        "            |",
        "            ---c",
        "               |",
        "               |--50.00%--b",
        "               |          a",
        "               |",
        "                --19.00%--e",
        "                          a",
        "",
    ]


def test_a_function_that_also_calls_others_has_the_tree_of_its_own_samples():
    stacks = b"a;b;c 5\na;b 3\nd;b;e 1\nd;b 1\n"
    text = ringside("report", "-i", "-", "--no-children", "-g", "--jobs", 1, input=stacks).stdout
    tree = text[text.index("[.] b") : text.index("[.] e")]
    assert re.findall(r"--([\d.]+%--\w)", tree) == ["30.00%--a", "10.00%--d"]


def test_trees_are_pruned_at_half_a_percent():
    text = ringside("report", "-i", "-", "--children", "-g", input=b"a;b 991\na;kept 5\na;cut 4\n").stdout
    assert "--0.50%--kept" in text and "--cut" not in text


@pytest.mark.threaded
def test_any_number_of_jobs_gives_the_same_output():
    record("-F", 20000, "--call-graph", "unwind,8192", "--", program("crowd.c"), 60)
    for command in ["report", "--children", "-g"], ["export"], ["script"], ["report", "--sort", "tid,srcline"]:
        assert len({ringside(*command, "--jobs", jobs).stdout for jobs in (1, 2, 7)}) == 1


@pytest.mark.threaded
def test_filters_agree_with_the_samples_themselves():
    record("--", "sh", "-c", f"{program('split.c')} & {program('crowd.c')} 3 x; wait")
    lines = ringside("script", "-G", "--ns", "-F", "comm,pid,tid,cpu,time,ip,sym,dso").stdout.splitlines()
    rows = [line.split() for line in lines]
    pid, tid = next(row[1] for row in rows if row[0] == "x").split("/")
    first, last = rows[20][3][:-1], rows[80][3][:-1]
    for flags, test in [
        (["--comms", "x,sh"], lambda row: row[0] in ("x", "sh")),
        (["--dsos", "split"], lambda row: row[-1].endswith("/split)")),
        (["--symbols", "render,work"], lambda row: row[5] in ("render", "work")),
        (["--pid", pid], lambda row: row[1].startswith(f"{pid}/")),
        (["--tid", tid], lambda row: row[1].endswith(f"/{tid}")),
        (["--cpu", int(rows[0][2][1:-1])], lambda row: row[2] == rows[0][2]),
        (["--time", f"{first},{last}"], lambda row: float(first) <= float(row[3][:-1]) <= float(last)),
    ]:
        expected = sum(map(test, rows))
        assert sum(counts("symbol", *flags).values()) == sum(folded(*flags).values()) == expected > 0
        assert len(ringside("script", "-F", "tid", *flags).stdout.splitlines()) == expected
    assert sum(sum(folded("--time", f"50%/{half}").values()) for half in (1, 2)) == len(rows)
    assert "no sample matches" in ringside("report", "--comms", "nobody").stderr


def test_the_default_table_fits_the_terminal_and_says_what_it_left_out():
    Path("many").write_text("".join(f"main;a_long_name_{'x' * i}_{i} {i + 1}\n" for i in range(200)))
    lines = on_terminal("report", "-i", "many", columns=60, lines=20).splitlines()
    assert len(lines) < 20 and max(map(len, lines)) <= 60
    assert lines[1].split()[:2] == ["Self", "Total"] and lines[2].endswith("x_199") and "more rows" in lines[-1]
    assert len(counts("symbol", "-i", "many")) == 200


@pytest.mark.statistical
def test_each_event_has_its_own_table_and_export_takes_one():
    record("-e", "cpu-clock,faults/period=1/", "--", program("split.c"), 100)
    assert len(re.findall(r"^\S+: [\d,]+ samples", ringside("report").stdout, re.M)) == 2
    assert "--event chooses another: faults" in ringside("export").stderr
    assert sum(folded("--weight", "period").values()) == pytest.approx(1e8, rel=0.2)
    assert "no event 'cs'" in ringside("export", "--event", "cs", status=1).stderr


def test_names_cannot_break_lines_or_fields():
    for name, shown in [("[ET_NET 0]", "[ET_NET 0]"), ("a;b\n\x1b[31m", r"a:b\x0a\x1b[31m")]:
        record("--", program("crowd.c"), 2, name)
        assert any(stack.startswith(f"{shown};") and ";work" in stack for stack in folded())
        assert "\x1b" not in ringside("report").stdout + ringside("script", "--show-task-events").stdout


def test_branches_are_counted_by_source_target_and_prediction():
    binary = program("split.c")
    at = {name: 0x10000 + address for name, address in perfdata.symbols(binary).items()}
    branches = words(2, at["parse"] + 9, at["main"] + 9, 1, at["main"] + 4, at["parse"], 2)
    records = [perfdata.map_binary(1, binary, 0x10000), *(sample(1, at["main"], i, branches) for i in (1, 2, 3))]
    perfdata.write(records, attr(USUAL | BRANCH_STACK, branch_type=8))
    assert counts("symbol_from,symbol_to,mispredict") == {"[.] parse [.] main Y": 3, "[.] main [.] parse N": 3}


def test_a_branch_record_of_calls_is_a_stack():
    binary = program("split.c")
    at = {name: 0x10000 + address for name, address in perfdata.symbols(binary).items()}
    calls = words(2, at["main"] + 4, at["parse"], 0, at["_start"] + 4, at["main"], 0)
    records = [perfdata.comm(1, "p"), perfdata.map_binary(1, binary, 0x10000), sample(1, at["parse"] + 1, 1, calls)]
    perfdata.write(records, attr(USUAL | BRANCH_STACK, branch_type=1 | 1 << 11))
    assert folded("--no-inline") == {"p;_start;main;parse": 1}


def test_memory_levels_are_counted():
    hit, miss = (0x8 | 0x2) << 5, (0x40 | 0x4) << 5
    records = [perfdata.record(9, words(1, 1, 1, 0x99, 10, source), 2) for source in (hit, hit, miss)]
    perfdata.write(records, attr(USUAL | ADDR | DATA_SRC))
    assert counts("mem") == {"L1 hit": 2, "L3 miss": 1}


def test_the_header_says_how_it_was_recorded():
    record("-F", 123, "--", "true")
    text = ringside("report", "--header-only").stdout
    assert f"# hostname : {os.uname().nodename}\n" in text and "-F 123 -- true" in text and "freq = 123" in text


@pytest.mark.parametrize(
    "arguments, words",
    [
        ("report --gtk", "--gtk"),
        ("report --sort parent", "'parent'"),
        ("report --sort symbol_from", "record with -b"),
        ("report -g branch", "branch"),
        ("report -g caller", "needs call stacks"),
        ("report --cpu 0", "--cpu"),
        ("report --time 5,1", "--time"),
        ("report --jobs 0", "--jobs"),
        ("report --kallsyms nowhere", "nowhere"),
        ("report -i nowhere", "nowhere"),
        ("report other.data", "other.data"),
        ("export --format svg", "svg"),
        ("export -o perf.data", "over the input"),
        ("script -F +brstack", "brstack"),
        ("script -F insn", "insn"),
        ("frobnicate", "frobnicate"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(arguments, words):
    perfdata.write([sample(1, 1, 1)])
    done = ringside(*arguments.split(), status=None)
    assert done.returncode in (1, 2) and words in done.stderr and not done.stdout


def test_a_full_output_is_an_error():
    perfdata.write([sample(1, 1, 1)])
    for command in "report", "script", "export":
        assert "No space left" in run("sh", "-c", f"ringside {command} >/dev/full", status=1).stderr


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_columns_line_up_with_wide_and_combining_characters(locale):
    widths = {"plain": 5, "解析器": 6, "cafe\u0301": 4}
    Path("text").write_text("".join(f"{name} 1 1.0: 1 cycles: 10 work (/bin/job)\n" for name in widths))
    text = ringside(
        "report", "-i", "text", "--stdio", "--sort", "comm,dso", env={**os.environ, "LC_ALL": locale}
    ).stdout
    assert len({width + len(re.search(f"{name}( +)job", text)[1]) for name, width in widths.items()}) == 1
