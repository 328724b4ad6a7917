"""Probes in -e, `list` of them, and `latency between` and `latency syscall`."""

import os
import re
import signal
import struct
from pathlib import Path

import pytest
from probes import EXPECTED, EXPECTED_BY_NAME, fields
from tools import (
    AS_USER,
    IS_ROOT,
    WITH_TRACEFS,
    folded,
    need,
    needs_root,
    own_copy,
    perf,
    program,
    ringside,
    run,
    share,
    squeezed,
    wait_until,
)
from tracedata import hit, lost, stream
from traces import count, left_out, lengths, still_open, traces

KERNEL = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))


def probed(*flags, compiler="gcc"):
    return own_copy(program("probed.c", *flags, compiler=compiler))


def recorded_fields():
    return fields(ringside("script", "-F", "event,trace").stdout)


def defined_probes():
    return run(*WITH_TRACEFS, "cat", "/sys/kernel/tracing/dynamic_events").stdout


def heading(trace, name):
    return re.search(rf"^#  => {name}: +(.*)$", trace, re.M)[1]


@needs_root
@pytest.mark.parametrize("compiler, level", [("gcc", "-O0"), ("gcc", "-O2"), ("clang-19", "-O0"), ("clang-19", "-O2")])
def test_arguments_have_the_values_that_the_program_passed(compiler, level):
    probed(level, compiler=compiler)
    ringside("record", "-e", ",".join(EXPECTED), "./probed")
    assert recorded_fields() == EXPECTED_BY_NAME
    theirs = perf("script", "-F", "event,trace").stdout.replace("\x1b", r"\x1b")
    assert fields(theirs) == EXPECTED_BY_NAME


@needs_root
def test_a_separate_debug_file_names_parameters_and_a_filter_tests_them():
    probed("-O2")
    run("objcopy", "--only-keep-debug", "--compress-debug-sections", "probed", "probed.debug")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=probed.debug", "probed")
    ringside("record", "-e", "uprobe:serve,user,delta", "--filter", 'delta < 0 || user == "eve"', "./probed")
    assert recorded_fields() == {"uprobe:serve": ['user="ann" delta=-5', 'user="eve" delta=0']}


@needs_root
@pytest.mark.parametrize("command", ["record", "stat"])
def test_a_refused_filter_is_answered_with_the_fields(command):
    done = ringside(command, "-e", "uprobe:serve,user,delta", "--filter", "usr == ann", probed("-O2"), status=None)
    assert done.returncode and "cannot filter uprobe:serve by 'usr == ann'" in done.stderr
    assert "with its strings in quotes. Its fields are: __probe_ip, user, delta\n" in done.stderr


@needs_root
def test_a_running_process_is_probed_with_its_semaphores_and_nothing_outlives_a_kill(start):
    target = start(probed("-O2"), "ready")
    assert target.stdout.readline() == "ready\n"
    counter = start("ringside", "stat", "-x,", "-e", "sdt_shop:order,uprobe:serve", "-p", target.pid, "--", "cat")
    killed = start("ringside", "record", "-e", "uprobe:many,uprobe:libc:puts", "-p", target.pid, "--", "cat")
    for watcher in counter, killed:
        watcher.stdin.write("counting\n")
        watcher.stdin.flush()
        assert watcher.stdout.readline() == "counting\n"
    # The kernel may skip a line of its list while another process removes a probe.
    wait_until(lambda: defined_probes().count(f"ringside_{killed.pid}_") == 2)
    os.killpg(killed.pid, signal.SIGKILL)
    wait_until(lambda: f"ringside_{killed.pid}_" not in defined_probes())
    target.communicate("go\n")
    counts = re.findall(r"^(\d+),,([^,]+),", counter.communicate()[1], re.M)
    assert counts == [("2", "sdt_shop:order"), ("3", "uprobe:serve")]
    assert f"ringside_{counter.pid}_" not in defined_probes()


