"""`script` beside `perf script`, and that text as an input."""

import gzip
import os
import re
from pathlib import Path

import perfdata
import pytest
from tools import FRAME_POINTERS, counts, folded, needs_root, parse_folded, perf, perf_record, program, record
from tools import ringside, run, samples, share

SHOW_ALL = "--show-mmap-events --show-task-events --show-switch-events --show-lost-events"


def need_perf_6_1():
    if "version 6.1." not in perf("--version").stdout:
        pytest.skip("needs perf 6.1, whose layout ours is; later ones have wider columns and other addresses")


def assert_same_as_perf(flags):
    need_perf_6_1()
    ours, theirs = (tool("script", "--no-inline", *flags.split()).stdout for tool in (ringside, perf))
    assert ours.splitlines() == theirs.splitlines() != []


@pytest.mark.parametrize(
    "flags",
    ["", "-G", "--ns", "-F +pid", "-F -period,-dso", "-F comm,pid,cpu,time", "-F ip,sym", "-F tid,event,ip,dso"]
    + ["-F sw:comm,tid,period", f"-F comm,tid,time,ip {SHOW_ALL}", "-G --symbols render"],
)
def test_output_is_perfs_to_the_byte(flags):
    need_perf_6_1()
    perf_record("-g", "--sample-cpu", "--switch-events", "-e", "cpu-clock:u", "-F", 200, "--", program("split.c"), 100)
    ours, theirs = (tool("script", "--no-inline", *flags.split()).stdout.splitlines() for tool in (ringside, perf))
    # In the vDSO and in stubs we know names that perf does not.
    assert len(ours) == len(theirs) > 0
    assert all(a == b or "[unknown]" in b or "@plt" in a for a, b in zip(ours, theirs)), (ours, theirs)


@needs_root
@pytest.mark.parametrize("flags", ["", "-g"])
def test_tracepoint_fields_are_decoded_as_perf_does(flags):
    events = "syscalls:sys_enter_lseek,sched:sched_switch,sched:sched_process_exec,timer:hrtimer_start,kmem:kfree"
    perf_record("-e", events, *flags.split(), "--", program("calls.c", "-static"), 3)
    assert_same_as_perf("-G")
    assert_same_as_perf("-F comm,event,trace")
    assert "function=hrtimer_wakeup" in ringside("script").stdout


def test_data_addresses_are_as_perfs():
    perf_record("-e", "faults:u", "-c", 1, "-d", "--", program("calls.c", "-static"))
    assert_same_as_perf("-F tid,addr,ip")


def test_branch_records_are_as_perfs():
    branches = perfdata.words(2, 0x1010, 0x1020, 1 | 5 << 4, 0x1030, 0x2040, 2 | 4 << 20)
    records = [perfdata.mmap(1, 0x1000, 0x1000, "/a"), perfdata.sample(1, 0x1100, 1, branches)]
    perfdata.write(records, perfdata.attr(perfdata.USUAL | perfdata.BRANCH_STACK, branch_type=8))
    assert_same_as_perf("-F ip,brstack")
    assert_same_as_perf("-F ip,dso,brstack")


def test_inline_frames_and_lines_are_as_perfs_on_stack_copies():
    need_perf_6_1()
    perf_record("-e", "cpu-clock:u", "--call-graph", "dwarf", "-F", 100, "--", program("split.c"), 100)
    for flags in [], ["-F", "+srcline"]:
        ours, theirs = (tool("script", "--symbols", "parse", *flags).stdout for tool in (ringside, perf))
        own_frames = r"\t +\w+ (?:spin|parse|main)\+.*\n(?:  .*\n)?"
        assert re.findall(own_frames, ours) == re.findall(own_frames, theirs) and "(inlined)" in ours


@pytest.mark.threaded
def test_a_directory_comes_out_in_time_order():
    record("--threads", "-F", 10000, "--call-graph", "fp", "--", program("crowd.c"), 100)
    times = [int(re.sub(r"\D", "", line)) for line in ringside("script", "--ns", "-F", "time").stdout.splitlines()]
    assert times == sorted(times) and len(times) == samples()


def test_a_closed_pipe_ends_it_quietly():
    record("--", program("split.c"), 100)
    assert run("sh", "-c", "ringside script | true").stderr == ""


