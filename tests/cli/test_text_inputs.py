"""`perf script` text in all its shapes, folded stacks and bpftrace's maps."""

import gzip
import re
import zlib
from collections import Counter
from pathlib import Path

import pytest
from tools import FRAME_POINTERS, counts, folded, needs_root, parse_folded, perf, perf_record, program, ringside

STACK = "\t            1155 spin+0xc (/opt/app)\n\t            11c0 main+0x30 (/opt/app)\n"
PLACE = "             1155 spin+0xc (/opt/app)"


def export(text, *arguments, **options):
    return ringside("export", "-i", "-", *arguments, input=text.encode(), **options)


def stacks(text, *arguments):
    done = export(text, *arguments)
    assert done.stderr == ""
    return parse_folded(done.stdout)


def stacked(name="app", rest="    250000 cpu-clock:u: ", stack=STACK, after=""):
    return f"{name}  4100 [001]    50.001000: {rest}\n{stack}{after}\n"


def flat(name="app", rest=f"    250000 cpu-clock:u: {PLACE}"):
    return f"{name:>16}  4100 [001]    50.001000: {rest}\n"


NAMES = ["worker 12", "io 7 [001]", "a: b", "pool 1/2", "#1", "# 1", "GC 1.0:", "job 7 2.5: run", "1.000000: x"]
NAMES += ["add 1", "0x1/0x2", "PERF_RECORD_X", "|1", "a;b 3", "@[", "two\nlines", "ended\n", "a\n\nb", "x.c:1"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("sample, frames", [(stacked, "main;spin"), (flat, "spin")])
def test_a_thread_may_have_any_name(name, sample, frames):
    shown = name.replace("\n", r"\x0a").replace(";", ":")
    assert stacks(sample() + sample(name) * 2) == {f"app;{frames}": 1, f"{shown};{frames}": 2}
    assert stacks(sample(name) * 2 + sample()) == {f"app;{frames}": 1, f"{shown};{frames}": 2}


PAYLOADS = ["two\nlines", "blank\n\nline", "end\n", "x\n\tadd 1 2", "x\n12.345: [GC pause]", "x\n# note", "x\n10 f"]
PAYLOADS += ["x\n  a.c:12\ny", "x 0x10/0x20 y", "work ffff888100abcdef function", "x\nPERF_RECORD_"]
PAYLOADS += [f"x{12345678:20}\n\n\ty"]


@pytest.mark.parametrize("payload", PAYLOADS)
def test_a_payload_may_hold_anything(payload):
    rest = f"task:task_rename: newcomm={payload} oom_score_adj=0"
    assert stacks(stacked(rest=rest) * 3) == {"app;main;spin": 3}
    assert stacks(flat(rest=rest) * 3) == {"app;[unknown]": 3}
    assert stacks(flat(rest=rest + PLACE) * 3) == {"app;spin": 3}
    printed = ringside("script", "-F", "trace", input=flat(rest=rest).encode()).stdout
    assert printed.encode().decode("unicode_escape") == f"newcomm={payload} oom_score_adj=0\n"


@pytest.mark.parametrize("line", ["\tbeef x (y)", "# ===="])
def test_a_payload_may_hold_a_line_like_one_of_perfs(line):
    text = stacked(rest=f"syscalls:sys_enter_write: fd: 1, buf: x\n{line}\n")
    assert stacks(text * 3) == {"app;main;spin": 3}


@pytest.mark.parametrize(
    "line, expected",
    [
        ("25844 cpu-clock: ", "[unknown]"),
        (f"             app U        50.001000: cpu-clock: {PLACE}", "app;spin"),
        (f"           app U    50.001000: cpu-clock: {PLACE}", "app U;spin"),
        ("              dd 25844     500000 cpu-clock: ", "dd;[unknown]"),
        ("  4100 50.001000: cpu-clock:                0      1e05080021 |OP N/A|LVL N/A|SNP N/A", "[unknown]"),
        (flat(rest=f"1 cycles:u: {PLACE} add+0x10/add+0x0/P/X/-/1/COND/- ").rstrip("\n"), "app;spin"),
    ],
)
def test_no_other_field_is_taken_for_a_function(line, expected):
    assert stacks(f"{line}\n" * 4) == {expected: 4}


@pytest.mark.parametrize(
    "text, expected",
    [
        ("main;worker 1 30\nmain;worker 2 10\n", {"main;worker 1": 30, "main;worker 2": 10}),
        ("Attaching debugger probe;f 5\n", {"Attaching debugger probe;f": 5}),
        ("    a_very_long_function_name    5\n   main 4\n", {"a_very_long_function_name": 5, "main": 4}),
        (" 3 \nmain 5\n", {"[unknown]": 3, "main": 5}),
        ("@[\n    vfs_read+12\n, \n    read+8\n    0xffff9a3c7780\n]: 3\n", {"[unknown];read;vfs_read": 3}),
        ("@[\n\tffff9a3c7780 read+8 (/lib/libc.so.6)\n\taaaabbbbcccc main+20 (/app)\n]: 3\n", {"main;read": 3}),
    ],
)
def test_stacks_that_resemble_another_dialect(text, expected):
    assert stacks(text) == expected


def test_gos_text_profiles_are_refused_with_a_way_to_convert_them():
    assert "go tool pprof -proto" in export("heap profile: 1: 8 [9: 72] @ heap/8192\n", status=1).stderr


def test_a_payloads_first_label_is_no_event():
    text = flat(rest="fd: 0x00000001, count: 0x00000008") + flat(rest="clockid: 0x00000001")
    assert stacks(text) == {"app;[unknown]": 2}


def test_a_table_that_a_program_writes_is_not_an_address():
    assert stacks(flat(rest=f"s:e: data=total\n{12:20} apples") * 2) == {"app;[unknown]": 2}


@pytest.mark.threaded
@pytest.mark.parametrize("sample, frames", [(stacked, "main;spin"), (flat, "[unknown]")])
def test_blocks_end_between_samples(sample, frames):
    text = "".join(sample("a\nb", f"s:e: x={payload} y") for payload in PAYLOADS) * 2000
    assert stacks(text, "--jobs", "3") == {rf"a\x0ab;{frames}": 2000 * len(PAYLOADS)}


TRAILERS = [" ABI:2    AX:0x1    BX:0x2 ", " ilen: 3 insn: 48 89 e5", "\t\tmovq %rsp, %rbp", "         1a2b3c4"]
TRAILERS += ["               0 N/A 4K", " 2M", " 0x10/0x20/P/-/-/0/  0x30/0x40/M/-/-/0/ ", " \t IPC: 0.50 (1/2) "]
TRAILERS += [" 0x10/0x20/P/-/-/0/ \n\tspin+4:\n\t0000000000001155\tinsn: 90 \t# PRED\n\t... not reaching sample ..."]

TRAILERS += [" 0x10 (/opt/app)/0x20 ([unknown])/P/-/-/0//- "]


@pytest.mark.parametrize("trailer", TRAILERS)
def test_fields_after_the_place_are_no_part_of_a_name(trailer):
    assert stacks(stacked(after=trailer) * 2) == {"app;main;spin": 2}
    for place in PLACE, PLACE.split("+")[0], PLACE + "\n  work.c:12":
        assert stacks(flat(rest=f"    250000 cpu-clock:u: {place}{trailer}") * 2) == {"app;spin": 2}


def test_branches_by_name_follow_the_place_without_a_blank():
    rest, branches = "    250000 cpu-clock:u: ", "f+0x1{0}/g+0x2{0}/P/-/-/0//- [unknown]{0}/f+0x0{0}/M/-/-/0//- "
    assert stacks(stacked(after=branches.format(" (/opt/app)")) * 2) == {"app;main;spin": 2}
    assert stacks(flat(rest=rest + PLACE + branches.format(" (/opt/app)"))) == {"app;spin": 1}
    assert stacks(flat(rest=rest + PLACE.split(" (")[0] + branches.format(""))) == {"app;spin": 1}
    assert stacks(flat(rest=rest + PLACE.split("+")[0] + branches.format(""))) == {"app;[unknown]": 1}


def test_lines_that_are_not_samples():
    others = [
        "app  4100 [001]    50.000000: PERF_RECORD_NAMESPACES 1/1 - nr_namespaces: 7\n\t\t[0/net: 4/0xf0000000]\n",
        "PERF_RECORD_FINISHED_ROUND\n",
        "|12       \tsum += i; // 1.5: more\n",
        "app  4100 [001]    50.000000: \tmetric:     0.53  insn per cycle\n",
    ]
    assert stacks("".join(stacked() + line for line in others)) == {"app;main;spin": 4}
    warning = "Warning:\nProcessed 9 events and lost 1 chunks!\n"
    broken = STACK.replace("\n", "\nFailed to open /lib/x, continuing without symbols\n", 1)
    done = export(warning + stacked(stack=broken) + stacked() + warning)
    assert done.stdout == "app;main;spin 2\n" and "not samples: 5, from line 1 on" in done.stderr


def test_source_lines_are_those_of_the_text():
    stack = "\t            1155 step+0xc\n  step.h:3 (inlined)\n" + STACK.replace("app)\n", "app)\n  work.c:12\n", 1)
    Path("text").write_text(stacked(stack=stack) * 2 + flat(rest=f"    250000 cpu-clock:u: {0x1160:17x} f\n  b.c:7"))
    assert counts("srcline", "-i", "text") == {"step.h:3": 2, "b.c:7": 1}
    assert folded("-i", "text") == {"app;main;spin;step": 2, "app;f": 1}
    assert "  step.h:3 (inlined)\n" in ringside("script", "-F", "+srcline", "-i", "text").stdout
    unknown = STACK.replace("app)\n", "app)\n  ??:0\n", 1) + "  app[11c0]\n"
    assert stacks(stacked(stack=unknown)) == {"app;main;spin": 1}


FIELDS = "+iregs +uregs +insn,+insnlen +phys_addr +data_page_size,+code_page_size +addr +srccode +srcline,+uregs"
FIELDS += " +flags +weight +data_src +misc,-time -dso,+phys_addr -symoff,-dso,+code_page_size comm,ip,sym,uregs"


def test_every_field_that_perf_prints():
    sampled = ["-d", "--phys-data", "--data-page-size", "--code-page-size", "-W", "-I", "--user-regs"]
    perf_record("-e", "cpu-clock:u", "-g", *sampled, "--", program("split.c", *FRAME_POINTERS), 30)
    for layout in [], ["-G"]:
        expected = stacks(perf("script", "--no-inline", *layout).stdout)
        for fields in FIELDS.split():
            fields = (
                [word for change in fields.split(",") for word in ("-F", change)]
                if fields[0] in "+-"
                else ["-F", fields]
            )
            found = stacks(perf("script", "--no-inline", *layout, *fields).stdout)
            assert Counter(re.sub(r"\[.*?\]", "?", stack) for stack in found.elements()) == Counter(
                re.sub(r"\[.*?\]", "?", stack) for stack in expected.elements()
            ), (layout, fields)

    for fields in "comm", "tid", "period", "comm,tid", "comm,tid,addr", "time", "event", "ip":
        assert stacks(perf("script", "-G", "-F", fields).stdout).total() == expected.total(), fields


@needs_root
def test_the_writes_that_perf_traces():
    script = r"printf 'a\n'; printf '\n\n\tadd 1\n'; printf 'app 1 1.000000: cs: \n'"
    perf_record("-e", "syscalls:sys_enter_write", "-g", "--", "sh", "-c", script)
    for layout in [], ["-G"]:
        assert stacks(perf("script", *layout).stdout).total() == folded().total() == 3


@pytest.mark.parametrize(
    "text",
    [
        stacked() * 2 + stacked(stack=STACK.replace("spin", "other")),
        re.sub(r"\+0x\w+ \(.*\)", "", stacked() * 3),
        flat() * 3,
        "main;spin 3\nmain;other 4\nmain;spin 5\n",
        "@[\n    spin+1\n    main+2\n]: 3\n" * 3,
    ],
    ids=["stacks", "names", "flat", "folded", "bpftrace"],
)
def test_text_cut_anywhere_gives_only_whole_stacks(text):
    whole = stacks(text)
    for size in range(len(text) * 2 // 3 + 1, len(text)):
        done = export(text[:size])
        found = parse_folded(done.stdout)
        assert found <= whole and found.total() >= whole.total() // 2, text[:size]
        assert found == whole or "cut short" in done.stderr or text[:size].rstrip(" ").endswith("\n"), text[:size]
    assert stacks(text.rstrip()) == stacks("\ufeff" + text.replace("\n", "\r\n")) == whole


def test_cut_gzip_loses_its_last_line_even_if_that_looks_whole():
    packer = zlib.compressobj(wbits=31)
    done = ringside("export", input=packer.compress(b"a;b 12\na;c 3") + packer.flush(zlib.Z_SYNC_FLUSH))
    assert done.stdout == "a;b 12\n" and "cut short" in done.stderr
    assert ringside("export", input=gzip.compress(b"a;b 12\na;c 3")).stdout == "a;b 12\na;c 3\n"


@pytest.mark.parametrize(
    "text, expected, warning",
    [
        ("a;b 1.5\na;c 4.25\na 2\n", {"a;b": 1500, "a;c": 4250, "a": 2000}, "in thousandths"),
        ("a;b 2e-05\na;c .5\n", {"a;b": 20, "a;c": 500000}, "in millionths"),
        ("a;b 3.0\na;c 1e3\n", {"a;b": 3, "a;c": 1000}, ""),
        ("a;b 10 20\na 0 7\n 1 2\n", {"a;b": 20, "a": 7, "[unknown]": 2}, "differential"),
        ("a;worker 10 20\na 7\n", {"a;worker 10": 20, "a": 7}, ""),
        ("  a;b 1\n\ta;b\t2\n   a  4 \n", {"a;b": 3, "a": 4}, ""),
        ("\ta 1\n\tb 2\n", {"a": 1, "b": 2}, ""),
        (" 5\n7\na;b 1\n", {"[unknown]": 12, "a;b": 1}, ""),
    ],
)
def test_folded_stacks_in_every_dialect(text, expected, warning):
    done = export(text)
    assert parse_folded(done.stdout) == expected and warning in done.stderr and bool(warning) == bool(done.stderr)


def test_fractions_are_compared_only_in_one_unit():
    for name, count in ("whole", "2"), ("half", "1.5"), ("more", "4.5"):
        Path(name).write_text(f"a;b {count}\n")
    assert "+200" in ringside("diff", "half", "more").stdout
    assert "samples in whole with thousandths in half" in ringside("diff", "whole", "half", status=2).stderr


def test_a_fraction_far_into_folded_stacks_is_rounded_with_a_warning():
    done = export("main;parse 1\n" * 100_000 + "main 2.6\n")
    assert done.stdout == "main 3\nmain;parse 100000\n" and "rounded" in done.stderr and "line 100001" in done.stderr


BPFTRACE = """Attaching 2 probes...
Tracing... Hit Ctrl-C to end.
^C

@[]: 1
@[app, 12,
    emit(int, char*)+7
    0x7f0012
    main+9
]: 8
@[
        read+20
        main+5
,
        vfs_read+1
        entry_SYSCALL_64_after_hwframe+118
, db]: 42
@[
\t55d0c0de1155 parse+12 (/opt/app)
\t7f00 0x7f00 ([unknown])
]: 2

@bytes[
    [inlined] step@/src/a.h:3
    main+5@/src/a.c:9
]: 4096
@total: 53
"""


def test_bpftraces_maps():
    assert parse_folded(export(BPFTRACE).stdout) == {
        "[unknown]": 1,
        "app;main;[unknown];emit(int, char*)": 8,
        "db;main;read;entry_SYSCALL_64_after_hwframe;vfs_read": 42,
        "[unknown];parse": 2,
    }
    assert stacks(BPFTRACE, "-e", "bytes") == {"main;step": 4096}
    assert "no stacks: 1, from line 29 on" in export(BPFTRACE + "\n@calls[app]: 3\n").stderr


@pytest.mark.parametrize(
    "text, words",
    [
        ("a;b 1\na;c -2\n", "line 2: expected"),
        ("a;b 18446744073709551616\n", "line 1: a count is over the limit"),
        ("a;b 9223372036854775807\na;c 1\n", "line 2: the counts add up to more"),
        (flat(rest="9223372036854775807 cycles: ") * 2, "line 2: the counts add up to more"),
        ("@[\n    f+1\n]: count 2, average 3, total 6\n", "line 3: the value of a stack must be a count"),
        ("@[\n    f+1\n@[\n    g+1\n]: 1\n", "line 3: expected"),
    ],
)
def test_what_cannot_be_counted_is_an_error(text, words):
    assert words in export(text, status=1).stderr


def test_the_sum_of_many_inputs_does_not_wrap():
    Path("big").write_text("a;b 9223372036854775807\n")
    assert "add up to more" in ringside("report", *["-i", "big"] * 3, status=1).stderr