@needs_root
@pytest.mark.skipif(KERNEL < (6, 12), reason="needs Linux 6.12")
def test_no_hit_is_missed_when_threads_and_children_exit():
    forker = program("forker.c", "-D_GNU_SOURCE")
    assert ringside("stat", "-x,", "-e", "uprobe:hit", forker).stderr.splitlines()[-1].startswith("302,")
    ringside("record", "-e", "uprobe:hit", forker)
    assert len(recorded_fields()["uprobe:hit"]) == 302


@needs_root
def test_what_cannot_be_probed_is_refused_with_its_cause():
    probed("-O2")
    Path("notes.txt").write_text("text\n")
    run("objcopy", "--strip-debug", "probed", "stripped")
    causes = {
        "uprobe:serve,usr": "no parameter 'usr'\n  it has req, user, delta.",
        "uprobe:serve,req->size": "request has no member 'size'\n  it has: id, header, path, len, next, urgent",
        "uprobe:serve,req->urgent": "is a bit field",
        "uprobe:serve,req->header": "it is no integer, pointer or string",
        "uprobe:serve,delta->x": "is no struct",
        "uprobe:serve,retval": "known only at the return",
        "uprobe:serve%return,user": "at the return, only retval is known",
        "uprobe:serve,arg1:int": "'int' is no type",
        "uprobe:serve,user,user=arg1": "two fields are called 'user'",
        "uprobe:many,scale": "floating-point register",
        "uprobe:forward%return": "may end in a jump to other code",
        "uprobe:stripped:serve,user": "stripped has no debug information for serve",
        "uprobe:notes.txt:serve": "notes.txt is not an ELF file",
        "uprobe:probed:serv": "did you mean 'serve'?",
        "usdt:shop:ordr": "did you mean usdt:shop:order?",
        "usdt:shop:order,arg3": "the probe has only 2",
    }
    if "kprobe_events" not in run(*WITH_TRACEFS, "ls", "/sys/kernel/tracing").stdout:
        causes["kprobe:vfs_read"] = "this kernel has no kprobes"
    for event, cause in causes.items():
        assert cause in ringside("record", "-e", event, "./probed", status=2).stderr, event
    assert not Path("perf.data").exists()


@needs_root
def test_a_note_that_points_at_no_nop_gets_no_probe():
    binary = probed("-O2")
    data = bytearray(binary.read_bytes())
    at = data.index(b"shop\0stock\0") - 24
    struct.pack_into("Q", data, at, struct.unpack_from("Q", data, at)[0] + 1)
    binary.write_bytes(data)
    assert "where there is no nop" in ringside("record", "-e", "sdt_shop:stock", binary, status=2).stderr


def test_an_ordinary_user_can_list_probes_and_is_told_what_they_need():
    probed("-O2")
    assert squeezed(run(*AS_USER, "ringside", "list", "./probed").stdout) == [
        "usdt:./probed:shop:order,arg1:s32,arg2:u64 [SDT event]",
        "usdt:./probed:shop:stock,arg1:s32 [SDT event]",
    ]
    assert squeezed(ringside("list", "-x", "probed", "uprobe", "s*").stdout) == [
        "uprobe:probed:serve,req,user,delta [Function]",
        "uprobe:probed:spread,first,second [Function]",
    ]
    done = run(*AS_USER, "ringside", "record", "-e", "uprobe:serve", "./probed", status=2)
    assert "a probe needs root" in done.stderr and "sudo" in done.stderr


def test_an_overloaded_name_is_listed_with_the_parameters_that_its_functions_share():
    Path("app.cc").write_text("void put(int key, int size) {} void put(long key, int size, char *to) {} int main() {}")
    run("g++", "-g", "app.cc", "-o", "app")
    assert squeezed(ringside("list", "./app", "put").stdout) == ["uprobe:./app:put,size [Function]"]
    assert "give ./app" in ringside("list", "app").stderr


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="needs x86-64")
def test_parameters_that_windows_convention_has_yet_to_store_are_not_offered():
    Path("app.c").write_text("__attribute__((ms_abi)) void put(int key, int size) {} int main(void) {}")
    run("gcc", "-g", "app.c", "-o", "app")
    assert squeezed(ringside("list", "./app", "put").stdout) == ["uprobe:./app:put [Function]"]