def text_folded(text):
    return folded("-i", "-", input=text if isinstance(text, bytes) else text.encode())


FIELD_SETS = ["", "--header", "--ns", "-F +pid", "-F -period", "-F -event", "-F -time", "-F +misc", "-F +tod,+misc"]
FIELD_SETS += ["-F comm,tid,ip,sym,dso", "-F comm,ip,sym", "-F +srcline", SHOW_ALL]
FIELD_SETS += ["-G", "-G -F -time", "-G -F comm,pid,tid,ip,sym", "-G -F +srcline"]


@pytest.mark.parametrize("name", ["[ET_NET 0]", "pool: 12 b", "dd"])
def test_perfs_text_gives_the_profile_that_its_file_gives(name):
    command = [program("crowd.c", *FRAME_POINTERS), 2, name]
    perf_record("-e", "cpu-clock:u", "-g", "--sample-cpu", "-k", "mono", "--", *command)
    row = f"{name} [.] work"
    for flags in FIELD_SETS:
        Path("text").write_text(perf("script", "--no-inline", *flags.split()).stdout)
        assert samples("text") == samples(), flags
        assert counts("comm,symbol", "-i", "text")[row] == counts("comm,symbol")[row] > 0, flags


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: re.sub(r"(?m)^[ \t]+", "", text),
        lambda text: text.replace("\t", "    "),
        lambda text: text.replace("\n\n", "\n"),
        lambda text: text.replace("\n", "  \n").rstrip(),
        lambda text: "# a comment\n\n" + text,
        lambda text: gzip.compress(text.encode()),
    ],
    ids=["crlf", "bom", "unindented", "spaces", "no-blanks", "trailing", "comment", "gzip"],
)
def test_text_survives_editors_and_mail(change):
    record("-e", "cpu-clock:u", "-F", 5000, "--", program("split.c"), 100)
    text = ringside("script").stdout
    assert text_folded(change(text)) == text_folded(text)
    assert share(text_folded(text), "^split;_start;.*;main;parse;spin") > 0.6


@pytest.mark.threaded
def test_long_text_is_read_in_parallel_and_printed_back():
    record("-e", "cpu-clock:u", "-F", 10000, "--", program("split.c"), 100)
    text = ringside("script").stdout * 12
    assert ringside("script", "-i", "-", "--jobs", 3, input=text.encode()).stdout == text
    broken = text + "split 1 1.0: cpu-clock:\n\tno address\n"
    assert f"line {broken.count(chr(10))}: " in ringside("report", input=broken.encode(), status=1).stderr


def test_a_last_frame_without_a_newline_stays_with_its_sample():
    assert text_folded("p 1 1.0: cs:\n\t10 f (/p)\n\np 1 2.0: cs:\n\t20 g (/p)") == {"p;f": 1, "p;g": 1}


def test_folded_stacks_are_an_input():
    text = "\ufeff# note\r\nmain;a b;c 3\r\nmain 2\r\n\r\nmain;a b;c 4\r\nf<int, 1 2>;g 1"
    assert text_folded(text) == parse_folded("f<int, 1 2>;g 1\nmain 2\nmain;a b;c 7")
    assert "line 2" in ringside("report", input=b"a;b 1\na;c 1,5\n", status=1).stderr


@needs_root
@pytest.mark.parametrize(
    "text",
    [
        '"%d", REC->prev_pid / 0',
        '"%*d", 2000000000, REC->prev_pid',
        '"%s", __print_hex(REC->prev_comm, 2000000000)',
        '"%s", __print_symbolic(REC->x, {',
    ],
)
def test_a_tracepoint_format_that_cannot_be_followed_gives_plain_fields(text, monkeypatch):
    # libtraceevent loses a few bytes when it gives up on a format.
    monkeypatch.setenv("ASAN_OPTIONS", os.environ["ASAN_OPTIONS"] + ":detect_leaks=0")
    stream = record("-e", "sched:sched_switch", "-o", "-", "--", "sleep", "0.05").raw
    line = re.search(rb'print fmt: "prev_comm.*', stream)[0]
    damaged = stream.replace(line, f"print fmt: {text}".encode().ljust(len(line)))
    assert re.search(r"\[FAILED TO PARSE\] +prev_comm=sleep", ringside("script", "-i", "-", input=damaged).stdout)