def test_the_probes_of_a_process_are_listed(start):
    target = start(probed("-O2"), "ready")
    assert target.stdout.readline() == "ready\n"
    (line,) = squeezed(ringside("list", "-p", target.pid, "usdt", "shop:o*").stdout)
    assert line == f"usdt:{Path.cwd()}/probed:shop:order,arg1:s32,arg2:u64 [SDT event]"


@needs_root
def test_a_timed_function_shows_its_arguments():
    probed("-O2")
    text = ringside("latency", "function", "serve", "-F", 10, "-o", "slow.data", "--", "./probed").stdout
    expected = ['user="\\x1b[2Jbob" delta=50', 'user="ann" delta=-5', 'user="eve" delta=0']
    for output in text, ringside("latency", "function", "serve", "-i", "slow.data").stdout:
        assert sorted(heading(trace, "arguments").split(" ", 1)[1] for trace in traces(output)) == expected


@needs_root
def test_a_live_system_call_has_its_name_and_its_result():
    text = ringside("latency", "syscall", "--worst", 1000, "-F", 10, "--", "rmdir", "missing", status=1).stdout
    (trace,) = [trace for trace in traces(text) if re.search(r"started at: (rmdir|unlinkat),", trace)]
    assert heading(trace, "result") == "-2 (No such file or directory)" and still_open(text) == 0


@needs_root
def test_an_open_among_all_system_calls_shows_what_its_own_tracepoint_has():
    Path("in.txt").touch()
    text = ringside("latency", "syscall", "--worst", 1000, "-F", 10, "--", "env", "-i", "/bin/cat", "in.txt").stdout
    opens = [heading(trace, "arguments") for trace in traces(text) if "started at: openat," in trace]
    assert opens and all(arguments.startswith("dfd: ") for arguments in opens) and "began, and had no end" not in text
    own_format = run(*WITH_TRACEFS, "cat", "/sys/kernel/tracing/events/syscalls/sys_enter_openat/format").stdout
    assert sum('"in.txt"' in arguments for arguments in opens) == ("__filename_val" in own_format)


@needs_root
def test_one_probe_at_both_ends_takes_its_arguments_once():
    done = ringside("latency", "between", "uprobe:serve,user", "uprobe:serve,delta", "--", probed("-O2"), status=None)
    assert done.returncode and "give all its arguments with START" in done.stderr


def from_file(records, *arguments, systems=("sdt_app",), **options):
    Path("built.data").write_bytes(stream(records, systems))
    return ringside("latency", *arguments, "-i", "built.data", **options)


JOBS = [
    hit("submit", 0, task=7, job=1, queue="a"),
    hit("submit", 10, task=8, job=2, queue="a"),
    hit("complete", 30, task=7, number=2, queue="a"),
    hit("submit", 40, task=7, job=2, queue="b"),
    hit("submit", 50, task=7, job=3, queue="b"),
    hit("complete", 100, task=8, number=1, queue="a"),
    hit("complete", 120, task=7, number=2, queue="b"),
    hit("complete", 200, task=9, number=3, queue="a"),
]


def test_two_events_are_paired_in_their_thread():
    text = from_file(JOBS, "between", "usdt:app:submit", "sdt_app:complete").stdout
    assert lengths(text) == [90, 70, 30] and left_out(text, "began, and had no end") == 1
    assert [heading(trace, "arguments") for trace in traces(text)] == [
        f"job={n} queue={q}" for n, q in ("2a", "3b", "1a")
    ]
    assert lengths(from_file(JOBS[:5], "between", "sdt_app:submit", "sdt_app:submit", "--worst", 9).stdout)[:3] == [
        40,
        40,
        10,
    ]


def test_two_events_are_paired_by_their_fields():
    text = from_file(
        JOBS, "between", "sdt_app:submit", "sdt_app:complete", "--match", "job=number,queue", "--worst", 9
    ).stdout
    assert lengths(text) == [150, 100, 80, 20] and (count(text), still_open(text)) == (3, 1)
    assert heading(traces(text)[1], "ended with") == "number=1 queue=a"
    done = from_file(JOBS, "between", "sdt_app:submit", "sdt_app:complete", "--match", "job", status=1)
    assert "sdt_app:complete has no field 'job' to match" in done.stderr
    assert (
        "it has no event sdt_app:done" in from_file(JOBS, "between", "sdt_app:submit", "sdt_app:done", status=1).stderr
    )


def test_a_pair_that_spans_lost_events_is_left_out():
    text = from_file([JOBS[0], lost(20), JOBS[2]], "between", "sdt_app:submit", "sdt_app:complete").stdout
    assert count(text) == 0 and left_out(text, "spanned lost events") == 1


@pytest.mark.parametrize("machine, read, openat, leave", [("x86_64", 0, 257, 231), ("aarch64", 63, 56, 94)])
def test_system_calls_have_a_row_each_by_the_numbers_of_the_recorded_machine(machine, read, openat, leave):
    name = machine.encode().ljust(12, b"\0")
    calls = [struct.pack("IHHQI", 80, 0, 32, 6, len(name)) + name]  # the feature that names the architecture
    for start, end, number, result in (0, 10, read, 5), (20, 50, read, 0), (60, 95, openat, -13), (100, 101, 999, 0):
        calls += [hit("sys_enter", start, id=number, fd=start), hit("sys_exit", end, id=number, ret=result)]
    calls += [hit("sys_enter", 110, id=leave), hit("sys_exit", 200, task=8, id=read)]
    text = from_file(calls, "syscall", systems=("raw_syscalls",)).stdout
    rows = [
        (row[0], row[1], row[-1]) for row in map(str.split, text.split("  call\n")[1].split("\n\n")[0].splitlines())
    ]
    assert rows == [("2", "40.00", "read"), ("1", "35.00", "openat"), ("1", "1.000", "syscall_999")]
    assert heading(traces(text)[0], "result") == "-13 (Permission denied)" and still_open(text) == 0
    assert lengths(from_file(calls, "syscall", "read", systems=("raw_syscalls",)).stdout) == [30, 10]


@pytest.fixture
def postgres(folder, start):
    """A server that listens only on a socket in the test's folder. Gives its pid, and the command of a client."""
    servers = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
    if not servers or not IS_ROOT:
        pytest.skip("needs root, and Debian's postgresql")
    need("setpriv")
    run(*AS_USER, servers[-1].with_name("initdb"), "--no-sync", "--no-locale", "-U", "test", "-D", "data")
    settings = ["-c", "listen_addresses=", "-c", "autovacuum=off", "-c", "jit=off", "-c", "fsync=off"]
    server = start(*AS_USER, servers[-1], "-D", "data", "-k", folder, *settings)
    assert any("ready to accept connections" in line for line in server.stderr)
    yield server.pid, [servers[-1].with_name("psql"), "-X", "-q", "-h", folder, "-U", "test", "postgres"]
    server.send_signal(signal.SIGQUIT)
    server.communicate()


@pytest.mark.statistical
def test_the_slowest_query_of_postgresql_is_shown_with_its_text_and_its_stacks(postgres):
    """That query runs until its own clock says that it has taken longer than all that came before it."""
    pid, psql = postgres
    slow = (
        "do $$ begin while clock_timestamp() - statement_timestamp() < statement_timestamp() - "
        "pg_postmaster_start_time() + '0.3 s' loop end loop; end $$"
    )
    queries = [word for query in ("select 1", "select 1 / 0", "select 3", slow) for word in ("-c", query)]
    ends = ["usdt:postgresql:query__start,query=arg1:string", "usdt:postgresql:query__done"]
    text = ringside(
        "latency",
        "between",
        *ends,
        "-p",
        pid,
        "-F",
        1000,
        "-o",
        "slow.data",
        "--call-graph",
        "unwind,16384",
        "--",
        *psql,
        *queries,
    ).stdout
    assert count(text) == 3 and left_out(text, "began, and had no end") == 1
    worst = traces(text)[0]
    assert heading(worst, "arguments") == f'query="{slow}"'
    assert re.search(r"^ +postgres-\d+ .*cpu-clock.* <-plpgsql", worst, re.M)
    assert share(folded("-i", "slow.data", "-e", "cpu-clock"), r";PostgresMain;.*;PortalRun;.*;plpgsql") > 0.3
